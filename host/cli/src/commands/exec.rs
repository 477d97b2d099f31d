use std::time::Duration;

use clap::{ArgAction, ArgGroup, Args};
use coven_api::calls::{self, UnitRef};
use coven_model::{AppName, MachineId, tasks::Locks};

use crate::{
    error::Result,
    session::ModelFlag,
    tasks::{Following, Manner, report::plain_commands},
};

/// Run a shell command on units or machines
///
/// On a unit, it runs in the charm's directory and has the hook tools. It waits for five minutes
/// unless told otherwise, and exits with status 1 if any command exits with other than 0.
#[derive(Args)]
#[command(
    group = ArgGroup::new("targets").required(true).multiple(true),
    after_help = "Examples:\n  coven exec --unit db/leader 'config-get | grep port'\n  \
                  coven exec --all -- df -h /"
)]
pub struct Exec {
    /// A line of shell, or the words of one
    #[arg(required = true)]
    command: Vec<String>,
    /// Run it on these units, such as db/0 or db/leader
    #[arg(short, long, value_name = "UNIT,...", value_delimiter = ',', group = "targets")]
    unit: Vec<UnitRef>,
    /// Run it on every unit of these applications
    #[arg(
        short,
        long,
        alias = "app",
        value_name = "NAME,...",
        value_delimiter = ',',
        group = "targets"
    )]
    application: Vec<AppName>,
    /// Run it on these machines
    #[arg(long, value_name = "ID,...", value_delimiter = ',', group = "targets")]
    machine: Vec<MachineId>,
    /// Run it on every machine
    #[arg(long, group = "targets", conflicts_with_all = ["unit", "application", "machine"])]
    all: bool,
    /// With false, wait until no hook is running on the machine, and hold hooks back meanwhile
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_value = "true", default_missing_value = "true")]
    parallel: bool,
    /// On each machine, the tasks of one group run one at a time
    #[arg(long, value_name = "NAME")]
    execution_group: Option<String>,
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    model: ModelFlag,
}

impl Exec {
    pub async fn run(self) -> Result {
        let group = self.execution_group.filter(|group| !group.is_empty());
        let request = calls::Exec {
            command: shell_line(&self.command),
            units: self.unit,
            applications: self.application,
            machines: self.machine,
            all_machines: self.all,
            locks: Locks { parallel: self.parallel, group },
        };
        let model = self.model.open().await?;
        let queued = model.call(&request).await?;
        let default_wait = Duration::from_secs(300);
        let manner = Manner { default_wait, chatty: false, plain: plain_commands };
        self.following.conclude(&model, queued, manner).await
    }
}

/// One word is the line itself. Of several, Juju quotes only those with a space, `"`, `$` or `\`,
/// and scripts count on a `|` or a `*` among them reaching the shell.
fn shell_line(words: &[String]) -> String {
    let needs_quotes = |c: char| c.is_whitespace() || matches!(c, '"' | '$' | '\\');
    let quoted = |word: &String| match word.is_empty() || word.contains(needs_quotes) {
        true => coven_model::text::shell_word(word),
        false => word.clone(),
    };
    match words {
        [line] => line.clone(),
        _ => words.iter().map(quoted).collect::<Vec<_>>().join(" "),
    }
}
