//! Gives LXD what containers need. What it has already is used as it is.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use coven_api::agent::CarriedRequest;
use coven_model::{
    MachineId, ModelUuid, Secret,
    containers::{self, LxdProfile},
    proxy::Proxies,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{program, socket};
use crate::layout::Layout;

const NAT_BRIDGE: &str = "lxdbr0";
const POOL: &str = "default";
const INSTALL_WITHIN: Duration = Duration::from_mins(20);

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    operation: String,
    #[serde(default)]
    error: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

pub struct Lxd<'a>(pub &'a Layout);

impl Lxd<'_> {
    pub fn is_installed(&self) -> bool {
        socket::find(self.0).is_some()
    }

    pub async fn install(&self) -> Result<()> {
        if !self.is_installed() {
            // snapd refuses all else until it has set up the image's own snaps, which may be LXD.
            self.snap(&["wait", "system", "seed.loaded"]).await?;
        }
        if !self.is_installed() {
            self.snap(&["install", "lxd"]).await?;
        }
        let server: Value = self.get("").await?;
        let is_clustered = server["environment"]["server_clustered"] == true;
        ensure!(
            !is_clustered,
            "its LXD is in a cluster, which would put containers on other hosts"
        );
        Ok(())
    }

    async fn snap(&self, args: &[&str]) -> Result<()> {
        let ran = program::run(self.0, program::SNAP, args, INSTALL_WITHIN).await;
        ran.map(drop).context("cannot install LXD")
    }

    /// LXD fetches images itself. With no proxy in the model, its own settings stay.
    pub async fn use_proxies(&self, proxies: &Proxies) -> Result<()> {
        let Some(set) = [&proxies.charm, &proxies.general].into_iter().find(|it| it.has_proxy())
        else {
            return Ok(());
        };
        let config = json!({
            "core.proxy_http": set.http,
            "core.proxy_https": set.https,
            "core.proxy_ignore_hosts": set.bypass,
        });
        self.change("PATCH", "", json!({"config": config})).await
    }

    /// Gives the default profile a root disk, in the first pool that there is or else a new one.
    pub async fn prepare_storage(&self) -> Result<()> {
        let default: LxdProfile = self.get("/profiles/default").await?;
        if default.devices.values().any(|device| device.get("path").is_some_and(|it| it == "/")) {
            return Ok(());
        }
        let pool = match self.names("storage-pools").await?.into_iter().next() {
            Some(pool) => pool,
            None => {
                self.change("POST", "/storage-pools", json!({"name": POOL, "driver": "dir"}))
                    .await?;
                POOL.into()
            }
        };
        let root = json!({"type": "disk", "path": "/", "pool": pool});
        self.change("PATCH", "/profiles/default", json!({"devices": {"root": root}})).await
    }

    pub async fn nat_bridge(&self) -> Result<String> {
        if !self.names("networks").await?.iter().any(|name| name == NAT_BRIDGE) {
            let config =
                json!({"ipv4.address": "auto", "ipv4.nat": "true", "ipv6.address": "none"});
            let network = json!({"name": NAT_BRIDGE, "type": "bridge", "config": config});
            self.change("POST", "/networks", network).await?;
        }
        Ok(NAT_BRIDGE.into())
    }

    pub async fn apply(&self, name: &str, profile: &LxdProfile) -> Result<()> {
        let mut body = json!(profile);
        if self.names("profiles").await?.iter().any(|known| known == name) {
            return self.change("PUT", &format!("/profiles/{name}"), body).await;
        }
        body["name"] = name.into();
        self.change("POST", "/profiles", body).await
    }

    /// Deletes a model's profiles, but for those of these containers.
    pub async fn tidy(&self, model: ModelUuid, keep: &BTreeSet<MachineId>) -> Result<()> {
        let kept: Vec<_> = keep.iter().map(|id| containers::profile_name(model, *id)).collect();
        let prefix = containers::profile_prefix(model);
        let mut outcome = Ok(());
        for name in self.names("profiles").await? {
            if name.starts_with(&prefix) && !kept.contains(&name) {
                let deleted =
                    self.change("DELETE", &format!("/profiles/{name}"), Value::Null).await;
                outcome = outcome.and(deleted);
            }
        }
        outcome
    }

    async fn names(&self, collection: &str) -> Result<Vec<String>> {
        let all: Option<Vec<Named>> = self.get(&format!("/{collection}?recursion=1")).await?;
        Ok(all.into_iter().flatten().map(|each| each.name).collect())
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let reply = self.call("GET", format!("/1.0{path}"), Value::Null).await?;
        serde_json::from_value(reply.metadata).context("LXD's reply is not as expected")
    }

    /// Newer versions of LXD answer some of these with an operation.
    async fn change(&self, method: &str, path: &str, body: Value) -> Result<()> {
        let reply = self.call(method, format!("/1.0{path}"), body).await?;
        if reply.kind == "async" {
            let ended = self.call("GET", format!("{}/wait", reply.operation), Value::Null).await?;
            if let Some(error) = ended.metadata["err"].as_str().filter(|it| !it.is_empty()) {
                bail!("LXD says: {error}");
            }
        }
        Ok(())
    }

    async fn call(&self, method: &str, path: String, body: Value) -> Result<Envelope> {
        let body = Secret::new(if body.is_null() { String::new() } else { body.to_string() });
        let reply =
            socket::carry(self.0, CarriedRequest { method: method.into(), path, body }).await?;
        let envelope: Envelope = serde_json::from_str(reply.body.expose())
            .with_context(|| format!("LXD's reply, of status {}, is malformed", reply.status))?;
        ensure!(envelope.kind != "error", "LXD says: {}", envelope.error);
        Ok(envelope)
    }
}
