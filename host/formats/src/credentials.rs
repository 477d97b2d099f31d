//! Juju's `credentials.yaml`.

use std::collections::BTreeMap;

use coven_model::{CloudName, CredentialName, Refusal, Secret, cloud::Credential};
use serde::{Serialize, Serializer, ser::SerializeMap};

use crate::yaml::{self, Document, Node};

const DEFAULT_CREDENTIAL: &str = "default-credential";
const DEFAULT_REGION: &str = "default-region";
const AUTH_TYPE: &str = "auth-type";

pub type Credentials = BTreeMap<CloudName, CloudCredentials>;

/// The credentials for one cloud.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudCredentials {
    pub default_credential: Option<CredentialName>,
    pub default_region: Option<String>,
    pub credentials: BTreeMap<CredentialName, Credential>,
}

/// The `credentials:` at the top may be left out. An attribute with no value reads as empty.
pub fn read(file: &str, bytes: &[u8]) -> Result<Credentials, Refusal> {
    let document = Document::parse(file, bytes)?;
    let clouds = document.root().map()?.unwrap_if_under("credentials")?;
    clouds.iter().map(|(name, node)| Ok((node.parse_key(name)?, for_cloud(node)?))).collect()
}

fn for_cloud(node: &Node) -> Result<CloudCredentials, Refusal> {
    let map = node.map()?;
    let mut credentials = BTreeMap::new();
    let defaults = [DEFAULT_CREDENTIAL, DEFAULT_REGION];
    for (name, node) in map.iter().filter(|(key, _)| !defaults.contains(key)) {
        if !node.is_map() {
            return Err(node
                .refuse("expected a credential, with its auth-type and attributes under its name")
                .hint("nest the file as credentials, then cloud, then name, then attributes")
                .suggest(name, defaults));
        }
        credentials.insert(node.parse_key(name)?, credential(node)?);
    }
    Ok(CloudCredentials {
        default_credential: map.get(DEFAULT_CREDENTIAL).map(Node::parse).transpose()?,
        default_region: map.text(DEFAULT_REGION)?.map(Into::into),
        credentials,
    })
}

fn credential(node: &Node) -> Result<Credential, Refusal> {
    let map = node.map()?;
    let auth_type = map.require(AUTH_TYPE)?.text()?.trim().into();
    let attributes = map.iter().filter(|(key, _)| *key != AUTH_TYPE).map(|(key, value)| {
        Ok((key.into(), Secret::new(if value.is_null() { "" } else { value.text()? })))
    });
    Ok(Credential { auth_type, attributes: attributes.collect::<Result<_, Refusal>>()? })
}

/// The text holds the secrets.
pub fn write(credentials: &Credentials) -> Result<String, Refusal> {
    let mut names = credentials.values().flat_map(|cloud| cloud.credentials.keys());
    if let Some(name) =
        names.find(|name| [DEFAULT_CREDENTIAL, DEFAULT_REGION].contains(&name.as_str()))
    {
        return Err(Refusal::invalid(format!("a credential cannot be named \"{name}\""))
            .hint("credentials.yaml keeps that name for a setting, so choose another"));
    }
    let clouds: BTreeMap<_, _> =
        credentials.iter().map(|(name, all)| (name, Section(all))).collect();
    yaml::to_string(&BTreeMap::from([("credentials", clouds)]))
}

struct Section<'a>(&'a CloudCredentials);

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Entry<'a> {
    auth_type: &'a str,
    #[serde(flatten)]
    attributes: &'a BTreeMap<String, Secret>,
}

impl Serialize for Section<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        if let Some(name) = &self.0.default_credential {
            map.serialize_entry(DEFAULT_CREDENTIAL, name)?;
        }
        if let Some(region) = &self.0.default_region {
            map.serialize_entry(DEFAULT_REGION, region)?;
        }
        for (name, Credential { auth_type, attributes }) in &self.0.credentials {
            map.serialize_entry(name, &Entry { auth_type, attributes })?;
        }
        map.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"credentials:
  mine:
    default-credential: bob
    default-region: one
    bob:
      auth-type: userpass
      password: "0070"
      username: bob
"#;

    #[test]
    fn a_file_is_written_as_it_was_read() {
        let credentials = read("f", FILE.replace('"', "").as_bytes()).unwrap();
        let bob = &credentials[&"mine".parse().unwrap()].credentials[&"bob".parse().unwrap()];
        assert_eq!(bob.attributes["password"].expose(), "0070");
        assert_eq!(write(&credentials).unwrap(), FILE);
    }

    #[test]
    fn a_mistake_is_placed_without_showing_the_secret() {
        for password in
            ["!hunter2", "*hunter2", "[hunter2]", "\"hunter2", "@hunter2", "&hunter2", "a: hunter2"]
        {
            let refusal = read("f", FILE.replace("\"0070\"", password).as_bytes()).unwrap_err();
            assert!(refusal.message.starts_with("f: line "), "{refusal}");
            assert!(!format!("{refusal:?}").contains("hunter2"), "{refusal}");
        }
        let refusal = read("f", FILE.replace("-region", "-regoin").as_bytes()).unwrap_err();
        assert_eq!(refusal.hint.unwrap(), "did you mean \"default-region\"?");
    }
}
