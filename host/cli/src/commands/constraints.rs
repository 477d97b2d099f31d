use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{self, ShowApplication, ShowSettings};
use coven_model::{AppName, constraints, text::printable};

use crate::{arguments, error::Result, session::ModelFlag, ui::Listing};

fn show(output: &Listing, constraints: &constraints::Constraints) -> Result {
    let values: BTreeMap<_, _> = constraints.iter().collect();
    output.show(&values, || match constraints.is_empty() {
        true => String::new(),
        false => format!("{}\n", printable(&constraints.to_string())),
    })
}

/// Show an application's constraints
#[derive(Args)]
#[command(after_help = "Example:\n  coven constraints db")]
pub struct Constraints {
    /// The application
    application: AppName,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

impl Constraints {
    pub async fn run(self) -> Result {
        let request = ShowApplication { application: self.application };
        show(&self.output, &self.model.open().await?.call(&request).await?.constraints)
    }
}

/// Replace what an application's new machines must offer
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven set-constraints db mem=8G cores=4\n  coven set-constraints db \"\""
)]
pub struct SetConstraints {
    /// The application
    application: AppName,
    /// Each wins over the model's. KEY= cancels the model's
    #[arg(value_name = "KEY=VALUE", required = true)]
    constraints: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl SetConstraints {
    pub async fn run(self) -> Result {
        let constraints = arguments::constraints(&self.constraints)?;
        let request = calls::SetConstraints { application: Some(self.application), constraints };
        self.model.open().await?.call(&request).await
    }
}

/// Show a model's constraints
#[derive(Args)]
#[command(after_help = "Example:\n  coven model-constraints --format json")]
pub struct ModelConstraints {
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

impl ModelConstraints {
    pub async fn run(self) -> Result {
        show(&self.output, &self.model.open().await?.call(&ShowSettings {}).await?.constraints)
    }
}

/// Replace what a model's new machines must offer
#[derive(Args)]
#[command(after_help = "Example:\n  coven set-model-constraints mem=2G root-disk=20G")]
pub struct SetModelConstraints {
    /// The constraints, or "" for none
    #[arg(value_name = "KEY=VALUE", required = true)]
    constraints: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl SetModelConstraints {
    pub async fn run(self) -> Result {
        let constraints = arguments::constraints(&self.constraints)?;
        let request = calls::SetConstraints { application: None, constraints };
        self.model.open().await?.call(&request).await
    }
}
