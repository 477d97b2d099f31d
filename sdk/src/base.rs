use crate::{Arch, Error, Result};

const UBUNTU: &[(&str, &str)] = &[
    ("16.04", "xenial"),
    ("18.04", "bionic"),
    ("20.04", "focal"),
    ("22.04", "jammy"),
    ("23.04", "lunar"),
    ("23.10", "mantic"),
    ("24.04", "noble"),
    ("24.10", "oracular"),
    ("25.04", "plucky"),
    ("25.10", "questing"),
    ("26.04", "resolute"),
];

/// An operating system and its version.
///
/// ```
/// let base = coven_sdk::Base::parse("ubuntu@24.04")?;
/// assert_eq!((base.os, base.version, base.code_name()?), ("ubuntu", "24.04", "noble"));
/// # Ok::<(), coven_sdk::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Base<'a> {
    /// Such as `ubuntu`.
    pub os: &'a str,
    /// Such as `24.04`.
    pub version: &'a str,
}

impl<'a> Base<'a> {
    /// Reads [`Spec::base`](crate::Spec::base). A trailing risk, as in `/stable`, is dropped.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (name, _risk) = text.split_once('/').unwrap_or((text, ""));
        match name.split_once('@') {
            Some((os, version)) if !os.is_empty() && !version.is_empty() => {
                Ok(Self { os, version })
            }
            _ => Err(Error::invalid(format!("{text:?} is not a base"))
                .with_hint("write it like ubuntu@24.04")),
        }
    }

    /// Fills `{os}`, `{version}`, `{code-name}` and `{arch}` in a site's pattern for image names.
    ///
    /// ```
    /// use coven_sdk::{Arch, Base};
    ///
    /// let name = Base::parse("ubuntu@24.04")?.image_name("{os}-{code-name}-{arch}", Arch::Arm64)?;
    /// assert_eq!(name, "ubuntu-noble-arm64");
    /// # Ok::<(), coven_sdk::Error>(())
    /// ```
    pub fn image_name(&self, pattern: &str, arch: Arch) -> Result<String> {
        let mut name = (pattern.replace("{os}", self.os))
            .replace("{version}", self.version)
            .replace("{arch}", arch.name());
        if name.contains("{code-name}") {
            name = name.replace("{code-name}", self.code_name()?);
        }
        if name.contains(['{', '}']) {
            return Err(Error::invalid(format!("{pattern:?} is not a pattern for image names"))
                .with_hint("it may hold {os}, {version}, {code-name} and {arch}"));
        }
        Ok(name)
    }

    /// Ubuntu's name for the release, by which many clouds list their images.
    pub fn code_name(&self) -> Result<&'static str> {
        match UBUNTU.iter().find(|(version, _)| self.os == "ubuntu" && *version == self.version) {
            Some((_, name)) => Ok(name),
            None => Err(Error::invalid(format!(
                "this plugin knows no image for {}@{}",
                self.os, self.version
            ))
            .with_hint("choose an Ubuntu release, such as `--base ubuntu@24.04`")),
        }
    }
}
