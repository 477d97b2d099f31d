//! Keys and tokens that nobody can guess.

use coven_model::{AttemptKey, Refusal, Secret, secrets::SecretId};
use ring::rand::{SecureRandom, SystemRandom};

pub fn bytes<const N: usize>() -> Result<[u8; N], Refusal> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| Refusal::unavailable("the system gives no random numbers"))
}

pub fn token() -> Result<Secret, Refusal> {
    bytes::<32>().map(|bytes| Secret::new(hex::encode(bytes)))
}

pub fn secret_id() -> Result<SecretId, Refusal> {
    bytes().map(|bytes| SecretId::from_random(u128::from_le_bytes(bytes)))
}

pub fn attempt_key() -> Result<AttemptKey, Refusal> {
    bytes().map(|bytes| AttemptKey::from_random(u64::from_le_bytes(bytes)))
}
