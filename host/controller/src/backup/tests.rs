use std::io::{Read, Write};

use coven_model::{Refusal, Secret};

use super::seal::{CHUNK, Cost, HEADER, Opener, Sealer, TAG, unreadable};

fn seal(plain: &[u8]) -> Vec<u8> {
    let cost = Cost { memory_kib: 8, passes: 1 };
    let mut sealer = Sealer::with_cost(Vec::new(), &Secret::new("right"), cost).unwrap();
    sealer.write_all(plain).unwrap();
    sealer.finish().unwrap()
}

fn open(sealed: &[u8], passphrase: &str) -> Result<Vec<u8>, Refusal> {
    let mut plain = Vec::new();
    Opener::new(sealed, &Secret::new(passphrase))?.read_to_end(&mut plain).map_err(unreadable)?;
    Ok(plain)
}

#[test]
fn a_stream_of_any_length_reads_back_with_its_passphrase_alone() {
    for length in [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK] {
        let plain: Vec<u8> = (0..length).map(|at| at as u8).collect();
        let sealed = seal(&plain);
        assert!(open(&sealed, "right").unwrap() == plain, "{length}");
        assert_eq!(open(&sealed, "wrong").unwrap_err().message, "the passphrase is wrong");
        assert!(seal(&plain)[HEADER..] != sealed[HEADER..], "a key was used twice");
    }
}

#[test]
fn no_change_to_a_stream_goes_unnoticed_or_is_blamed_on_the_passphrase() {
    let sealed = seal(&vec![7; 2 * CHUNK]);
    let (header, body) = sealed.split_at(HEADER);
    let chunks: Vec<_> = body.chunks(CHUNK + TAG).collect();
    let mut altered = vec![
        [header, chunks[1], chunks[0], chunks[2]].concat(),
        [header, chunks[0], chunks[2]].concat(),
        [header, chunks[0], chunks[0], chunks[2]].concat(),
        [&sealed[..], b"x"].concat(),
    ];
    for at in (0..=HEADER).chain([HEADER + CHUNK + TAG, sealed.len() - TAG, sealed.len() - 1]) {
        let mut flipped = sealed.clone();
        flipped[at] ^= 1;
        altered.extend([flipped, sealed[..at].to_vec()]);
    }
    for (number, bytes) in altered.iter().enumerate() {
        let refusal = open(bytes, "right").map(drop).unwrap_err();
        assert!(!refusal.message.contains("passphrase"), "{number}: {refusal}");
    }
}
