//! What is generated from the commands' own help: the overview, completions and the manuals.

mod man;
mod markdown;
mod overview;

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;
use coven_model::Refusal;
pub use overview::overview;

use crate::{
    Cli,
    commands::GROUPS,
    error::{Result, cannot},
    ui,
};

/// With each command's full name and global flags filled in.
fn root() -> Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

fn shown(parent: &Command) -> impl Iterator<Item = &Command> {
    parent.get_subcommands().filter(|command| !command.is_hide_set())
}

/// A command, and then all that are below it.
fn family(command: &Command) -> Vec<&Command> {
    std::iter::once(command).chain(shown(command).flat_map(family)).collect()
}

fn groups(root: &Command) -> Vec<(&'static str, Vec<&Command>)> {
    let mut all = root.get_subcommands();
    let group = |&(title, size): &(&'static str, usize)| {
        (title, all.by_ref().take(size).filter(|command| !command.is_hide_set()).collect())
    };
    GROUPS.iter().map(group).collect()
}

/// Such as `coven plugin add`.
fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn completions(shell: Shell) -> String {
    // The generators would offer hidden commands too.
    let all = Cli::command();
    let mut root = Command::new("coven").version(env!("CARGO_PKG_VERSION"));
    root = root.args(all.get_arguments().cloned()).subcommands(shown(&all).cloned());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "coven", &mut script);
    String::from_utf8_lossy(&script).into()
}

/// Print a script with which a shell completes coven's commands and flags
#[derive(Args)]
#[command(after_help = "Examples:\n  source <(coven completion bash)\n  \
                        coven completion fish >~/.config/fish/completions/coven.fish")]
pub struct Completion {
    /// The shell
    shell: Shell,
}

impl Completion {
    pub async fn run(self) -> Result {
        ui::print_raw(&completions(self.shell))
    }
}

/// Write the command reference, the man pages and the API's document into a directory
#[derive(Args)]
#[command(hide = true)]
pub struct WriteReference {
    dir: PathBuf,
}

impl WriteReference {
    pub async fn run(self) -> Result {
        let root = root();
        write(&self.dir.join("commands.md"), markdown::page(&root).as_bytes())?;
        write(
            &self.dir.join("openapi.json"),
            format!("{:#}\n", coven_controller::openapi()).as_bytes(),
        )?;
        for command in family(&root) {
            let path = self.dir.join(format!("man1/{}.1", full_name(command).replace(' ', "-")));
            write(&path, &man::page(command).map_err(cannot("write", path.display()))?)?;
        }
        Ok(())
    }
}

fn write(path: &Path, content: &[u8]) -> Result<(), Refusal> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, content)).map_err(cannot("write", path.display()))
}
