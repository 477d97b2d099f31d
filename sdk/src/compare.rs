//! A `memcmp` that reads eight bytes at a time.
//!
//! The standard library's reads one, and so takes an eighth of a listing's time to compare UUIDs.
#![allow(unsafe_code)]

/// # Safety
///
/// `length` bytes must be readable at each address.
#[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, length: usize) -> i32 {
    let mut at = 0;
    // SAFETY: every read ends within `length`.
    unsafe {
        let word = |bytes: *const u8, at| bytes.add(at).cast::<u64>().read_unaligned();
        while length - at >= 8 && word(a, at) == word(b, at) {
            at += 8;
        }
        while at < length && *a.add(at) == *b.add(at) {
            at += 1;
        }
        if at == length { 0 } else { i32::from(*a.add(at)) - i32::from(*b.add(at)) }
    }
}

#[test]
fn it_orders_as_slices_do() {
    for length in 0..20 {
        for (at, byte) in (0..20).flat_map(|at| [(at, 0), (at, 255)]) {
            let (a, mut b) = ([7; 20], [7; 20]);
            b[at] = byte;
            let order = unsafe { memcmp(a.as_ptr(), b.as_ptr(), length) };
            assert_eq!(order.cmp(&0), a[..length].cmp(&b[..length]));
        }
    }
}
