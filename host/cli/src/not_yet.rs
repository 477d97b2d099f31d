//! Explains a command line that does not parse. What Juju has and coven lacks is refused by name.

use clap::{
    CommandFactory,
    error::{ContextKind, ContextValue, ErrorKind},
};
use coven_model::{Refusal, RefusalKind};

use crate::{error::Error, reference::overview, ui};

const SEE_HELP: &str = "`coven help` lists the commands";

/// The commands and aliases of Juju 3.6 that coven lacks, with a hint for each group.
///
/// These lists are read only when parsing fails, so whatever coven does have wins over them.
const COMMANDS: &[(&str, &str)] = &[
    ("add-k8s remove-k8s update-k8s", "it is for Kubernetes, and coven runs only machine charms"),
    (
        "scale-application",
        "it is for Kubernetes; on machines, use `coven add-unit` or `coven remove-unit`",
    ),
    (
        "add-space bind move-to-space reload-spaces remove-space rename-space show-space",
        "there is only the default space, which `coven spaces` shows",
    ),
    ("subnets list-subnets", "`coven spaces` lists the subnets that machines are on"),
    (
        "firewall-rules list-firewall-rules set-firewall-rule",
        "`coven expose` opens ports, and the model option saas-ingress-allow limits offers",
    ),
    (
        "create-storage-pool remove-storage-pool update-storage-pool",
        "the pools are fixed, and `coven storage-pools` lists them",
    ),
    ("attach-storage import-filesystem", "`coven add-storage` gives a unit new storage"),
    ("application-storage", "`coven refresh APP --storage` sets the storage of new units"),
    (
        "add-secret-backend list-secret-backends model-secret-backend remove-secret-backend \
         secret-backends show-secret-backend update-secret-backend",
        "the controller keeps all secrets itself, encrypted",
    ),
    (
        "debug-code debug-hook debug-hooks",
        "`coven debug-log` shows what hooks print, and `coven exec --unit` has the hook tools",
    ),
    (
        "disable-command disabled-commands enable-command enable-destroy-controller \
         list-disabled-commands",
        "no command is ever disabled; `coven grant` and `coven revoke` say who may change what",
    ),
    ("dashboard", "`coven status --watch` follows a model"),
    ("download-backup", "`coven create-backup` writes the backup to this computer"),
    ("import-ssh-key", "fetch the public key, and give it to `coven add-ssh-key`"),
    ("sync-agent-binary", "`coven add-agent` and `coven upgrade-model` upload agents"),
    ("update-public-clouds", "public clouds come with their plugins, which `coven plugins` lists"),
    (
        "agree agreements collect-metrics documentation get-annotations help-action-commands \
         help-hook-commands help-tool list-agreements list-payloads metrics payloads \
         set-annotations set-meter-status",
        SEE_HELP,
    ),
];

const GLOBAL_FLAGS: &str = "--debug --logging-config --show-log --verbose --no-browser-login -B";

const FLAGS: &[(&str, &str)] = &[
    ("add-cloud", "--target-controller"),
    ("add-machine", "--disks --public-key"),
    ("add-unit", "--attach-storage"),
    (
        "bootstrap",
        "--agent-version --auto-upgrade \
         --bootstrap-image --bootstrap-series --build-agent --clouds --controller-charm-channel \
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

/// What Juju 2 called some commands, and what people take them to be called.
const RENAMED: &[(&str, &str)] = &[
    ("attach", "attach-resource"),
    ("cancel-action", "cancel-task"),
    ("get-constraints", "constraints"),
    ("get-model-constraints", "model-constraints"),
    ("remove-controller", "destroy-controller"),
    ("remove-model", "destroy-model"),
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
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
            if typed_words().all(|word| word == "help") =>
        {
            return ui::print_raw(&overview()).err().unwrap_or(Error::Exit(0));
        }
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
                let refusal = Refusal::unsupported(format!("coven does not support {flag}"));
                let hint = match flag {
                    "--keep-instance" => "without it, the machine's instance is destroyed",
                    _ => "run the command without it",
                };
                return refusal.hint(hint).into();
            }
        }
        ErrorKind::InvalidValue
            if command == "status"
                && lists("line oneline short summary", context(ContextKind::InvalidValue)) =>
        {
            let format = context(ContextKind::InvalidValue);
            let refusal =
                Refusal::unsupported(format!("coven does not have the format {format:?}"));
            return refusal.hint("use tabular, yaml or json").into();
        }
        _ => {}
    }
    usage(&error, &command)
}

fn unknown_command(name: &str) -> Error {
    if let Some(&(_, hint)) = COMMANDS.iter().find(|(names, _)| lists(names, name)) {
        return Refusal::unsupported(format!("coven does not have {name:?}")).hint(hint).into();
    }
    if let Some((_, new)) = RENAMED.iter().find(|(old, _)| *old == name) {
        let hint = format!("as in Juju 3, it is `coven {new}`");
        return Error::usage(format!("unknown command {name:?}"), hint);
    }
    let cli = crate::Cli::command();
    let shown = cli.get_subcommands().filter(|command| !command.is_hide_set());
    let refusal = Refusal::invalid(format!("unknown command {name:?}")).hint(SEE_HELP);
    Error::Usage(refusal.suggest(name, shown.map(clap::Command::get_name)))
}

/// The command line without its flags.
fn typed_words() -> impl Iterator<Item = std::ffi::OsString> {
    std::env::args_os().skip(1).filter(|word| !word.as_encoded_bytes().starts_with(b"-"))
}

/// The full name of the command that was typed, or nothing.
fn typed_command() -> String {
    let cli = crate::Cli::command();
    let found = typed_words().next().and_then(|typed| cli.find_subcommand(typed));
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
        "" => SEE_HELP.to_owned(),
        _ => format!("see `coven help {command}`"),
    };
    let hint = cause.and_then(|cause| cause.hint.clone()).or_else(similar).unwrap_or_else(help);
    Error::usage(cause.map_or(message.trim_end(), |cause| &cause.message), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_coven_lacks_is_refused_with_a_hint_at_what_it_has() {
        let cli = crate::Cli::command();
        for &(names, hint) in COMMANDS {
            for name in names.split_whitespace() {
                assert!(cli.find_subcommand(name).is_none(), "coven has {name}");
                let Error::Refused(refusal) = unknown_command(name) else { panic!("{name}") };
                assert_eq!(refusal.hint.as_deref(), Some(hint), "{name}");
            }
            for rest in hint.split("`coven ").skip(1) {
                let name = rest.split([' ', '`']).next().unwrap();
                assert!(name == "help" || cli.find_subcommand(name).is_some(), "{hint}");
            }
        }
    }
}
