//! What this process tells Prometheus.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use coven_model::{CloudName, provider::ErrorKind};
use coven_sandbox::Connection;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::controller::Controller;

/// Every value is a checked name, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

type Seconds = Family<Labels, Histogram, fn() -> Histogram>;

/// From 1 ms to a minute.
fn seconds() -> Seconds {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)))
}

static PLUGIN_CALLS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static PLUGIN_SECONDS: LazyLock<Seconds> = LazyLock::new(seconds);
static REQUESTS: LazyLock<Family<Labels, Counter>> = LazyLock::new(Family::default);
static COMMITS: LazyLock<Seconds> = LazyLock::new(seconds);

pub fn metered(connection: &Connection, cloud: CloudName) -> Connection {
    connection.metered(Arc::new(move |call, failure: Option<ErrorKind>, took: Duration| {
        let kind = failure.map(|kind| serde_json::json!(kind));
        let outcome = kind.as_ref().and_then(|kind| kind.as_str()).unwrap_or("ok");
        let mut labels = vec![("cloud", cloud.to_string()), ("call", call)];
        PLUGIN_SECONDS.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("outcome", outcome.into()));
        PLUGIN_CALLS.get_or_create(&labels).inc();
    }))
}

pub fn request(route: &str, status: u16) {
    REQUESTS.get_or_create(&vec![("route", route.into()), ("status", status.to_string())]).inc();
}

pub fn commit(succeeded: bool, took: Duration) {
    let outcome = if succeeded { "ok" } else { "failed" };
    COMMITS.get_or_create(&vec![("outcome", outcome.into())]).observe(took.as_secs_f64());
}

/// In the OpenMetrics text format.
pub fn render(controller: &Controller) -> Result<String, std::fmt::Error> {
    let mut all = Registry::with_prefix("coven");
    all.register("plugin_calls", "Calls to plugins", PLUGIN_CALLS.clone());
    all.register("plugin_call_seconds", "How long calls to plugins took", PLUGIN_SECONDS.clone());
    all.register("requests", "Requests to the API", REQUESTS.clone());
    all.register("commit_seconds", "How long commits took to be durable", COMMITS.clone());
    let mut gauge = |name: &str, help: &str, value: usize| {
        all.register(name, help, ConstGauge::new(value as u64));
    };
    let live = controller.models();
    let states: Vec<_> = live.iter().map(|live| live.state.read()).collect();
    gauge("models", "Models that this node runs", live.len());
    gauge("machines", "Their machines", states.iter().map(|it| it.machines.len()).sum());
    gauge("units", "Their units", states.iter().map(|it| it.units.len()).sum());
    gauge(
        "agents_connected",
        "Their connected agents",
        live.iter().map(|it| it.links.count()).sum(),
    );
    if let Some(cluster) = controller.home.cluster() {
        gauge("cluster_member", "1 while this node holds a lease", cluster.lease().is_ok().into());
        gauge("cluster_nodes", "Nodes of the controller", controller.registry.read().nodes.len());
        gauge(
            "cluster_nodes_up",
            "Nodes that held a lease when last seen",
            cluster.roll.borrow().up.len(),
        );
    }
    let mut page = String::new();
    text::encode(&mut page, &all).map(|()| page)
}
