//! What the trusted keys and the policy decide besides one plugin's right to run.

use std::collections::BTreeSet;

use super::{Fingerprint, Registry, Release, Trust, trust::AIRGAP_SIGNERS};
use crate::{Refusal, text};

impl Trust {
    /// A key that was trusted for a vendor's plugin may not be meant to vouch for root's programs.
    pub fn airgap_caution(&self) -> Option<String> {
        (self.keys.len() > 1 && self.policy.airgap_signers.is_empty()).then(|| {
            format!(
                "any one of the {} trusted keys can vouch for agents and charms, which run as root; \
                 `coven controller-config {AIRGAP_SIGNERS}=FINGERPRINT` narrows that",
                self.keys.len()
            )
        })
    }
}

impl Registry {
    /// An air-gap index needs one trusted signer, however many a plugin does.
    pub fn require_vouched_index(&self, signers: &BTreeSet<Fingerprint>) -> Result<(), Refusal> {
        let named = &self.trust.policy.airgap_signers;
        let mut trusted =
            signers.iter().filter(|key| self.trust.keys.contains_key(*key)).peekable();
        let (message, hint) = if trusted.peek().is_none() {
            ("no trusted key has signed the index".into(), "`coven plugin trust` lists")
        } else if named.is_empty() || trusted.any(|key| named.contains(key)) {
            return Ok(());
        } else {
            let message = format!("no key in {AIRGAP_SIGNERS} has signed the index");
            (message, "`coven controller-config` shows")
        };
        let signers = text::list(signers);
        Err(Refusal::forbidden(message)
            .hint(format!("its signers are [{signers}], and {hint} the keys")))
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
