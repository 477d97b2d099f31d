//! Making a new controller's data directory.

use std::{
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
};

use coven_api::{MAX_BLOB, pki};
use coven_model::{
    Arch, CloudName, ControllerName, ControllerUuid, CredentialName, Refusal, Secret, Timestamp,
    UserName,
    cloud::{Cloud, Credential},
    cluster::Membership,
    config::Settings,
    manifest::Manifest,
    model_config,
    registry::{ControllerInfo, CredentialId, Registry, Release, Standing, Trust},
};
use coven_sandbox::Inspection;
use coven_store::{Owner, Shelf};
use serde::{Deserialize, Serialize};
use tokio_util::io::ReaderStream;

use crate::{
    Builtins,
    backup::Site,
    data_dir::{DataDir, io_refusal},
    http, owner, random,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Setup {
    pub uuid: ControllerUuid,
    pub name: ControllerName,
    /// With port 0, a free port is chosen and kept.
    pub listen: SocketAddr,
    /// Each `host` or `host:port`. With none, the addresses that it listens on.
    pub advertise: Vec<String>,
    pub cloud_name: CloudName,
    pub cloud: Cloud,
    pub region: Option<String>,
    pub credential: Option<(CredentialName, Credential)>,
    pub model_defaults: Settings,
    pub ssh_keys: Vec<String>,
    pub agents: Vec<(Arch, PathBuf)>,
    pub trust: Trust,
    pub plugin: Option<FirstPlugin>,
}

/// The plugin for the first cloud, which the client has verified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FirstPlugin {
    pub release: Release,
    pub component: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Initialised {
    pub uuid: ControllerUuid,
    pub ca_certificate: String,
    pub addresses: Vec<String>,
    /// The address that it will listen on.
    pub listen: SocketAddr,
    pub admin_token: Secret,
}

/// Prepares `dir` for [`crate::serve`]. It calls no cloud.
pub async fn initialise(
    dir: &Path,
    setup: Setup,
    builtins: Builtins,
) -> Result<Initialised, Refusal> {
    let data = DataDir::new(dir);
    if data.is_initialised() {
        return Err(Refusal::conflict(format!("{} holds a controller already", dir.display())));
    }
    let inspect = |(_, component): &(&str, &[u8])| coven_sandbox::inspect(component);
    let inspected = builtins.iter().map(inspect).collect::<Result<Vec<_>, _>>()?;
    let release = |it: &Inspection| Release::new(&it.manifest, it.digest, Standing::BuiltIn);
    let built_in: Vec<_> = inspected.iter().map(release).collect();
    let manifest = first_manifest(&setup, inspected)?;
    manifest.check_cloud(&setup.cloud)?;
    setup
        .credential
        .iter()
        .try_for_each(|(_, credential)| manifest.check_credential(credential))?;
    for (key, text) in &setup.model_defaults {
        model_config::parse(key, text, &manifest.config)?;
    }
    let listen = free_address(setup.listen)?;
    let addresses = advertised(listen, &setup.advertise)?;
    let (authority, admin_token) = (pki::authority()?, random::token()?);
    let uuid = setup.uuid;
    let mut registry = Registry::new(ControllerInfo {
        uuid,
        name: setup.name,
        default_cloud: setup.cloud_name.clone(),
        default_region: setup.cloud.region(setup.region.as_deref())?.map(|r| r.name.clone()),
        addresses: addresses.clone(),
        ca_certificate: authority.certificate.clone(),
        ca_key: authority.key,
        model_defaults: setup.model_defaults,
        ssh_keys: setup.ssh_keys,
    });
    registry.add_admin(&admin_token, Timestamp::now())?;
    if let Some((name, credential)) = setup.credential {
        let id = CredentialId { cloud: setup.cloud_name.clone(), owner: UserName::admin(), name };
        registry.credentials.insert(id, credential);
    }
    registry.clouds.insert(setup.cloud_name, setup.cloud);

    let (store, blobs) = (data.open_store()?, data.open_blobs()?);
    for (arch, path) in setup.agents {
        let file = tokio::fs::File::open(&path).await.map_err(|e| io_refusal("read", &path, &e))?;
        let stream = ReaderStream::with_capacity(file, http::CHUNK);
        registry.agents.insert(arch, blobs.put(stream, MAX_BLOB, None).await?.0);
    }
    *registry.trust = setup.trust;
    if let Some(FirstPlugin { release, component }) = setup.plugin {
        blobs.put(ReaderStream::new(&component[..]), MAX_BLOB, Some(release.digest)).await?;
        registry.add_plugin(release, &built_in)?;
    }
    owner::create(&Shelf::Local(store, Owner::Registry), registry).await?;
    data.set_listen_address(listen)?;
    Ok(Initialised { uuid, ca_certificate: authority.certificate, addresses, listen, admin_token })
}

/// Prepares `dir` to be served as a node of a cluster, and gives the addresses of that node.
pub fn initialise_node(
    dir: &Path,
    membership: &Membership,
    Site { listen, advertise }: &Site,
) -> Result<Vec<String>, Refusal> {
    let data = DataDir::new(dir);
    if data.is_initialised() {
        return Err(Refusal::conflict(format!("{} holds a controller already", dir.display())));
    }
    let listen = free_address(*listen)?;
    let addresses = advertised(listen, advertise)?;
    data.mark_moved()?;
    data.save_membership(membership)?;
    data.set_listen_address(listen).map(|()| addresses)
}

fn first_manifest(setup: &Setup, built_in: Vec<Inspection>) -> Result<Manifest, Refusal> {
    let own = setup.plugin.as_ref().map(|it| coven_sandbox::inspect(&it.component)).transpose()?;
    let (mut all, kind) =
        (own.into_iter().chain(built_in).map(|it| it.manifest), &setup.cloud.kind);
    all.find(|manifest| manifest.cloud_type == *kind)
        .ok_or_else(|| Refusal::not_found(format!("a plugin for clouds of type \"{kind}\"")))
}

/// The port is taken from below the kernel's range for outgoing connections, one of which could
/// otherwise be holding it when the controller restarts.
pub(crate) fn free_address(wanted: SocketAddr) -> Result<SocketAddr, Refusal> {
    let at = |port| SocketAddr::new(wanted.ip(), port);
    let mut ports = std::iter::repeat_with(|| fastrand::u16(18_000..32_000)).take(100);
    let address = match wanted.port() {
        0 => ports.find(|&port| TcpListener::bind(at(port)).is_ok()).map_or(wanted, at),
        _ => wanted,
    };
    http::bind(address).map(|_| address)
}

pub(crate) fn advertised(listen: SocketAddr, given: &[String]) -> Result<Vec<String>, Refusal> {
    if !given.is_empty() {
        return given.iter().map(|text| coven_model::address::parse(text, listen.port())).collect();
    }
    if !listen.ip().is_unspecified() {
        return Ok(vec![listen.to_string()]);
    }
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|nic| !nic.is_link_local() && (listen.is_ipv6() || nic.ip().is_ipv4()));
    if interfaces.iter().any(|nic| !nic.is_loopback()) {
        interfaces.retain(|nic| !nic.is_loopback());
    }
    if interfaces.is_empty() {
        return Err(Refusal::unavailable("cannot tell this machine's addresses")
            .hint("give them with --advertise"));
    }
    Ok(interfaces.iter().map(|nic| SocketAddr::new(nic.ip(), listen.port()).to_string()).collect())
}
