use std::time::Duration;

use clap::Args;
use coven_api::calls::{RunAction, UnitRef};
use coven_formats::yaml;
use coven_model::{
    Refusal,
    tasks::{Values, set_nested},
};
use serde_json::Value;

use crate::{
    arguments::file_or_stdin,
    error::{Error, Result},
    session::ModelFlag,
    tasks::{Following, Manner, report::plain_actions},
};

/// Run an action on some units, and print its results
///
/// It waits for a minute unless told otherwise. It exits with status 1 if an action's process
/// does, or if the wait runs out. As Juju's does, it exits with 0 after `action-fail`, and when
/// a unit, the action or its parameters are refused.
#[derive(Args)]
#[command(
    override_usage = "coven run [OPTIONS] <UNIT>... <ACTION> [KEY[.KEY...]=VALUE]...",
    after_help = "Examples:\n  coven run db/leader backup\n  \
                  coven run db/0 db/1 backup target.path=/srv --wait 10m"
)]
pub struct Run {
    /// Units such as db/0 or db/leader, the action, and its parameters, whose values are YAML
    #[arg(required = true, value_name = "WORDS")]
    words: Vec<String>,
    /// Read parameters from this YAML file, or from stdin for -. Arguments override them
    #[arg(long, value_name = "FILE")]
    params: Option<String>,
    /// Take the values of the arguments as strings
    #[arg(long)]
    string_args: bool,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    model: ModelFlag,
}

impl Run {
    pub async fn run(self) -> Result {
        let request = self.request()?;
        let model = self.model.open().await?;
        let queued = model.call(&request).await?;
        let manner =
            Manner { default_wait: Duration::from_secs(60), chatty: true, plain: plain_actions };
        self.following.conclude(&model, queued, manner).await
    }

    fn request(&self) -> Result<RunAction> {
        const FORM: &str = "write it like `coven run db/0 backup key=value`";
        let count = self.words.iter().take_while(|w| w.contains('/') && !w.contains('=')).count();
        let (units, rest) = self.words.split_at(count);
        if units.is_empty() {
            return Err(Error::usage("no unit specified", FORM));
        }
        let named = rest.split_first().filter(|(action, _)| !action.contains('='));
        let (action, pairs) = named.ok_or_else(|| Error::usage("no action specified", FORM))?;
        let units = units.iter().map(|unit| unit.parse::<UnitRef>());
        let units = units.collect::<Result<_, _>>().map_err(Error::Usage)?;
        let action = action.parse().map_err(Error::Usage)?;
        let mut parameters = Values::new();
        if let Some(path) = &self.params {
            let (name, bytes) = file_or_stdin(path)?;
            for (key, node) in yaml::Document::parse(name, &bytes)?.root().map()? {
                parameters.insert(key.into(), node.deserialize()?);
            }
        }
        for (place, pair) in (1..).zip(pairs) {
            // The word is not repeated, since it may be half of a password.
            let (key, text) = pair.split_once('=').ok_or_else(|| {
                let message = format!("parameter {place} is not written as KEY=VALUE");
                Error::usage(message, "quote a value that has spaces")
            })?;
            let value = if self.string_args { text.into() } else { typed(key, text)? };
            set_nested(&mut parameters, key, value).map_err(Error::Usage)?;
        }
        Ok(RunAction { units, action, parameters })
    }
}

/// Reads a value as YAML, but keeps the whole of a bare string, in which `#` starts no comment.
fn typed(key: &str, text: &str) -> Result<Value, Refusal> {
    let value =
        yaml::from_bytes(&format!("parameter {key:?}"), text.as_bytes()).map_err(|refusal| {
            refusal.hint("the value is read as YAML; to keep it, use --string-args")
        })?;
    Ok(match value {
        Value::String(_) if !text.starts_with(['"', '\'']) => text.into(),
        Value::Null if !matches!(text, "null" | "~") => text.into(),
        value => value,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_yaml_that_loses_no_text() {
        for (text, expected) in [
            ("3", json!(3)),
            ("true", json!(true)),
            ("[a, 1]", json!(["a", 1])),
            ("'3'", json!("3")),
            ("null", json!(null)),
            ("", json!("")),
            ("#fff", json!("#fff")),
            ("build #7", json!("build #7")),
            ("two\nlines", json!("two\nlines")),
        ] {
            assert_eq!(typed("k", text).unwrap(), expected);
        }
        assert!(typed("k", "[a").is_err());
    }
}
