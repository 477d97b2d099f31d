//! Clients that keep a controller busy, and the stores that its write rate is compared with.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use coven_api::{
    calls::{Configure, ShowStatus},
    client::{Client, Endpoint},
};
use coven_model::{AppName, ModelUuid, Secret, cluster::EtcdAccess};
use coven_store::etcd::{self, wire};
use futures_util::future::try_join_all;
use serde::Deserialize;

const CLIENTS: usize = 64;

const SPELL: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Target {
    /// A file with the controller's entry from `controllers.json`
    account: PathBuf,
    model: ModelUuid,
}

#[derive(Deserialize)]
struct Account {
    #[serde(flatten)]
    endpoint: Endpoint,
    token: Secret,
}

impl Target {
    fn client(&self) -> Result<Client> {
        let account: Account = serde_json::from_slice(&std::fs::read(&self.account)?)?;
        Ok(Client::new(&account.endpoint, &account.token)?.with_patience(Duration::from_secs(60)))
    }
}

pub async fn status(target: &Target) -> Result<()> {
    let (client, mut times) = (target.client()?, Vec::new());
    let ask = async || client.model_call(target.model, &ShowStatus::default()).await;
    ask().await?;
    let asking = async {
        loop {
            let began = Instant::now();
            ask().await?;
            times.push(began.elapsed().as_secs_f64());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        failure = asking => return failure,
        () = crate::end_of_input() => {}
    }
    println!("{}", serde_json::json!(times));
    Ok(())
}

/// Prints how often a second all the clients together get through `write`, each on a connection
/// of its own and each waiting for its answer. `write` is given a number that is never repeated.
async fn print_rate<C>(
    connect: impl Fn() -> Result<C>,
    write: impl AsyncFn(&C, usize) -> Result<()>,
) -> Result<()> {
    let clients = (0..CLIENTS).map(|_| connect()).collect::<Result<Vec<_>>>()?;
    try_join_all(clients.iter().enumerate().map(|(own, client)| write(client, own))).await?;
    let (began, write) = (Instant::now(), &write);
    let each = clients.iter().enumerate().map(|(own, client)| async move {
        let mut count = 0;
        while began.elapsed() < SPELL {
            count += 1;
            write(client, count * CLIENTS + own).await?;
        }
        anyhow::Ok(count)
    });
    let count: usize = try_join_all(each).await?.into_iter().sum();
    println!("{}", count as f64 / began.elapsed().as_secs_f64());
    Ok(())
}

pub async fn writes(target: &Target, application: &str) -> Result<()> {
    let application: AppName = application.parse()?;
    let write = async |client: &Client, number: usize| {
        let set = [("word".into(), number.to_string())].into();
        let call = Configure { application: application.clone(), set, reset: Vec::new() };
        Ok(client.model_call(target.model, &call).await.map(drop)?)
    };
    print_rate(|| target.client(), write).await
}

pub async fn etcd(url: String) -> Result<()> {
    let access =
        EtcdAccess { endpoints: vec![url], ca_certificate: None, identity: None, login: None };
    let put = async |client: &etcd::Client, number: usize| {
        let put = wire::Put { key: format!("key-{number}"), value: vec![b'x'; 256], lease: 0 };
        Ok(client.call(wire::PUT, put, SPELL).await?)
    };
    print_rate(|| Ok(etcd::Client::new(&access)?), put).await
}

/// In two phases, as the controller's commits are.
pub fn redb(file: &Path) -> Result<()> {
    let (database, began, mut count) = (redb::Database::create(file)?, Instant::now(), 0u32);
    while began.elapsed() < SPELL {
        let mut transaction = database.begin_write()?;
        transaction.set_two_phase_commit(true);
        let table = redb::TableDefinition::<u32, &[u8]>::new("rows");
        transaction.open_table(table)?.insert(count, &[b'x'; 256][..])?;
        transaction.commit()?;
        count += 1;
    }
    println!("{}", f64::from(count) / began.elapsed().as_secs_f64());
    Ok(())
}
