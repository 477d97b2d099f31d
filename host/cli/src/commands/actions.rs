use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::ListActions;
use coven_formats::yaml;
use coven_model::{ActionName, AppName, Refusal};
use serde_json::{Value, json};

use crate::{
    error::Result,
    session::ModelFlag,
    ui::{self, Format, Listing, Table},
};

/// List the actions of an application
#[derive(Args)]
#[command(
    alias = "list-actions",
    after_help = "Examples:\n  coven actions db\n  coven actions db --schema --format json"
)]
pub struct Actions {
    /// The application
    application: AppName,
    /// Print the JSON Schema of each action, in YAML unless JSON is asked for
    #[arg(long)]
    schema: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

impl Actions {
    pub async fn run(self) -> Result {
        let Self { application, schema, mut listing, model } = self;
        let actions =
            model.open().await?.call(&ListActions { application: application.clone() }).await?;
        if actions.is_empty() && listing.format == Format::Tabular {
            ui::note(format!("No actions defined for {application}."));
            return listing.write("");
        }
        if schema && listing.format == Format::Tabular {
            listing.format = Format::Yaml;
        }
        let shown: BTreeMap<_, _> = (actions.iter())
            .map(|(name, spec)| {
                (name, if schema { json!(spec.schema) } else { json!(spec.description) })
            })
            .collect();
        listing.show(&shown, || {
            let mut table = Table::new(&["Action", "Description"]);
            for (name, spec) in &actions {
                table.row([name.into(), spec.description.trim().into()]);
            }
            table.to_string()
        })
    }
}

/// Describe an action and its parameters
#[derive(Args)]
#[command(after_help = "Example:\n  coven show-action db backup")]
pub struct ShowAction {
    /// The application
    application: AppName,
    /// The action
    action: ActionName,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowAction {
    pub async fn run(self) -> Result {
        let Self { application, action, model } = self;
        let actions =
            model.open().await?.call(&ListActions { application: application.clone() }).await?;
        let spec = actions.get(&action).ok_or_else(|| {
            Refusal::not_found(format!("action \"{action}\""))
                .hint(format!("`coven actions {application}` lists its actions"))
                .suggest(action.as_str(), actions.keys())
        })?;
        ui::print(spec.description.trim())?;
        let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
        for (heading, key) in [("Arguments", "properties"), ("Required", "required")] {
            if let Some(value) = spec.schema.get(key).filter(|value| !is_empty(value)) {
                ui::print(format_args!("\n{heading}\n{}", yaml::to_string(value)?.trim_end()))?;
            }
        }
        Ok(())
    }
}
