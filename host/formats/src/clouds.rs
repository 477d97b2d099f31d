//! Juju's `clouds.yaml`.

use std::collections::BTreeMap;

use coven_model::{
    CloudName, CloudType, Refusal,
    cloud::{Cloud, Endpoints, Region},
    config::Settings,
};
use serde::{Serialize, Serializer};

use crate::{
    settings,
    yaml::{self, Document, Map, Node},
};

pub type Clouds = BTreeMap<CloudName, Cloud>;

const ENDPOINT_KEYS: [&str; 3] = ["endpoint", "identity-endpoint", "storage-endpoint"];
const CLOUD_KEYS: [&str; 8] = [
    "type",
    "description",
    "auth-types",
    "regions",
    "config",
    "region-config",
    "ca-certificates",
    "skip-tls-verify",
];

/// Juju and `coven clouds` write these about a cloud, and they define nothing.
const NOTES: [&str; 6] = [
    "name",
    "defined",
    "host-cloud-region",
    "is-controller-cloud",
    "models",
    "advertised-addresses",
];

/// The `clouds:` at the top may be left out.
pub fn read(file: &str, bytes: &[u8]) -> Result<Clouds, Refusal> {
    let document = Document::parse(file, bytes)?;
    let clouds = document.root().map()?.unwrap_if_under("clouds")?;
    clouds.iter().map(|(name, node)| Ok((node.parse_key(name)?, cloud(node)?))).collect()
}

fn cloud(node: &Node) -> Result<Cloud, Refusal> {
    let map = node.map()?;
    map.allow_only(&[&CLOUD_KEYS[..], &ENDPOINT_KEYS, &NOTES].concat())?;
    let texts = |key| -> Result<Vec<String>, Refusal> {
        map.list(key)?.iter().map(|item| item.text().map(Into::into)).collect()
    };
    let mut cloud = Cloud {
        kind: map.require("type")?.parse()?,
        description: map.text("description")?.unwrap_or_default().into(),
        auth_types: texts("auth-types")?,
        endpoints: endpoints(&map)?,
        regions: Vec::new(),
        ca_certificates: texts("ca-certificates")?,
        skip_tls_verify: map.get("skip-tls-verify").map_or(Ok(false), Node::boolean)?,
        config: map.get("config").map_or(Ok(Settings::new()), config)?,
    };
    for (name, node) in map.entries("regions")? {
        let region = node.map()?;
        region.allow_only(&ENDPOINT_KEYS)?;
        let endpoints = endpoints(&region)?;
        cloud.regions.push(Region { name: name.into(), endpoints, config: Settings::new() });
    }
    for (name, node) in map.entries("region-config")? {
        cloud.region(Some(name)).map_err(|refusal| node.locate(refusal))?;
        for region in cloud.regions.iter_mut().filter(|region| region.name == name) {
            region.config = config(&node)?;
        }
    }
    Ok(cloud)
}

fn endpoints(map: &Map) -> Result<Endpoints, Refusal> {
    let [api, identity, storage] = ENDPOINT_KEYS.map(|key| {
        map.text(key).map(|url| url.map(str::trim).filter(|url| !url.is_empty()).map(Into::into))
    });
    Ok(Endpoints { api: api?, identity: identity?, storage: storage? })
}

fn config(node: &Node) -> Result<Settings, Refusal> {
    let given = settings::changes(node)?.into_iter();
    Ok(given.filter_map(|(key, value)| Some((key, value?))).collect())
}

pub fn write(clouds: &Clouds) -> Result<String, Refusal> {
    let clouds: BTreeMap<_, _> = clouds.iter().map(|(name, cloud)| (name, entry(cloud))).collect();
    yaml::to_string(&BTreeMap::from([("clouds", clouds)]))
}

/// One cloud as it appears in the file, for output in Juju's form.
pub fn entry(cloud: &Cloud) -> impl Serialize {
    let configured = cloud.regions.iter().filter(|region| !region.config.is_empty());
    Entry {
        kind: &cloud.kind,
        description: &cloud.description,
        auth_types: &cloud.auth_types,
        endpoints: Urls::of(&cloud.endpoints),
        regions: &cloud.regions,
        config: &cloud.config,
        region_config: configured.map(|region| (&*region.name, &region.config)).collect(),
        ca_certificates: &cloud.ca_certificates,
        skip_tls_verify: cloud.skip_tls_verify,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Entry<'a> {
    #[serde(rename = "type")]
    kind: &'a CloudType,
    #[serde(skip_serializing_if = "str::is_empty")]
    description: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    auth_types: &'a [String],
    #[serde(flatten)]
    endpoints: Urls<'a>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "in_order")]
    regions: &'a [Region],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    config: &'a Settings,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    region_config: BTreeMap<&'a str, &'a Settings>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ca_certificates: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    skip_tls_verify: bool,
}

#[derive(Serialize)]
struct Urls<'a>(BTreeMap<&'static str, &'a str>);

impl<'a> Urls<'a> {
    fn of(Endpoints { api, identity, storage }: &'a Endpoints) -> Self {
        let urls = ENDPOINT_KEYS.into_iter().zip([api, identity, storage]);
        Self(urls.filter_map(|(key, url)| Some((key, url.as_deref()?))).collect())
    }
}

fn in_order<S: Serializer>(regions: &[Region], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(regions.iter().map(|region| (&region.name, Urls::of(&region.endpoints))))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"clouds:
  mine:
    type: stack
    description: The lab
    auth-types:
    - userpass
    endpoint: https://keystone.example:5000/v3
    regions:
      west:
        identity-endpoint: https://west.example
      east: {}
    config:
      network: "007"
    region-config:
      east:
        network: "no"
    ca-certificates:
    - |
      -----BEGIN CERTIFICATE-----
      AAAA
    skip-tls-verify: true
"#;

    #[test]
    fn a_file_is_written_as_it_was_read_with_its_regions_in_order() {
        let clouds = read("clouds.yaml", FILE.as_bytes()).unwrap();
        let cloud = &clouds[&"mine".parse().unwrap()];
        assert_eq!(cloud.region(None).unwrap().unwrap().name, "west");
        assert_eq!(cloud.regions[1].config["network"], "no");
        assert_eq!(write(&clouds).unwrap(), FILE);
        assert_eq!(read("bare.yaml", &FILE.as_bytes()["clouds:\n".len()..]).unwrap(), clouds);
        assert_eq!(read("empty.yaml", b"clouds:\n").unwrap(), Clouds::new());
    }

    #[test]
    fn a_mistake_is_placed_and_a_typo_gets_a_suggestion() {
        for (from, to, message, hint) in [
            (
                "    endpoint",
                "    endpiont",
                "line 7: clouds.mine.endpiont: unknown key",
                "\"endpoint\"?",
            ),
            ("    type: stack\n", "", "line 2: clouds.mine: \"type\" is missing", "add \"type:\""),
            (
                "east:\n",
                "eest:\n",
                "line 15: clouds.mine.region-config.eest: region \"eest\" not found",
                "did you mean",
            ),
            (
                "\n    - userpass",
                " userpass",
                "line 5: clouds.mine.auth-types: expected a list",
                "[a, b]",
            ),
            ("clouds:\n", "clouds:\nclowds:\n", "line 2: clowds: unknown key", "\"clouds\"?"),
        ] {
            let refusal = read("f", FILE.replace(from, to).as_bytes()).unwrap_err();
            assert_eq!(refusal.message, format!("f: {message}"));
            assert!(refusal.hint.unwrap().contains(hint), "{message}");
        }
    }
}
