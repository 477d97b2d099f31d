//! Problems, and what is unsettled, as text that is safe to print.

use console::style;
use coven_model::{
    status::{Problem, Unsettled},
    text::printable,
};

/// How many unsettled things are named before the rest are counted.
const NAMED: usize = 10;

/// Others' text may hold line breaks, which must not pass for lines of ours.
fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

/// Each problem's cause, evidence and next step.
pub fn plain(problems: &[Problem]) -> String {
    let mut text = String::new();
    for problem in problems {
        text += &format!("{}: {}\n", problem.subject(), one_line(&problem.cause));
        for line in &problem.evidence {
            text += &format!("  {}\n", one_line(line));
        }
        text += &format!("  Next: {}\n", one_line(&problem.next));
    }
    text
}

/// The section that goes under the tables, if there is any problem.
pub fn section(problems: &[Problem]) -> Option<String> {
    let heading = style("Problems").red().bold();
    (!problems.is_empty()).then(|| format!("{heading}\n{}", plain(problems)))
}

/// The first few, an indented line each.
pub fn unsettled(all: &[Unsettled]) -> String {
    let lines = all.iter().take(NAMED).map(|item| one_line(&item.to_string()));
    let rest = (all.len() > NAMED).then(|| format!("and {} more", all.len() - NAMED));
    lines.chain(rest).map(|line| format!("  {line}\n")).collect()
}
