//! Looks for credentials where other tools keep them. Each plugin's manifest says where.

use std::{collections::BTreeMap, env, path::PathBuf};

use coven_api::calls::CloudSummary;
use coven_formats::{profiles, read_file};
use coven_model::{
    CloudName, CredentialName, Refusal, Secret,
    cloud::{Cloud, Credential, Region},
    manifest::{Discovery, Manifest, Variables},
    registry::Preference,
    text,
};

use super::home_path;
use crate::ui;

pub struct Found {
    /// Where it was, for the user to recognise.
    pub source: String,
    pub cloud: CloudName,
    /// To add, if there is no cloud of that name by then.
    pub definition: Cloud,
    pub name: CredentialName,
    pub credential: Credential,
    pub preference: Preference,
}

/// One file that cannot be read does not hide what the others hold.
fn or_warn<T: Default>(read: Result<T, Refusal>) -> T {
    read.inspect_err(|refusal| ui::warn(refusal)).unwrap_or_default()
}

/// `clouds` are those that the credentials may be for.
pub fn all(manifests: &[Manifest], mut clouds: Vec<CloudSummary>) -> Vec<Found> {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, Secret::new(value.into_string().ok()?)))
    };
    let environment: Variables = env::vars_os().filter_map(text).collect();
    let mut found = or_warn(from_juju(&clouds));
    for manifest in manifests {
        let from_environment = (None, ("the environment".into(), environment.clone()));
        let from_files = read_profiles(manifest).into_iter().map(|(name, it)| (Some(name), it));
        for (profile, (source, variables)) in [from_environment].into_iter().chain(from_files) {
            let Some(discovery) = manifest.discover(&variables) else { continue };
            let placed = place(manifest, discovery, profile.as_deref(), &source, &mut clouds);
            found.extend(or_warn(placed.map(Some).map_err(|why| why.at(&source))));
        }
    }
    found
}

/// Each profile, with the files that it came from.
fn read_profiles(manifest: &Manifest) -> BTreeMap<String, (String, Variables)> {
    let autoload = &manifest.autoload;
    // A variable that is set is the only choice, even if its file is missing.
    let choose = |path: &String| match path.strip_prefix('$') {
        Some(variable) => env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from),
        None => Some(home_path(path)).filter(|it| it.is_file()),
    };
    let mut merged = BTreeMap::<_, (Vec<_>, Variables)>::new();
    for choices in &autoload.files {
        let Some(path) = choices.iter().find_map(choose).filter(|it| it.is_file()) else {
            continue;
        };
        let file = path.display().to_string();
        let read = read_file(&path).and_then(|bytes| match &autoload.under {
            Some(key) => profiles::from_yaml(&file, &bytes, key),
            None => profiles::from_ini(&file, &bytes),
        });
        for (name, profile) in or_warn(read) {
            let (files, variables) = merged.entry(name).or_default();
            files.push(file.clone());
            variables.extend(autoload.variables(profile));
        }
    }
    merged.into_iter().map(|(name, (files, all))| (name, (text::list(files), all))).collect()
}

