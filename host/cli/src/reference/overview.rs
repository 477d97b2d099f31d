//! `coven help`: the commands by subject, where clap would give one long list.

use console::style;

use super::{about, groups, root, shown};

pub fn overview() -> String {
    let root = root();
    let width = shown(&root).map(|command| command.get_name().len()).max().unwrap_or_default();
    let mut text = format!("{}\n\nUsage: coven [--quiet] COMMAND [ARGUMENTS]\n", about(&root));
    for (title, commands) in groups(&root) {
        text += &format!("\n{}\n", style(format!("{title}:")).bold());
        for command in commands {
            let about = about(command);
            let first_sentence = about.split(". ").next().unwrap_or_default();
            text += &format!("  {:width$}  {first_sentence}\n", command.get_name());
        }
    }
    let example = root.get_after_help().map(ToString::to_string).unwrap_or_default();
    format!("{text}\n{example}\n\n`coven help COMMAND` gives a command's flags and examples.\n")
}
