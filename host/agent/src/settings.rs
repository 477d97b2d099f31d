//! Keeps the model's SSH keys and proxies on the machine, and tries again where that fails.

use std::{future::pending, time::Duration};

use coven_model::{log::Level, proxy::Proxies};
use tokio::time::{Instant, sleep_until};

use crate::{machine::Machine, proxies, ssh_keys};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Settings {
    wanted: Option<(Vec<String>, Proxies)>,
    pause: Duration,
    retry_at: Option<Instant>,
}

impl Settings {
    /// Makes one try, if these differ from the last.
    pub async fn follow(&mut self, machine: &Machine, keys: &[String], proxies: &Proxies) {
        if !self.wanted.as_ref().is_some_and(|old| old.0 == keys && old.1 == *proxies) {
            self.wanted = Some((keys.to_vec(), proxies.clone()));
            self.pause = FIRST_PAUSE;
            self.apply(machine).await;
        }
    }

    /// Never returns while all is well. If it is dropped midway, the try is still due.
    pub async fn retry(&mut self, machine: &Machine) {
        let Some(due) = self.retry_at else { return pending().await };
        sleep_until(due).await;
        self.pause = LONGEST_PAUSE.min(2 * self.pause);
        self.apply(machine).await;
    }

    async fn apply(&mut self, Machine { layout, logs, .. }: &Machine) {
        let Some((keys, proxies)) = &self.wanted else { return };
        let outcomes = [ssh_keys::keep(layout, keys), proxies::keep(layout, proxies).await];
        self.retry_at = None;
        for error in outcomes.into_iter().filter_map(Result::err) {
            logs.say(Level::Error, format!("{error:#}"));
            self.retry_at = Some(Instant::now() + self.pause);
        }
    }
}