/// Finds the cloud that a credential is for, or else defines it and adds it to `clouds`.
fn place(
    manifest: &Manifest,
    Discovery { credential, endpoint, region }: Discovery,
    profile: Option<&str>,
    source: &str,
    clouds: &mut Vec<CloudSummary>,
) -> Result<Found, Refusal> {
    let profile = profile.map(|name| name.replace(|c: char| c.is_whitespace() || c == '/', "-"));
    let has_region = |cloud: &Cloud| cloud.region(region.as_deref()).is_ok();
    let existing = match &endpoint {
        Some(url) => {
            let alike = clouds.iter().filter(|it| it.cloud.kind == manifest.cloud_type);
            alike.filter(|it| is_at(&it.cloud, url)).min_by_key(|it| !has_region(&it.cloud))
        }
        None => {
            let named = |name: &CloudName| clouds.iter().find(|it| it.name == *name);
            let known = manifest.known_clouds.iter().filter_map(|known| named(&known.name));
            let known = known.min_by_key(|it| !has_region(&it.cloud));
            Some(known.ok_or_else(|| Refusal::invalid("a credential names no endpoint"))?)
        }
    };
    let (cloud, definition) = match existing {
        Some(existing) => (existing.name.clone(), existing.cloud.clone()),
        None => {
            let name: CloudName = profile.as_deref().unwrap_or(&manifest.name).parse()?;
            if clouds.iter().any(|it| it.name == name) {
                return Err(Refusal::conflict(format!(
                    "a credential is for another endpoint than cloud \"{name}\" has, so add its \
                     cloud first, with `coven add-cloud`"
                )));
            }
            let mut cloud = Cloud::new(manifest.cloud_type.clone());
            cloud.endpoints.api = endpoint;
            let (endpoints, config) = Default::default();
            cloud.regions.extend(region.clone().map(|name| Region { name, endpoints, config }));
            manifest.check_cloud(&cloud)?;
            clouds.push(CloudSummary {
                name: name.clone(),
                cloud: cloud.clone(),
                built_in: false,
                default_region: None,
                advertised: Vec::new(),
                models: Vec::new(),
            });
            (name, cloud)
        }
    };
    let is_default = profile.as_deref().is_none_or(|name| name == "default");
    let region = region.clone().filter(|_| is_default && has_region(&definition));
    Ok(Found {
        source: source.into(),
        cloud,
        definition,
        name: profile.as_deref().unwrap_or("environment").parse()?,
        credential,
        preference: Preference { credential: None, region },
    })
}

/// One tool's URL may have a version at its end that another's leaves out.
fn is_at(cloud: &Cloud, url: &str) -> bool {
    let slashed = |url: &str| format!("{}/", url.trim_end_matches('/'));
    let regional = cloud.regions.iter().map(|region| &region.endpoints);
    let mut own = regional.chain([&cloud.endpoints]).filter_map(|it| it.api.as_deref());
    own.any(|own| {
        slashed(own).starts_with(&slashed(url)) || slashed(url).starts_with(&slashed(own))
    })
}

fn from_juju(clouds: &[CloudSummary]) -> Result<Vec<Found>, Refusal> {
    let dir = juju_dir();
    let read = |name| {
        let path = dir.join(name);
        let bytes = if path.exists() { read_file(&path)? } else { Vec::new() };
        Ok::<_, Refusal>((path.display().to_string(), bytes))
    };
    let defined = or_warn(
        read("clouds.yaml").and_then(|(file, bytes)| coven_formats::clouds::read(&file, &bytes)),
    );
    let ((source, bytes), mut found) = (read("credentials.yaml")?, Vec::new());
    for (cloud, section) in coven_formats::credentials::read(&source, &bytes)? {
        let own = clouds.iter().find(|it| it.name == cloud).map(|it| &it.cloud);
        let theirs = defined.get(&cloud);
        let url = theirs.and_then(|it| it.endpoints_in(it.regions.first()).api);
        // A secret must not go to a cloud that only shares a name with its own.
        if own.zip(url).is_some_and(|(own, url)| !is_at(own, &url)) {
            ui::warn(format!("{source}: its cloud \"{cloud}\" is not the one of that name here"));
            continue;
        }
        let Some(definition) = own.or(theirs) else {
            ui::warn(format!("{source}: coven does not know cloud \"{cloud}\""));
            continue;
        };
        found.extend(section.credentials.into_iter().map(|(name, credential)| Found {
            source: source.clone(),
            cloud: cloud.clone(),
            definition: definition.clone(),
            preference: Preference {
                credential: section.default_credential.clone().filter(|it| *it == name),
                region: section.default_region.clone(),
            },
            name,
            credential,
        }));
    }
    Ok(found)
}

pub fn juju_dir() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("JUJU_DATA")
        .or_else(|| Some(variable("XDG_DATA_HOME")?.join("juju")))
        .unwrap_or_else(|| home_path("~/.local/share/juju"))
}
