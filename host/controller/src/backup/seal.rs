//! A stream that is encrypted and authenticated under a passphrase.
//!
//! The header holds the format, Argon2id's costs, a salt, a value that only the right passphrase
//! gives, and a digest of all that, which tells damage from a wrong passphrase. Chunks follow in
//! ChaCha20-Poly1305. Each has its position as its nonce, so none can be moved or left out, and only
//! the last is short, so the stream cannot be cut.

use std::io::{self, Read, Write};

use argon2::{Algorithm, Argon2, Params, Version};
use coven_model::{Refusal, Secret};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    digest::{SHA256, digest},
};

use crate::random;

const MAGIC: &[u8] = b"coven backup\n";

/// Covers this layer, and the list inside it.
const FORMAT: u32 = 1;

pub(super) const HEADER: usize = MAGIC.len() + 3 * 4 + 3 * 32;
pub(super) const CHUNK: usize = 64 << 10;
pub(super) const TAG: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub memory_kib: u32,
    pub passes: u32,
}

const COST: Cost = Cost { memory_kib: 64 << 10, passes: 3 };

/// A file cannot make its reader spend more than this.
const MAX_COST: Cost = Cost { memory_kib: 1 << 20, passes: 16 };

struct Cipher {
    key: LessSafeKey,
    position: u64,
}

impl Cipher {
    /// With the header that goes with it.
    fn derive(passphrase: &Secret, cost: Cost, salt: &[u8]) -> Option<(Self, Vec<u8>)> {
        let mut derived = [0; 64];
        let params = Params::new(cost.memory_kib, cost.passes, 1, Some(derived.len())).ok()?;
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
        argon2.hash_password_into(passphrase.expose().as_bytes(), salt, &mut derived).ok()?;
        let (key, proof) = derived.split_at(32);
        let numbers = [FORMAT, cost.memory_kib, cost.passes].map(u32::to_be_bytes);
        let mut header = [MAGIC, numbers.as_flattened(), salt, proof].concat();
        let sum = digest(&SHA256, &header);
        header.extend(sum.as_ref());
        let key = LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).ok()?);
        Some((Self { key, position: 0 }, header))
    }

    fn next_nonce(&mut self) -> Nonce {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.position.to_be_bytes());
        self.position += 1;
        Nonce::assume_unique_for_key(nonce)
    }
}

/// What it writes is not a whole backup until [`Self::finish`].
pub struct Sealer<W> {
    to: W,
    cipher: Cipher,
    chunk: Vec<u8>,
}

impl<W: Write> Sealer<W> {
    pub fn new(to: W, passphrase: &Secret) -> io::Result<Self> {
        Self::with_cost(to, passphrase, COST)
    }

    pub(super) fn with_cost(mut to: W, passphrase: &Secret, cost: Cost) -> io::Result<Self> {
        let salt = random::bytes::<32>().map_err(io::Error::other)?;
        let (cipher, header) = Cipher::derive(passphrase, cost, &salt)
            .ok_or_else(|| io::Error::other("no key can be made from the passphrase"))?;
        to.write_all(&header)?;
        Ok(Self { to, cipher, chunk: Vec::with_capacity(CHUNK + TAG) })
    }

    fn seal_chunk(&mut self) -> io::Result<()> {
        let nonce = self.cipher.next_nonce();
        let sealed = self.cipher.key.seal_in_place_append_tag(nonce, Aad::empty(), &mut self.chunk);
        sealed.map_err(|_| io::Error::other("a chunk could not be encrypted"))?;
        let written = self.to.write_all(&self.chunk);
        self.chunk.clear();
        written
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.seal_chunk()?;
        self.to.flush().map(|()| self.to)
    }
}

impl<W: Write> Write for Sealer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        if self.chunk.len() == CHUNK {
            self.seal_chunk()?;
        }
        Ok(taken)
    }

    /// A short chunk would end the stream, so the part of one that is held stays held.
    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

/// Gives only bytes that have been authenticated, and ends only where the backup does.
pub struct Opener<R> {
    from: R,
    cipher: Cipher,
    chunk: io::Cursor<Vec<u8>>,
    is_last: bool,
}

fn read_up_to(from: &mut impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit);
    from.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes)
}

impl<R: Read> Opener<R> {
    pub fn new(mut from: R, passphrase: &Secret) -> Result<Self, Refusal> {
        let header = read_up_to(&mut from, HEADER).map_err(unreadable)?;
        let Some(rest) = header.strip_prefix(MAGIC) else {
            return Err(Refusal::invalid("it is not a backup of a coven controller")
                .hint("give a file that `coven create-backup` wrote"));
        };
        let number = |at: usize| Some(u32::from_be_bytes(*rest.get(at * 4..)?.first_chunk()?));
        if let Some(format) = number(0).filter(|format| *format > FORMAT) {
            let message = format!("it has format {format}, and this coven reads up to {FORMAT}");
            return Err(Refusal::unsupported(message).hint("use the newer coven that wrote it"));
        }
        let broken = || damaged("its header is damaged or cut short");
        let (fields, sum) = header.split_at_checked(HEADER - 32).ok_or_else(broken)?;
        let (Some(memory_kib), Some(passes)) = (number(1), number(2)) else { return Err(broken()) };
        if digest(&SHA256, fields).as_ref() != sum
            || memory_kib > MAX_COST.memory_kib
            || passes > MAX_COST.passes
        {
            return Err(broken());
        }
        let (cipher, expected) =
            Cipher::derive(passphrase, Cost { memory_kib, passes }, &rest[12..44])
                .ok_or_else(broken)?;
        if expected != header {
            return Err(Refusal::invalid("the passphrase is wrong")
                .hint("give the one that the backup was made with"));
        }
        Ok(Self { from, cipher, chunk: io::Cursor::default(), is_last: false })
    }

    fn open_chunk(&mut self) -> io::Result<()> {
        let offset = HEADER as u64 + self.cipher.position * (CHUNK + TAG) as u64;
        let mut chunk = read_up_to(&mut self.from, CHUNK + TAG)?;
        let is_last = chunk.len() < CHUNK + TAG;
        let nonce = self.cipher.next_nonce();
        let Ok(plain) = self.cipher.key.open_in_place(nonce, Aad::empty(), &mut chunk) else {
            let how = if is_last { "cut short or damaged" } else { "damaged" };
            let message = format!("it is {how} after byte {offset}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        };
        let length = plain.len();
        chunk.truncate(length);
        (self.chunk, self.is_last) = (io::Cursor::new(chunk), is_last);
        Ok(())
    }
}

impl<R: Read> Read for Opener<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 && !self.is_last {
            self.open_chunk()?;
        }
        self.chunk.read(into)
    }
}

pub(super) fn damaged(why: impl ToString) -> Refusal {
    Refusal::invalid(why.to_string()).hint("use another copy, or another backup")
}

pub(super) fn unreadable(error: io::Error) -> Refusal {
    match error.kind() {
        io::ErrorKind::InvalidData => damaged(error),
        io::ErrorKind::UnexpectedEof => damaged("it is cut short"),
        _ => Refusal::unavailable(format!("cannot read it: {error}")),
    }
}
