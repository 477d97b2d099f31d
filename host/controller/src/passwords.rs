//! Hashes and checks passwords, a few at a time and off the threads that serve requests.

use std::{net::IpAddr, time::Duration};

use argon2::{Algorithm, Argon2, Params, Version};
use coven_model::{
    Refusal, Secret, Timestamp, UserName,
    access::check_password,
    registry::{PasswordHash, wrong_login},
    throttle::Throttle,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{blocking, random};

/// Each takes a core and 19 MiB.
const AT_ONCE: usize = 2;

/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Passwords {
    turns: Semaphore,
    throttle: Mutex<Throttle>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { turns: Semaphore::new(AT_ONCE), throttle: Mutex::default() }
    }
}

/// With a new salt, and a hash that no password has.
fn blank() -> Result<PasswordHash, Refusal> {
    let (memory_kib, passes) = (Params::DEFAULT_M_COST, Params::DEFAULT_T_COST);
    Ok(PasswordHash { memory_kib, passes, salt: random::token()?, hash: Secret::new("") })
}

impl Passwords {
    pub async fn hash(&self, password: Secret) -> Result<PasswordHash, Refusal> {
        check_password(&password)?;
        let blank = blank()?;
        Ok(PasswordHash { hash: self.derive(password, blank.clone()).await?, ..blank })
    }

    /// Gives `stored` back if the password matches it. With none, it fails after the same work.
    pub async fn verify(
        &self,
        user: &UserName,
        from: Option<IpAddr>,
        password: Secret,
        stored: Option<PasswordHash>,
    ) -> Result<PasswordHash, Refusal> {
        self.throttle.lock().begin(user, from, Timestamp::now())?;
        let stored = stored.map_or_else(blank, Ok)?;
        if !self.derive(password, stored.clone()).await?.matches(&stored.hash) {
            return Err(wrong_login());
        }
        self.throttle.lock().succeeded(user, from);
        Ok(stored)
    }

    async fn derive(&self, password: Secret, like: PasswordHash) -> Result<Secret, Refusal> {
        let turn = tokio::time::timeout(PATIENCE, self.turns.acquire()).await;
        let Ok(Ok(_turn)) = turn else {
            return Err(
                Refusal::unavailable("the controller is busy with logins").hint("try again")
            );
        };
        blocking(move || {
            let failed = |error: argon2::Error| {
                Refusal::unavailable(format!("cannot hash a password: {error}"))
            };
            let params = Params::new(like.memory_kib, like.passes, 1, None).map_err(failed)?;
            let (password, salt) = (password.expose().as_bytes(), like.salt.expose().as_bytes());
            let mut hash = [0; Params::DEFAULT_OUTPUT_LEN];
            let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
            argon2.hash_password_into(password, salt, &mut hash).map_err(failed)?;
            Ok(Secret::new(hex::encode(hash)))
        })
        .await
    }
}
