use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{
    ApplicationDetails, Configure, ConfigureModel, ShowApplication, ShowSettings,
};
use coven_model::{
    AppName, Refusal,
    config::{OptionType, Value},
    model_config::{Setting, Source},
    text, trust,
};
use serde::Serialize;

use crate::{
    arguments::{Options, OptionsRequest, refuse_output},
    error::Result,
    session::ModelFlag,
    ui::{self, Document, Format, Listing, Table},
};

/// Show or change an application's options
#[derive(Args)]
#[command(after_help = "Examples:
  coven config web
  coven config web title
  coven config web title=Hello certificate=@site.pem
  coven config web --file options.yaml --reset port")]
pub struct Config {
    /// The application
    application: AppName,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    model: ModelFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ApplicationConfig<'a> {
    application: &'a AppName,
    application_config: BTreeMap<&'a str, TrustOption>,
    charm: &'a AppName,
    settings: BTreeMap<&'a str, CharmOption<'a>>,
}

#[derive(Serialize)]
struct CharmOption<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<&'a Value>,
    description: &'a str,
    source: &'static str,
    #[serde(rename = "type")]
    kind: OptionType,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a Value>,
}

#[derive(Serialize)]
struct TrustOption {
    default: bool,
    description: &'static str,
    source: &'static str,
    r#type: &'static str,
    value: bool,
}

impl TrustOption {
    fn new(value: bool) -> Self {
        let description = "Whether the charm may read the credential of the model's cloud";
        let source = if value { "user" } else { "default" };
        Self { default: false, description, source, r#type: "bool", value }
    }
}

fn charm_options(details: &ApplicationDetails) -> BTreeMap<&str, CharmOption<'_>> {
    let options = details.options.iter().map(|(key, spec)| {
        let default = spec.default.as_ref();
        let value = details.config.get(key).or(default);
        let source = match value {
            None => "unset",
            _ if value == default => "default",
            _ => "user",
        };
        let description = &spec.description;
        (key.as_str(), CharmOption { default, description, source, kind: spec.kind, value })
    });
    options.collect()
}

impl Config {
    pub async fn run(self) -> Result {
        let application = self.application;
        let request = self.options.read(Some(application.as_str()))?;
        let model = self.model.open().await?;
        if let OptionsRequest::Change { set, reset } = request {
            refuse_output(self.output.output.is_some())?;
            return model.call(&Configure { application, set, reset }).await;
        }
        let details = model.call(&ShowApplication { application: application.clone() }).await?;
        let settings = charm_options(&details);
        let trusted = TrustOption::new(details.trust);
        let OptionsRequest::Show(key) = request else {
            return self.output.show(&ApplicationConfig {
                application: &application,
                application_config: [(trust::OPTION, trusted)].into(),
                charm: &details.charm.name,
                settings,
            });
        };
        let of_trust = Value::Boolean(details.trust);
        let of_trust = (key == trust::OPTION).then_some(Some(&of_trust));
        let value = settings.get(key.as_str()).map(|option| option.value).or(of_trust);
        let value = value.ok_or_else(|| {
            Refusal::invalid(format!("application \"{application}\" has no option {key:?}"))
                .hint(match std::path::Path::new(&key).is_file() {
                    true => format!("to set the options in that file, use --file {key}"),
                    false => format!("`coven config {application}` lists its options"),
                })
                .suggest(&key, settings.keys())
        })?;
        match self.output.format {
            Format::Json => self.output.show(&value),
            _ => self.output.write(&bare(value)),
        }
    }
}

/// A value for a script to read. Only a terminal gets it altered.
fn bare(value: Option<&Value>) -> String {
    let text = value.map(|value| format!("{value}\n")).unwrap_or_default();
    if ui::stdout_is_terminal() { text::printable(&text).into() } else { text }
}

/// Show or change a model's options
#[derive(Args)]
#[command(after_help = "Examples:
  coven model-config
  coven model-config update-status-hook-interval=30s
  coven model-config --reset default-base")]
pub struct ModelConfig {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

/// Juju gives these keys capitals in JSON, and none in YAML.
#[derive(Serialize)]
#[serde(untagged)]
enum ModelOption<'a> {
    #[serde(rename_all = "PascalCase")]
    Json {
        value: &'a Value,
        source: Source,
    },
    Yaml {
        value: &'a Value,
        source: Source,
        description: &'a str,
    },
}

impl ModelConfig {
    pub async fn run(self) -> Result {
        let request = self.options.read(None)?;
        let model = self.model.open().await?;
        if let OptionsRequest::Change { set, reset } = request {
            refuse_output(self.output.output.is_some())?;
            return model.call(&ConfigureModel { set, reset }).await;
        }
        let mut config = model.call(&ShowSettings {}).await?.config;
        let about = &model.summary;
        for (key, value) in [
            ("name", about.name.to_string()),
            ("type", about.cloud_type.to_string()),
            ("uuid", about.uuid.to_string()),
        ] {
            let (value, description) = (Value::String(value), "It cannot be changed".into());
            config.insert(key.into(), Setting { value, source: Source::Model, description });
        }
        if let OptionsRequest::Show(key) = request {
            let setting = config.get(&key).ok_or_else(|| {
                Refusal::invalid(format!("unknown model option {key:?}"))
                    .hint("`coven model-config` lists the options")
                    .suggest(&key, config.keys())
            })?;
            if self.output.format == Format::Tabular {
                return self.output.write(&bare(Some(&setting.value)));
            }
            config.retain(|name, _| *name == key);
        }
        let options = config.iter().map(|(key, Setting { value, source, description })| {
            let option = match self.output.format {
                Format::Json => ModelOption::Json { value, source: *source },
                _ => ModelOption::Yaml { value, source: *source, description },
            };
            (key, option)
        });
        self.output.show(&options.collect::<BTreeMap<_, _>>(), || model_table(&config))
    }
}

fn model_table(config: &BTreeMap<String, Setting>) -> String {
    let mut table = Table::new(&["Attribute", "From", "Value"]);
    for (key, setting) in config {
        let from = match setting.source {
            Source::Default => "default",
            Source::Controller => "controller",
            Source::Model => "model",
        };
        let value = setting.value.to_string();
        let value = if value.is_empty() { "\"\"".into() } else { text::shorten(&value, 100) };
        table.row([key.into(), from.into(), value.into()]);
    }
    table.to_string()
}
