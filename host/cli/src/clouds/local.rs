//! The clouds and credentials in this user's files, which are there for bootstrapping.

use std::sync::{Mutex, OnceLock, PoisonError};

use coven_api::calls::{CloudSummary, CredentialSet, CredentialSummary, ListCredentials, Warnings};
use coven_formats::{
    clouds::{self, Clouds},
    credentials::{self, Credentials},
};
use coven_model::{
    CloudName, CloudType, CredentialName, Refusal,
    cloud::{Cloud, Credential},
    manifest::Manifest,
    registry::Preferred,
    text,
};

use crate::{
    arguments::CloudRegion,
    files::{self, Lock},
    plugin_file::PluginFile,
};

const CLOUDS: &str = "clouds.yaml";
const CREDENTIALS: &str = "credentials.yaml";

/// A plugin that this client can run.
pub struct LocalPlugin {
    pub manifest: Manifest,
    pub component: &'static [u8],
}

/// The plugin whose file this command was given.
static GIVEN: Mutex<Option<&'static LocalPlugin>> = Mutex::new(None);

/// For the rest of this command, the file takes the place of any built-in plugin of its type.
pub fn use_plugin(file: Option<PluginFile>) {
    let keep = |file: PluginFile| -> &'static LocalPlugin {
        let (manifest, component) = (file.inspection.manifest, file.component.leak());
        Box::leak(Box::new(LocalPlugin { manifest, component }))
    };
    *GIVEN.lock().unwrap_or_else(PoisonError::into_inner) = file.map(keep);
}

pub fn plugins() -> Result<Vec<&'static LocalPlugin>, Refusal> {
    let given = *GIVEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut all: Vec<_> = built_in()?.iter().collect();
    all.retain(|it| given.is_none_or(|own| own.manifest.cloud_type != it.manifest.cloud_type));
    all.extend(given);
    Ok(all)
}

fn built_in() -> Result<&'static [LocalPlugin], Refusal> {
    static PLUGINS: OnceLock<Result<Vec<LocalPlugin>, Refusal>> = OnceLock::new();
    let read = |&(name, component): &(&str, &'static [u8])| {
        let manifest = coven_sandbox::inspect(component).map_err(|why| why.at(name))?.manifest;
        Ok(LocalPlugin { manifest, component })
    };
    let plugins = PLUGINS.get_or_init(|| coven_builtins::ALL.iter().map(read).collect());
    plugins.as_deref().map_err(Refusal::clone)
}

pub fn plugin(kind: &CloudType) -> Result<&'static LocalPlugin, Refusal> {
    let plugins = plugins()?;
    let kinds = || plugins.iter().map(|plugin| &plugin.manifest.cloud_type);
    plugins.iter().copied().find(|plugin| plugin.manifest.cloud_type == *kind).ok_or_else(|| {
        Refusal::not_found(format!("a plugin for clouds of type \"{kind}\""))
            .hint(format!(
                "this client has plugins for {}; --plugin gives another",
                text::list(kinds())
            ))
            .suggest(kind.as_str(), kinds())
    })
}

type Reader<T> = fn(&str, &[u8]) -> Result<T, Refusal>;

fn load<T: Default>(file: &str, read: Reader<T>) -> Result<T, Refusal> {
    let path = files::data_dir()?.join(file);
    files::read(file)?.map_or_else(|| Ok(T::default()), |it| read(&path.to_string_lossy(), &it))
}

fn added() -> Result<Clouds, Refusal> {
    load(CLOUDS, clouds::read)
}

pub fn stored_credentials() -> Result<Credentials, Refusal> {
    load(CREDENTIALS, credentials::read)
}

fn write_clouds(lock: &Lock, all: &Clouds) -> Result<(), Refusal> {
    lock.write(CLOUDS, Some(clouds::write(all)?.as_bytes()).filter(|_| !all.is_empty()))
}

