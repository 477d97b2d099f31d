//! Explains a command line that does not parse. What Juju has and coven lacks is refused by name.

use clap::{
    CommandFactory,
    error::{ContextKind, ContextValue, ErrorKind},
};
use coven_model::{Refusal, RefusalKind};

use crate::error::Error;

/// These lists are read only when parsing fails, so whatever coven does have wins over them.
const COMMANDS: &str = "\
    add-k8s add-secret-backend add-space attach-storage bind \
    create-storage-pool dashboard debug-code debug-hooks disable-command \
    download-backup enable-command import-ssh-key scale-application \
    subnets";

const GLOBAL_FLAGS: &str = "--debug --logging-config --show-log --verbose --no-browser-login -B";

const FLAGS: &[(&str, &str)] = &[
    ("add-cloud", "--target-controller"),
    ("add-machine", "--disks --public-key"),
    ("add-unit", "--attach-storage"),
    (
        "bootstrap",
        "--agent-version --auto-upgrade \
         --bootstrap-image --build-agent --clouds --controller-charm-channel \
         --controller-charm-path --keep-broken --metadata-source --regions \
         --storage-pool",
    ),
    ("config", "--color --no-color"),
    ("debug-log", "--include-labels --exclude-labels --location --retry --retry-delay"),
    ("deploy", "--attach-storage --device"),
    ("controllers", "--refresh"),
    ("exec", "--color --operator"),
    ("detach-storage", "--force"),
    ("find", "--columns"),
    ("info", "--revision --track --unicode"),
    ("model-config", "--color --no-color --ignore-read-only-fields"),
    ("models", "--exact-time"),
    ("remove-machine", "--keep-instance"),
    ("remove-unit", "--num-units"),
    ("run", "--color"),
    ("show-controller", "--show-password"),
    ("scp", "--container --proxy"),
    ("spaces", "--short"),
    ("status", "--retry-count --retry-delay"),
    ("storage-pools", "--name --provider"),
];

/// What Juju 2 called some commands.
const RENAMED: &[(&str, &str)] = &[
    ("attach", "attach-resource"),
    ("cancel-action", "cancel-task"),
    ("run-action", "run"),
    ("show-action-output", "show-task"),
    ("show-action-status", "operations"),
    ("upgrade-series", "upgrade-machine"),
];

/// In Juju 2, `run` took these and did what `exec` does.
const EXEC_FLAGS: &str = "--all --application --app -a --machine --unit -u";

fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

pub fn explain(error: clap::Error) -> Error {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => text.as_str(),
        _ => "",
    };
    let command = typed_command();
    match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            // Help that cannot be printed has no reader to tell.
            let _ = error.print();
            return Error::Exit(if error.use_stderr() { 2 } else { 0 });
        }
        ErrorKind::InvalidSubcommand => {
            let name = context(ContextKind::InvalidSubcommand);
            if command.is_empty() {
                return unknown_command(name);
            }
        }
        ErrorKind::UnknownArgument => {
            let flag = context(ContextKind::InvalidArg);
            if command == "run" && lists(EXEC_FLAGS, flag) {
                let message = format!("`coven run` runs an action, and takes no {flag}");
                return Error::usage(message, "for a shell command, use `coven exec`");
            }
            let known = |(name, flags): &(&str, &str)| *name == command && lists(flags, flag);
            if lists(GLOBAL_FLAGS, flag) || FLAGS.iter().any(known) {
                let refusal = Refusal::unsupported(format!("coven does not support {flag} yet"));
                let hint = match flag {
                    "--dry-run" | "--keep-instance" => "without it, the command acts for real",
                    _ => "run the command without it",
                };
                return refusal.hint(hint).into();
            }
        }
        _ => {}
    }
    usage(&error, &command)
}

fn unknown_command(name: &str) -> Error {
    let hint = "`coven help` lists the commands";
    if lists(COMMANDS, name.trim_start_matches("list-")) {
        return Refusal::unsupported(format!("coven does not have {name:?} yet")).hint(hint).into();
    }
    if let Some((_, new)) = RENAMED.iter().find(|(old, _)| *old == name) {
        let hint = format!("as in Juju 3, it is `coven {new}`");
        return Error::usage(format!("unknown command {name:?}"), hint);
    }
    let cli = crate::Cli::command();
    let shown = cli.get_subcommands().filter(|command| !command.is_hide_set());
    let refusal = Refusal::invalid(format!("unknown command {name:?}")).hint(hint);
    Error::Usage(refusal.suggest(name, shown.map(clap::Command::get_name)))
}

/// The full name of the command that was typed, or nothing.
fn typed_command() -> String {
    let cli = crate::Cli::command();
    let typed = std::env::args_os().skip(1).find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let found = typed.and_then(|typed| cli.find_subcommand(typed));
    found.map(|command| command.get_name().to_owned()).unwrap_or_default()
}

/// Recasts clap's paragraphs (the error, tips, usage) as a message and a hint.
fn usage(error: &clap::Error, command: &str) -> Error {
    let text = error.render().to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<Refusal>());
    if let Some(cause) = cause.filter(|cause| cause.kind == RefusalKind::Unsupported) {
        return cause.clone().into();
    }
    let similar = || {
        let mut tips = text.lines().filter_map(|line| line.trim().strip_prefix("tip: "));
        tips.find(|tip| tip.contains("similar")).map(str::to_owned)
    };
    let help = || match command {
        "" => "`coven help` lists the commands".to_owned(),
        _ => format!("see `coven help {command}`"),
    };
    let hint = cause.and_then(|cause| cause.hint.clone()).or_else(similar).unwrap_or_else(help);
    Error::usage(cause.map_or(message.trim_end(), |cause| &cause.message), hint)
}
