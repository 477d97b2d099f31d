//! Shows how a change of plugins alters their permissions, and gets consent for more.

use std::{
    cmp::Ordering,
    io::{self, IsTerminal},
};

use clap::Args;
use coven_api::{
    Call,
    calls::{PluginChange, PluginOutcome, Terms},
};
use coven_model::{Refusal, text::printable};

use crate::{error::Result, session::Controller, ui};

/// The flags of a command that changes which plugins run.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Consent {
    /// Consent to the permissions that the plugin gains
    #[arg(long)]
    accept_permissions: bool,
    /// Go on past lost options, or a cloud that fails its check with the version in use as well
    #[arg(long)]
    force: bool,
}

impl Consent {
    /// Makes the call, again with consent if that is needed, and says whether a plugin changed.
    pub async fn call<C: Call<Reply = PluginOutcome>>(
        &self,
        controller: &Controller,
        request: impl Fn(Terms) -> C,
    ) -> Result<bool> {
        let mut terms = Terms { force: self.force, ..Terms::default() };
        loop {
            match controller.call(&request(terms.clone())).await? {
                PluginOutcome::NeedsConsent(changes) => {
                    obtain(&changes, self.accept_permissions)?;
                    let given = changes.into_iter().map(|it| (it.new.digest, it.permissions.added));
                    terms.consent = given.collect();
                }
                PluginOutcome::Done { changes, warnings } => {
                    warnings.iter().for_each(ui::warn);
                    for change in &changes {
                        if terms.consent.is_empty() {
                            difference(change).iter().for_each(ui::note);
                        }
                        ui::note(headline(change));
                    }
                    return Ok(!changes.is_empty());
                }
            }
        }
    }
}

/// Unless the changes are `accepted` already, it asks at a terminal, and refuses in a script.
pub fn obtain(changes: &[PluginChange], accepted: bool) -> Result {
    changes.iter().flat_map(difference).for_each(|line| ui::to_stderr(printable(&line)));
    if accepted || changes.iter().all(|change| change.asks().next().is_none()) {
        return Ok(());
    }
    if io::stdin().is_terminal() {
        let typed = ui::prompt::line("Allow this? [y/N] ")?.unwrap_or_default();
        if ["y", "yes"].contains(&typed.to_lowercase().as_str()) {
            return Ok(());
        }
    }
    Err(Refusal::forbidden("these permissions need your consent, so nothing was changed")
        .hint("to consent, give --accept-permissions")
        .into())
}

fn difference(change: &PluginChange) -> Vec<String> {
    let added = change.permissions.added.iter().map(|it| format!("  + {it}"));
    let removed = change.permissions.removed.iter().map(|it| format!("  - {it}"));
    let mut lines: Vec<String> = added.chain(removed).collect();
    if !lines.is_empty() {
        let since = change.old.as_ref().map(|old| format!(", against {}", old.version));
        lines.insert(0, format!("Permissions of {}{}:", change.new, since.unwrap_or_default()));
    }
    lines
}

fn headline(PluginChange { old, new, .. }: &PluginChange) -> String {
    let Some(old) = old else {
        return format!("Added {new}, for clouds of type \"{}\"", new.cloud_type);
    };
    match new.version.cmp(&old.version) {
        Ordering::Greater => format!("Upgraded {old} to {}", new.version),
        Ordering::Less => format!("Took {old} back to {}", new.version),
        Ordering::Equal if old.digest == new.digest => format!("Updated who vouches for {new}"),
        Ordering::Equal => format!("Replaced {old} with another build"),
    }
}
