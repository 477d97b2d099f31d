//! `docs/commands.md`.

use clap::Command;

use super::{family, full_name, groups};

const OPENING: &str = "\
# Commands

<!-- Generated from the commands' help. docs/contributing.md says how to refresh it. -->

Each section is what `coven help COMMAND` prints. Every command also takes `--quiet`, which drops its
progress. [Getting started](getting-started.md#the-command-line) has the rules that they share.

| Subject | Commands |
|---|---|
";

pub fn page(root: &Command) -> String {
    let (mut index, mut sections) = (OPENING.to_owned(), String::new());
    for (title, commands) in groups(root) {
        let link = |command: &&Command| format!("[{0}](#coven-{0})", command.get_name());
        index += &format!("| {title} | {} |\n", coven_model::text::list(commands.iter().map(link)));
        sections += &format!("\n## {title}\n");
        sections.extend(commands.into_iter().flat_map(family).map(section));
    }
    index + &sections
}

fn section(command: &Command) -> String {
    let is_common = |id: &clap::Id| id == "quiet" || id == "help";
    let own = command.clone().term_width(100);
    let mut own = own.mut_args(|it| if is_common(it.get_id()) { it.hide(true) } else { it });
    let help = own.render_help().to_string();
    let help: Vec<_> = help.trim_end().lines().map(str::trim_end).collect();
    let aliases =
        match coven_model::text::list(command.get_all_aliases().map(|it| format!("`{it}`"))) {
            none if none.is_empty() => none,
            aliases => format!("Also {aliases}.\n\n"),
        };
    format!("\n### {}\n\n{aliases}```text\n{}\n```\n", full_name(command), help.join("\n"))
}
