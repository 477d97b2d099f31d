//! Which plugins a controller may run: the keys that it trusts, and its policy.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Release, Standing};
use crate::{
    Digest, Refusal,
    config::{self, Settings},
    text,
    wire::as_text,
};

const REQUIRED_SIGNERS: &str = "required-plugin-signers";
const ALLOW_UNSIGNED: &str = "allow-unsigned-plugins";
const BLOCKED: &str = "blocked-plugins";
const BUILT_IN: &str = "built-in-plugins";
pub(super) const AIRGAP_SIGNERS: &str = "airgap-signers";
const CHARMHUB: &str = "charmhub";

const MAX_SIGNERS: usize = 16;

/// A key's SHA-256 fingerprint, as `ssh-keygen -l` prints it: `SHA256:...`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn from_hash(hash: &[u8]) -> Self {
        Self(hash.into())
    }
}

impl FromStr for Fingerprint {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let encoded = given.trim().strip_prefix("SHA256:");
        let hash = encoded.and_then(|encoded| STANDARD_NO_PAD.decode(encoded).ok());
        hash.filter(|hash| hash.len() == 32).map(Self).ok_or_else(|| {
            Refusal::invalid(format!("{:?} is not a key's fingerprint", text::shorten(given, 80)))
                .hint("`ssh-keygen -lf KEY.pub` prints it, starting with SHA256:")
        })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("SHA256:{}", STANDARD_NO_PAD.encode(&self.0)))
    }
}

as_text!(Fingerprint, "SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU");

/// What `controller-config` sets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    #[serde(rename = "required-plugin-signers")]
    pub required_signers: usize,
    #[serde(rename = "allow-unsigned-plugins")]
    pub allow_unsigned: bool,
    #[serde(rename = "blocked-plugins")]
    pub blocked: BTreeSet<Digest>,
    #[serde(rename = "built-in-plugins")]
    pub built_in: bool,
    /// The trusted keys that may sign an air-gap file. With none, all may.
    #[serde(rename = "airgap-signers")]
    pub airgap_signers: BTreeSet<Fingerprint>,
    /// Whether the controller may call a charm store.
    pub charmhub: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            required_signers: 1,
            allow_unsigned: true,
            blocked: BTreeSet::new(),
            built_in: true,
            airgap_signers: BTreeSet::new(),
            charmhub: true,
        }
    }
}

/// Between commas or spaces.
fn set_of<T: FromStr<Err = Refusal> + Ord>(key: &str, value: &str) -> Result<BTreeSet<T>, Refusal> {
    let words = value.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty());
    words.map(|word| word.parse().map_err(|why: Refusal| why.at(key))).collect()
}

impl Policy {
    /// Every option, written as [`Self::set`] reads it.
    pub fn settings(&self) -> Settings {
        Settings::from([
            (REQUIRED_SIGNERS.into(), self.required_signers.to_string()),
            (ALLOW_UNSIGNED.into(), self.allow_unsigned.to_string()),
            (BLOCKED.into(), text::list(&self.blocked).replace(' ', "")),
            (BUILT_IN.into(), self.built_in.to_string()),
            (AIRGAP_SIGNERS.into(), text::list(&self.airgap_signers).replace(' ', "")),
            (CHARMHUB.into(), self.charmhub.to_string()),
        ])
    }

    pub fn get(&self, key: &str) -> Result<String, Refusal> {
        self.settings().remove(key).ok_or_else(|| self.unknown(key))
    }

