//! What the trusted keys and the policy decide besides one plugin's right to run.

use std::collections::BTreeSet;

use super::{Fingerprint, Registry, Release, Trust};
use crate::{Refusal, text};

impl Registry {
    /// An air-gap index needs one trusted signer, however many a plugin does.
    pub fn require_vouched_index(&self, signers: &BTreeSet<Fingerprint>) -> Result<(), Refusal> {
        if self.trust.among(signers) > 0 {
            return Ok(());
        }
        Err(Refusal::forbidden("no trusted key has signed the index").hint(format!(
            "its signers are [{}], and `coven plugin trust` trusts a key",
            text::list(signers)
        )))
    }

    /// A warning for each plugin that has stopped or runs again, since the trust was as `before`.
    pub fn effects_of_trust(&self, before: &Trust, built_in: &[Release]) -> Vec<String> {
        let mut warnings = Vec::new();
        for release in self.releases(built_in).into_values() {
            match (before.permit(release), self.trust.permit(release)) {
                (Ok(()), Err(why)) => warnings.push(format!("stopped: {why}")),
                (Err(_), Ok(())) => warnings.push(format!("{release} runs again")),
                _ => {}
            }
        }
        warnings
    }
}
