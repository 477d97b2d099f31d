//! How much a plugin may use, and how much its cloud can take.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Limits {
    /// For one call, as are the next three.
    pub memory_mib: u32,
    pub cpu_seconds: u32,
    pub wall_seconds: u32,
    pub requests: u32,
    /// For one HTTP reply.
    pub response_mib: u32,
    /// For one cloud region and credential.
    pub parallel_calls: u32,
    /// The most user-data that the cloud takes, before any encoding.
    pub user_data_bytes: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_mib: 128,
            cpu_seconds: 10,
            wall_seconds: 120,
            requests: 200,
            response_mib: 32,
            parallel_calls: 8,
            user_data_bytes: 64 << 10,
        }
    }
}

impl Limits {
    /// The most that a manifest may ask for.
    pub const MAX: Self = Self {
        memory_mib: 512,
        cpu_seconds: 60,
        wall_seconds: 600,
        requests: 2000,
        response_mib: 128,
        parallel_calls: 32,
        user_data_bytes: 1 << 20,
    };

    /// Each limit, by its key in the manifest.
    pub fn named(&self) -> [(&'static str, u32); 7] {
        [
            ("memory-mib", self.memory_mib),
            ("cpu-seconds", self.cpu_seconds),
            ("wall-seconds", self.wall_seconds),
            ("requests", self.requests),
            ("response-mib", self.response_mib),
            ("parallel-calls", self.parallel_calls),
            ("user-data-bytes", self.user_data_bytes),
        ]
    }

    pub(super) fn validate(&self) -> Result<(), Refusal> {
        for ((key, value), (_, max)) in self.named().into_iter().zip(Self::MAX.named()) {
            if !(1..=max).contains(&value) {
                return Err(Refusal::invalid(format!("limit {key} must be from 1 to {max}")));
            }
        }
        Ok(())
    }
}
