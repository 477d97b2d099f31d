//! Reads passwords: unseen at a terminal, and otherwise a line at a time from stdin.

use std::io::{self, BufRead, IsTerminal, Read};

use coven_model::{Refusal, Secret, access::check_password};

use crate::error::{Result, cannot};

/// Spaces are part of a password. `None` is the end of the input.
fn read(question: &str) -> Result<Option<Secret>> {
    if io::stdin().is_terminal() {
        let prompt = dialoguer::Password::new().with_prompt(question).report(false);
        let typed = prompt.interact().map_err(|e| cannot("read", "the terminal")(e.into()))?;
        return Ok(Some(Secret::new(typed)));
    }
    let mut line = String::new();
    let read = io::stdin().lock().take(1 << 16).read_line(&mut line);
    let read = read.map_err(cannot("read", "standard input"))?;
    let typed = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    Ok((read > 0).then(|| Secret::new(typed)))
}

pub fn ask(question: &str) -> Result<Secret> {
    let missing = || Refusal::invalid("no password was given").hint("give it on standard input");
    Ok(read(question)?.ok_or_else(missing)?)
}

/// A script may leave the second line out.
pub fn choose() -> Result<Secret> {
    let password = ask("Enter a new password")?;
    check_password(&password)?;
    match read("Confirm the password")? {
        Some(again) if again != password => Err(Refusal::invalid("the passwords differ").into()),
        _ => Ok(password),
    }
}

/// What `--no-prompt` means for a password.
pub fn refuse_terminal(no_prompt: bool) -> Result<(), Refusal> {
    match no_prompt && io::stdin().is_terminal() {
        true => Err(Refusal::invalid("with --no-prompt, the password must be piped to stdin")),
        false => Ok(()),
    }
}
