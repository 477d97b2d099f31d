//! Asks before something is destroyed.

use std::io::{self, BufRead, Read, Write};

use clap::Args;
use coven_model::{Refusal, text::printable};

use crate::error::{Result, cannot};

/// The flag of a command that asks first.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Confirm {
    /// Do not ask for confirmation
    #[arg(long, short = 'y', alias = "yes")]
    no_prompt: bool,
}

impl Confirm {
    /// Has the user type the name of what `warning` is about.
    pub fn by_name(&self, warning: &str, noun: &str, name: &str) -> Result {
        self.ask(warning, &format!("To go on, enter the name of the {noun}: "), |typed| {
            typed == name
        })
    }

    /// Asks only at a terminal: Juju's scripts remove things without `--no-prompt`.
    pub fn at_terminal(&self, warning: &str) -> Result {
        if !io::IsTerminal::is_terminal(&io::stdin()) {
            return Ok(());
        }
        self.ask(warning, "Go on? [y/N] ", |typed| ["y", "yes"].contains(&&*typed.to_lowercase()))
    }

    fn ask(&self, warning: &str, question: &str, agrees: impl Fn(&str) -> bool) -> Result {
        if self.no_prompt {
            return Ok(());
        }
        super::warn(warning);
        if agrees(&line(question)?.unwrap_or_default()) {
            return Ok(());
        }
        Err(Refusal::invalid("not confirmed, so nothing was changed")
            .hint("in a script, give --no-prompt")
            .into())
    }
}

/// Reads one trimmed line of stdin, be it a terminal or a pipe. `None` is the end of the input.
pub fn line(question: &str) -> Result<Option<String>> {
    let _ = write!(io::stderr(), "{}", printable(question));
    let (stdin, mut typed) = (io::stdin(), String::new());
    let read = stdin.lock().take(1 << 16).read_line(&mut typed);
    let read = read.map_err(cannot("read", "standard input"))?;
    if read == 0 || !io::IsTerminal::is_terminal(&stdin) {
        super::to_stderr("");
    }
    Ok((read > 0).then(|| typed.trim().to_owned()))
}
