//! As much of the dev cloud's API as the `dev` plugin needs to start machines, kept in memory.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use coven_model::boot::Enrolment;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Mutex};

use crate::hive::{Hive, Order, Tally};

const MODEL_MARK: &str = "coven-model";

struct Cloud {
    hives: Vec<Hive>,
    /// By model, and then by key. Each is its JSON.
    machines: BTreeMap<String, BTreeMap<String, String>>,
    made: u32,
}

type Shared = State<Arc<Mutex<Cloud>>>;

#[derive(Deserialize)]
struct NewMachine {
    key: String,
    name: String,
    marks: BTreeMap<String, String>,
    user_data: String,
}

pub async fn serve(hives: usize) -> Result<()> {
    let hives = (0..hives).map(|_| Hive::start()).collect::<Result<_>>()?;
    let cloud = Cloud { hives, machines: BTreeMap::new(), made: 0 };
    let router = Router::new()
        .route("/v1/zones", get(async || Json(json!({"zones": ["zone-a"]}))))
        .route("/v1/machines", get(list).post(create))
        .route("/tally", get(tally))
        .with_state(Arc::new(Mutex::new(cloud)));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("http://{}", listener.local_addr()?);
    tokio::select! {
        outcome = axum::serve(listener, router) => Ok(outcome?),
        () = crate::end_of_input() => Ok(()),
    }
}

fn failure(error: anyhow::Error) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
}

async fn list(State(cloud): Shared, Query(marks): Query<BTreeMap<String, String>>) -> String {
    let cloud = cloud.lock().await;
    let wanted = |(model, _): &(&String, _)| marks.get(MODEL_MARK).is_none_or(|it| it == *model);
    let machines = cloud.machines.iter().filter(wanted).flat_map(|(_, all)| all.values());
    format!(r#"{{"machines":[{}]}}"#, Vec::from_iter(machines.map(String::as_str)).join(","))
}

async fn create(
    State(cloud): Shared,
    Json(new): Json<NewMachine>,
) -> Result<String, (StatusCode, String)> {
    cloud.lock().await.create(new).await.map_err(failure)
}

/// `?hives=N` counts only so many, so that the others may be paused.
async fn tally(
    State(cloud): Shared,
    Query(limits): Query<BTreeMap<String, usize>>,
) -> Result<Json<Tally>, (StatusCode, String)> {
    let mut sum = Tally::default();
    let asked = limits.get("hives").copied().unwrap_or(usize::MAX);
    for hive in cloud.lock().await.hives.iter_mut().take(asked) {
        sum.add(hive.tally().await.map_err(failure)?);
    }
    Ok(Json(sum))
}

impl Cloud {
    async fn create(&mut self, new: NewMachine) -> Result<String> {
        let model = new.marks.get(MODEL_MARK).context("it has no model")?;
        let machines = self.machines.entry(model.clone()).or_default();
        if let Some(known) = machines.get(&new.key) {
            return Ok(known.clone());
        }
        self.made += 1;
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(127, 64, 0, 0).to_bits() + self.made);
        let machine = json!({
            "id": format!("i-{:08x}", self.made),
            "key": new.key,
            "name": new.name,
            "state": "running",
            "zone": "zone-a",
            "address": address,
            "hardware": {"arch": "amd64", "cores": 2, "memory_mib": 4096},
            "marks": new.marks,
        });
        let machine = machines.entry(new.key).or_insert(machine.to_string()).clone();
        let order =
            Order::Boot { enrolment: enrolment_in(&new.user_data)?, address, hostname: new.name };
        let turn = self.made as usize % self.hives.len();
        self.hives[turn].send(&order).await.map(|()| machine)
    }
}

/// Takes from the first-boot script what it would have saved for the agent.
fn enrolment_in(user_data: &str) -> Result<Enrolment> {
    let config = String::from_utf8(BASE64_STANDARD.decode(user_data)?)?;
    let config: Value = serde_json::from_str(config.trim_start_matches("#cloud-config"))?;
    let script = config["write_files"][0]["content"].as_str().context("it has no script")?;
    let quoted = script.split_once("enrolment='").and_then(|(_, rest)| rest.split_once("'\n"));
    Ok(serde_json::from_str(quoted.context("the script has no enrolment")?.0)?)
}