fn write_credentials(lock: &Lock, mut all: Credentials) -> Result<(), Refusal> {
    all.retain(|_, section| *section != Default::default());
    lock.write(CREDENTIALS, Some(credentials::write(&all)?.as_bytes()).filter(|_| !all.is_empty()))
}

/// The clouds that were added, and those that the plugins know.
pub fn clouds() -> Result<Vec<CloudSummary>, Refusal> {
    let (added, credentials) = (added()?, stored_credentials()?);
    let mut all: Clouds = plugins()?.iter().flat_map(|plugin| plugin.manifest.clouds()).collect();
    all.extend(added.clone());
    let summary = |(name, cloud): (CloudName, Cloud)| CloudSummary {
        built_in: !added.contains_key(&name),
        default_region: (credentials.get(&name).and_then(|section| section.default_region.clone()))
            .or_else(|| cloud.regions.first().map(|region| region.name.clone())),
        advertised: Vec::new(),
        models: Vec::new(),
        name,
        cloud,
    };
    Ok(all.into_iter().map(summary).collect())
}

fn find(name: &CloudName) -> Result<CloudSummary, Refusal> {
    super::pick(clouds()?, name, &super::Place::Client)
}

pub fn save_cloud(name: &CloudName, cloud: Cloud, replace: bool) -> Result<Warnings, Refusal> {
    let admitted = plugin(&cloud.kind).and_then(|plugin| plugin.manifest.admit_cloud(cloud));
    let (cloud, warnings) = admitted.map_err(|why| why.at(format_args!("cloud \"{name}\"")))?;
    let lock = Lock::take()?;
    let mut all = added()?;
    if replace {
        find(name)?;
    } else if all.contains_key(name) {
        return Err(Refusal::conflict(format!("cloud \"{name}\" already exists on this client"))
            .hint(format!("change it with `coven update-cloud --local {name} -f FILE`")));
    }
    all.insert(name.clone(), cloud);
    write_clouds(&lock, &all).map(|()| warnings)
}

/// Its credentials stay, since these files may hold their only copy.
pub fn remove_cloud(name: &CloudName) -> Result<(), Refusal> {
    let lock = Lock::take()?;
    let mut all = added()?;
    if all.remove(name).is_none() {
        find(name)?;
        let message = format!("cloud \"{name}\" is part of its plugin, and cannot be removed");
        return Err(Refusal::conflict(message));
    }
    write_clouds(&lock, &all)
}

pub fn credentials(wanted: &ListCredentials) -> Result<Vec<CredentialSummary>, Refusal> {
    let (clouds, mut found) = (clouds()?, Vec::new());
    for (cloud, section) in stored_credentials()? {
        let defined = clouds.iter().find(|it| it.name == cloud);
        let manifest = defined.and_then(|it| plugin(&it.cloud.kind).ok()).map(|it| &it.manifest);
        let all = section.credentials.into_iter().filter(|(name, _)| wanted.wants(&cloud, name));
        found.extend(all.map(|(name, credential)| CredentialSummary {
            cloud: cloud.clone(),
            is_default: section.default_credential.as_ref() == Some(&name),
            name,
            attributes: wanted.shown(&credential, manifest),
            auth_type: credential.auth_type,
            models: Vec::new(),
            rejection: None,
        }));
    }
    Ok(found)
}

/// Checks them against their plugin's schema. It calls no cloud.
pub fn save_credentials(set: CredentialSet) -> Result<(), Refusal> {
    let lock = Lock::take()?;
    let cloud = find(&set.cloud)?.cloud;
    cloud.region(set.preference.region.as_deref()).map_err(|why| why.at("default-region"))?;
    let manifest = &plugin(&cloud.kind)?.manifest;
    let mut all = stored_credentials()?;
    let section = all.entry(set.cloud.clone()).or_default();
    set.check_names(&section.credentials.keys().collect::<Vec<_>>())?;
    for (name, credential) in set.credentials {
        let admitted = manifest.admit_credential(&cloud, credential);
        let admitted = admitted.map_err(|why| why.at(format_args!("credential \"{name}\"")))?;
        section.credentials.insert(name, admitted);
    }
    section.default_credential = set.preference.credential.or(section.default_credential.take());
    section.default_region = set.preference.region.or(section.default_region.take());
    write_credentials(&lock, all)
}

