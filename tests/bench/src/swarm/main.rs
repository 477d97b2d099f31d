//! A crowd of machines and clients for one controller. `tests/bench/scale.py` drives it.

mod agent;
mod cloud;
mod hive;
mod load;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Serve a cloud whose machines are only records, and print its URL. It ends with its input
    Cloud {
        /// How many processes share its agents
        hives: usize,
    },
    /// Run the agents that standard input names
    Hive,
    /// Ask for a model's status again and again until standard input ends, and print each time taken
    Status(load::Target),
    /// Print how many changes a second 64 clients get committed
    Writes {
        #[command(flatten)]
        target: load::Target,
        application: String,
    },
    /// Print how many puts a second 64 clients get from etcd
    Etcd { url: String },
    /// Print how many commits a second redb makes, with one write in each
    Redb { file: PathBuf },
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match Command::parse() {
            Command::Cloud { hives } => cloud::serve(hives).await,
            Command::Hive => hive::run().await,
            Command::Status(target) => load::status(&target).await,
            Command::Writes { target, application } => load::writes(&target, &application).await,
            Command::Etcd { url } => load::etcd(url).await,
            Command::Redb { file } => load::redb(&file),
        }
    });
    runtime.shutdown_background();
    outcome
}

async fn end_of_input() {
    let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await;
}
