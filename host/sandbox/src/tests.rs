//! The sandbox against a hostile plugin, and servers on loopback.

mod containment;
mod egress;
mod hostile;
mod loading;
mod server;
mod signing;
mod tls;
mod trust;

use std::sync::Arc;

use coven_model::{
    Secret,
    cloud::{Cloud, Credential, Region},
    provider::{CloudError, ErrorKind},
};
use parking_lot::Mutex;
use tempfile::TempDir;

use self::hostile::Act;
use crate::{Connection, Grants, Level, Plugin, Provider, Sandbox, Scope};

const CONTROLLER: &str = "11111111-1111-4111-8111-111111111111";
const MODEL: &str = "22222222-2222-4222-8222-222222222222";
const SECRET: &str = "a-secret-that-no-plugin-sees";

/// The hostile plugin, loaded, with its log.
struct Rig {
    plugin: Plugin,
    log: Arc<Mutex<Vec<(Level, String)>>>,
    cache: TempDir,
}

impl Rig {
    /// `manifest` holds further top-level keys.
    fn new(manifest: &str) -> Self {
        Self::with(manifest, Grants::default(), Vec::new())
    }

    fn with(manifest: &str, grants: Grants, own_api: Vec<std::net::SocketAddr>) -> Self {
        let cache = TempDir::new().unwrap();
        let sandbox = Sandbox::new(cache.path(), own_api).unwrap();
        let plugin = sandbox.load(hostile::component(manifest), grants).unwrap();
        Self { plugin, log: Arc::default(), cache }
    }

    fn connect(&self, endpoint: &str, credential: &Credential) -> Connection {
        self.plugin.connect(&cloud(endpoint), None, credential).unwrap()
    }

    /// For acts that send nothing.
    fn offline(&self) -> Connection {
        self.connect("unix:///nonexistent", &token())
    }

    fn provider(&self, connection: &Connection, act: Act, config: &[(&str, &str)]) -> Provider {
        let log = self.log.clone();
        let config = config.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        connection.provider(Scope {
            controller: CONTROLLER.parse().unwrap(),
            model: MODEL.parse().unwrap(),
            config: config.chain([("act".into(), (act as u8).to_string())]).collect(),
            log: Arc::new(move |level, line| log.lock().push((level, line.into()))),
        })
    }

    async fn act(&self, on: &Connection, act: Act, text: &str) -> Result<String, CloudError> {
        self.act_with(on, act, &[("text", text)]).await
    }

    async fn act_with(
        &self,
        on: &Connection,
        act: Act,
        config: &[(&str, &str)],
    ) -> Result<String, CloudError> {
        self.provider(on, act, config).boot_log(&"i-1".parse().unwrap()).await
    }

    fn logged(&self, level: Level) -> Vec<String> {
        self.log.lock().iter().filter(|it| it.0 == level).map(|it| it.1.clone()).collect()
    }
}

fn cloud(endpoint: &str) -> Cloud {
    let mut cloud = Cloud::new("hostile".parse().unwrap());
    cloud.endpoints.api = Some(endpoint.into());
    let region = Region { name: "north".into(), endpoints: Default::default(), config: [].into() };
    Cloud { regions: vec![region], ..cloud }
}

fn credential(auth_type: &str, attributes: &[(&str, &str)]) -> Credential {
    let attributes = attributes.iter().map(|(k, v)| (k.to_string(), Secret::new(*v))).collect();
    Credential { auth_type: auth_type.into(), attributes }
}

fn token() -> Credential {
    credential("token", &[("token", SECRET)])
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, CloudError>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "{words:?} in {error:?}");
}