pub fn reset_preference(cloud: &CloudName, what: Preferred) -> Result<(), Refusal> {
    let lock = Lock::take()?;
    let mut all = stored_credentials()?;
    let section = all.entry(cloud.clone()).or_default();
    match what {
        Preferred::Credential => section.default_credential = None,
        Preferred::Region => section.default_region = None,
    }
    write_credentials(&lock, all)
}

fn no_credential(cloud: &CloudName, name: &CredentialName) -> Refusal {
    Refusal::not_found(format!("this client's credential \"{name}\" for cloud \"{cloud}\""))
        .hint("`coven credentials --local` lists them")
}

pub fn remove_credential(cloud: &CloudName, name: &CredentialName) -> Result<(), Refusal> {
    let lock = Lock::take()?;
    let mut all = stored_credentials()?;
    let section = all.entry(cloud.clone()).or_default();
    section.credentials.remove(name).ok_or_else(|| no_credential(cloud, name))?;
    section.default_credential.take_if(|default| default == name);
    write_credentials(&lock, all)
}

/// The credential of that name, or else the default one, or else the only one, if there is any.
pub fn choose_credential(
    cloud: &CloudName,
    name: Option<&CredentialName>,
) -> Result<Option<(CredentialName, Credential)>, Refusal> {
    let mut section = stored_credentials()?.remove(cloud).unwrap_or_default();
    match name.or(section.default_credential.as_ref()) {
        Some(name) => {
            let found = section.credentials.remove_entry(name);
            found.map(Some).ok_or_else(|| no_credential(cloud, name))
        }
        None if section.credentials.len() > 1 => Err(Refusal::invalid(format!(
            "this client has several credentials for cloud \"{cloud}\": {}",
            text::list(section.credentials.keys())
        ))
        .hint("choose one with --credential")),
        None => Ok(section.credentials.pop_first()),
    }
}

/// All that it takes to reach a cloud from this client.
pub struct Resolved {
    pub cloud: Cloud,
    pub region: Option<String>,
    /// None for a cloud that asks for none. It may still need enrolment.
    pub credential: Option<(CredentialName, Credential)>,
    pub plugin: &'static LocalPlugin,
}

/// Finds `CLOUD[/REGION]` and a credential for it, in the files and among the known clouds.
pub fn resolve(place: &CloudRegion, name: Option<&CredentialName>) -> Result<Resolved, Refusal> {
    let CloudSummary { mut cloud, built_in, default_region, .. } = find(&place.cloud)?;
    let plugin = plugin(&cloud.kind)?;
    if !built_in {
        let at = format!("cloud \"{}\"", place.cloud);
        cloud = plugin.manifest.admit_cloud(cloud).map_err(|why| why.at(at))?.0;
    }
    let region = place.region.clone().or(default_region);
    cloud.region(region.as_deref())?;
    let credential = match choose_credential(&place.cloud, name)? {
        Some((name, credential)) => {
            let admitted = super::admit(&plugin.manifest, &cloud, &name, credential)?;
            Some((name, admitted))
        }
        None if cloud.auth_types.contains(&Credential::empty().auth_type) => None,
        None => {
            let name = &place.cloud;
            let message = format!("this client has no credential for cloud \"{name}\"");
            return Err(Refusal::conflict(message).hint(format!(
                "add one with `coven add-credential --local {name}`, or look for one with \
                 `coven autoload-credentials --local`"
            )));
        }
    };
    Ok(Resolved { cloud, region, credential, plugin })
}
