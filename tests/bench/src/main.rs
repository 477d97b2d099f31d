//! Measures what the sandbox costs, against the same work done without it, and prints JSON.
//!
//! Each pair is timed in turns within one run, and compared by its medians.

use std::{
    process::Command,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use coven_model::{
    cloud::{Cloud, Credential},
    provider::{Owner, Progress},
};
use coven_sandbox::{Grants, Provider, Sandbox, Scope};
use coven_sdk::{Provider as _, Request, Response, Target, host::Host};
use serde_json::json;
use tokio::runtime::{Handle, Runtime};

const INSTANCES: usize = 1000;
const TURNS: usize = 500;

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _inside = runtime.enter();
    let mut target = coven_sdk::testing::target();
    target.endpoint = serve(listing(&target))?;
    let cache = tempfile::tempdir()?;
    let provider = sandboxed(&Sandbox::new(cache.path(), Vec::new())?, &target)?;

    let (call, spawn) = race(
        || {
            ensure!(runtime.block_on(provider.clean_up())? == Progress::Done);
            Ok(())
        },
        || {
            ensure!(Command::new("/bin/true").status()?.success());
            Ok(())
        },
    )?;
    let (sandboxed, native) = listings(Rc::new(runtime), &provider, target)?;

    let sizes = coven_builtins::ALL.iter().map(|(name, bytes)| (*name, bytes.len()));
    let figures = json!({
        "call": call.as_secs_f64(),
        "spawn": spawn.as_secs_f64(),
        "sandboxed-listing": sandboxed.as_secs_f64(),
        "native-listing": native.as_secs_f64(),
        "plugin-sizes": std::collections::BTreeMap::from_iter(sizes),
    });
    println!("{figures}");
    Ok(())
}

/// The sandboxed side includes the host's checks of the request and of each instance. The native
/// side is the plugin's code and an HTTP client, and nothing more.
fn listings(
    runtime: Rc<Runtime>,
    provider: &Provider,
    target: Target,
) -> Result<(Duration, Duration)> {
    let tls = rustls::ClientConfig::builder_with_provider(coven_api::pki::crypto())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    let client = reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().build()?;
    let _host = coven_sdk::host::install(Rc::new(Direct { runtime: runtime.clone(), client }));
    race(
        || {
            let fleets = runtime.block_on(provider.instances(Owner::Model))?;
            ensure!(fleets.iter().map(|fleet| fleet.instances.len()).sum::<usize>() == INSTANCES);
            Ok(())
        },
        || {
            let cloud = coven_plugin_dev::Cloud::new(target.clone())?;
            let fleets = cloud.instances(coven_sdk::Owner::Model)?;
            ensure!(fleets.iter().map(|fleet| fleet.instances.len()).sum::<usize>() == INSTANCES);
            Ok(())
        },
    )
}

fn race(
    mut first: impl FnMut() -> Result<()>,
    mut second: impl FnMut() -> Result<()>,
) -> Result<(Duration, Duration)> {
    let time = |work: &mut dyn FnMut() -> Result<()>| {
        let began = Instant::now();
        work().map(|()| began.elapsed())
    };
    let turns = (0..TURNS).map(|_| Ok((time(&mut first)?, time(&mut second)?)));
    let (mut firsts, mut seconds): (Vec<_>, Vec<_>) = turns.collect::<Result<_>>()?;
    firsts.sort();
    seconds.sort();
    Ok((firsts[TURNS / 2], seconds[TURNS / 2]))
}

fn sandboxed(sandbox: &Sandbox, target: &Target) -> Result<Provider> {
    let dev = coven_builtins::ALL.iter().find(|(name, _)| *name == "dev");
    let plugin = sandbox.load(dev.context("there is no dev plugin")?.1, Grants::default())?;
    let mut cloud = Cloud::new(plugin.manifest().cloud_type.clone());
    cloud.endpoints.api = Some(target.endpoint.clone());
    Ok(plugin.connect(&cloud, None, &Credential::empty())?.provider(Scope {
        controller: target.controller_uuid.parse()?,
        model: target.model_uuid.parse()?,
        config: Default::default(),
        log: Arc::new(|_, _| {}),
    }))
}

/// What the dev cloud would say of so many machines.
fn listing(target: &Target) -> bytes::Bytes {
    let machine = |n: usize| {
        let id = format!("{:08x}-0000-4000-8000-{n:012x}", n * 2_654_435);
        json!({
            "key": format!("{n:016x}"),
            "name": format!("coven-000002-{n}-{n:016x}"),
            "state": "running",
            "zone": "zone-a",
            "address": format!("127.1.{}.{}", n / 250, 1 + n % 250),
            "marks": {"coven-controller": target.controller_uuid, "coven-model": target.model_uuid},
            "hardware": {"arch": "amd64", "cores": 2, "memory_mib": 4096},
            "root": format!("/home/ubuntu/.local/share/coven/controllers/dev/dev/machines/{id}/root"),
            "pid": 10_000 + n,
            "id": id,
        })
    };
    json!({"machines": Vec::from_iter((0..INSTANCES).map(machine))}).to_string().into()
}

/// Gives the same reply to every request, on loopback. Returns its URL.
fn serve(reply: bytes::Bytes) -> Result<String> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let app = axum::Router::new().fallback(move || std::future::ready(reply.clone()));
    Handle::current()
        .spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, app).into_future());
    Ok(url)
}

/// A host that only sends.
struct Direct {
    runtime: Rc<Runtime>,
    client: reqwest::Client,
}

impl Host for Direct {
    fn send(&self, request: Request) -> coven_sdk::Result<Response> {
        let reply = self.runtime.block_on(async {
            let reply = self.client.get(request.url).send().await?;
            Ok::<_, reqwest::Error>(Response::new(reply.status().as_u16(), reply.bytes().await?))
        });
        reply.map_err(|error| coven_sdk::Error::transient(error.to_string()))
    }

    fn now(&self) -> u64 {
        0
    }
}
