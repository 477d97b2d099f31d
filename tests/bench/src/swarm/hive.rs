//! A process that holds a share of the agents. It takes orders as lines of JSON.

use std::{net::Ipv4Addr, process::Stdio, sync::Arc};

use anyhow::{Context, Result};
use coven_model::boot::Enrolment;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{ChildStdin, ChildStdout, Command},
};

use crate::agent::Agent;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Boot { enrolment: Enrolment, address: Ipv4Addr, hostname: String },
    Tally,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Agents that have a view on their present connection.
    pub connected: u64,
    /// Those of them that have no hook to run.
    pub idle: u64,
    /// How many connections have had a view, lost ones included.
    pub connections: u64,
    pub hooks: u64,
    pub config_hooks: u64,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.connected += other.connected;
        self.idle += other.idle;
        self.connections += other.connections;
        self.hooks += other.hooks;
        self.config_hooks += other.config_hooks;
    }
}

/// The process ends when this is dropped.
pub struct Hive {
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Hive {
    pub fn start() -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let child = command.arg("hive").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (orders, answers) = child.stdin.zip(child.stdout).context("a hive has no pipes")?;
        Ok(Self { orders, answers: BufReader::new(answers).lines() })
    }

    pub async fn send(&mut self, order: &Order) -> Result<()> {
        Ok(self.orders.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await?)
    }

    pub async fn tally(&mut self) -> Result<Tally> {
        self.send(&Order::Tally).await?;
        Ok(serde_json::from_str(&self.answers.next_line().await?.context("a hive has ended")?)?)
    }
}

/// Orders are read on a thread of their own, so that a tally waits for no agent.
pub async fn run() -> Result<()> {
    let (runtime, tally) =
        (tokio::runtime::Handle::current(), Arc::new(Mutex::new(Tally::default())));
    let obey = move || {
        for line in std::io::stdin().lines() {
            match serde_json::from_str(&line?)? {
                Order::Tally => println!("{}", serde_json::to_string(&*tally.lock())?),
                Order::Boot { enrolment, address, hostname } => {
                    runtime.spawn(
                        Agent::new(&enrolment, address.into(), hostname, tally.clone())?.run(),
                    );
                }
            }
        }
        Ok(())
    };
    tokio::task::spawn_blocking(obey).await?
}