    fn unknown(&self, key: &str) -> Refusal {
        Refusal::not_found(format!("controller option {:?}", text::shorten(key, 80)))
            .hint("`coven controller-config` lists the options")
            .suggest(key, self.settings().keys())
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Refusal> {
        let wrong = |wanted: &str| {
            Refusal::invalid(format!("{key} must be {wanted}, not {:?}", text::shorten(value, 80)))
        };
        let flag = || config::boolean(value.trim()).ok_or_else(|| wrong("true or false"));
        match key {
            REQUIRED_SIGNERS => {
                let count = value.trim().parse::<usize>().ok();
                self.required_signers =
                    (count.filter(|count| (1..=MAX_SIGNERS).contains(count)))
                        .ok_or_else(|| wrong(&format!("from 1 to {MAX_SIGNERS}")))?;
            }
            ALLOW_UNSIGNED => self.allow_unsigned = flag()?,
            BUILT_IN => self.built_in = flag()?,
            CHARMHUB => self.charmhub = flag()?,
            BLOCKED => self.blocked = set_of(key, value)?,
            AIRGAP_SIGNERS => self.airgap_signers = set_of(key, value)?,
            _ => return Err(self.unknown(key)),
        }
        Ok(())
    }

    pub fn change(&mut self, set: &Settings, reset: &[String]) -> Result<(), Refusal> {
        for key in reset {
            if set.contains_key(key) {
                return Err(Refusal::invalid(format!("{key} is both set and reset")));
            }
            self.set(key, &Self::default().get(key)?)?;
        }
        set.iter().try_for_each(|(key, value)| self.set(key, value))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trust {
    pub policy: Policy,
    /// Each with the comment in its `.pub` file.
    pub keys: BTreeMap<Fingerprint, String>,
}

impl Trust {
    /// How many of these keys are trusted.
    pub fn among(&self, signers: &BTreeSet<Fingerprint>) -> usize {
        signers.iter().filter(|signer| self.keys.contains_key(*signer)).count()
    }

    pub fn distrust(&mut self, key: &Fingerprint) -> Result<(), Refusal> {
        self.keys.remove(key).map(drop).ok_or_else(|| {
            Refusal::not_found(format!("trusted key {key}"))
                .hint("`coven plugin trust` lists the keys")
        })
    }

    /// Like [`Self::permit`], for a release that is being added. A waiver that it does not need
    /// is dropped, or else distrusting its signer would not stop it.
    pub fn admit(&self, mut release: Release) -> Result<Release, Refusal> {
        if self.among(&release.signers) >= self.policy.required_signers {
            release.standing = Standing::Signed;
        }
        self.permit(&release).map(|()| release)
    }

    /// Whether a release may run now.
    pub fn permit(&self, release: &Release) -> Result<(), Refusal> {
        let refuse = |why: &str| Refusal::forbidden(format!("{release} {why}"));
        let (policy, trusted) = (&self.policy, self.among(&release.signers));
        if policy.blocked.contains(&release.digest) {
            let hint = format!("use another version, or take its digest out of {BLOCKED}");
            return Err(refuse("is blocked").hint(hint));
        }
        let required = policy.required_signers;
        match release.standing {
            Standing::BuiltIn if policy.built_in => Ok(()),
            Standing::BuiltIn => Err(refuse("is built in, and built-in plugins are turned off")
                .hint(format!("add a signed plugin for this type of cloud, or set {BUILT_IN}"))),
            _ if trusted >= required => Ok(()),
            Standing::Waived if policy.allow_unsigned => Ok(()),
            Standing::Waived => Err(refuse("lacks trusted signatures, which the policy forbids")
                .hint(format!("have it signed, or set {ALLOW_UNSIGNED}"))),
            Standing::Signed if release.signers.is_empty() => {
                let waiver = if policy.allow_unsigned { ", or give --allow-unsigned" } else { "" };
                Err(refuse("is not signed")
                    .hint(format!("sign it with `coven plugin sign`{waiver}")))
            }
            Standing::Signed => {
                let strangers = release.signers.iter().filter(|key| !self.keys.contains_key(*key));
                let hint = match text::list(strangers) {
                    list if list.is_empty() => "have it signed with another trusted key".into(),
                    list => format!("it is signed by {list}, which this controller does not trust"),
                };
                let why = format!("has too few trusted signers: {trusted} of {required}");
                Err(refuse(&why).hint(hint))
            }
        }
    }
}
