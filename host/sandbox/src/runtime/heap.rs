//! Gives the compiler's memory back to the system.

/// Runs work that frees tens of megabytes, which glibc would otherwise keep for each thread.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn releasing<T>(work: impl FnOnce() -> T) -> T {
    use std::ffi::c_int;

    // SAFETY: these are glibc's declarations, and both take any arguments.
    #[expect(unsafe_code)]
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(pad: usize) -> c_int;
    }
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;

    // Unless they are set, both rise with the largest block freed, up to 64 and 32 MiB.
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    let result = work();
    malloc_trim(0);
    result
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn releasing<T>(work: impl FnOnce() -> T) -> T {
    work()
}
