use std::time::Duration;

use clap::Args;
use coven_api::calls::ReadAuditLog;
use coven_model::{ModelName, Refusal, Timestamp, UserName, audit::Entry};

use crate::{
    arguments,
    error::Result,
    session::ControllerFlag,
    status::Clock,
    ui::{self, Listing, Table},
};

/// Show who changed what, by name and with no values. Only a superuser can
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven audit-log --user bob --since 24h\n  coven audit-log -m bob/staging --format json"
)]
pub struct AuditLog {
    /// Only what this user did
    #[arg(long)]
    user: Option<UserName>,
    /// Only what was done in models of this name, which may be gone
    #[arg(short, long, value_name = "[OWNER/]NAME", value_parser = model)]
    model: Option<(Option<UserName>, ModelName)>,
    /// Only what was done this recently, such as 90m
    #[arg(long, value_name = "DURATION", value_parser = arguments::duration)]
    since: Option<Duration>,
    /// How many of the last entries to show
    #[arg(short = 'n', long, default_value_t = 100)]
    limit: usize,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

fn model(text: &str) -> Result<(Option<UserName>, ModelName), Refusal> {
    match text.split_once('/') {
        Some((owner, name)) => Ok((Some(owner.parse()?), name.parse()?)),
        None => Ok((None, text.parse()?)),
    }
}

impl AuditLog {
    pub async fn run(self) -> Result {
        let (owner, model) = self.model.unzip();
        let since = self.since.and_then(|span| Timestamp::now().checked_sub(span).ok());
        let query = ReadAuditLog {
            user: self.user,
            owner: owner.flatten(),
            model,
            since,
            limit: self.limit,
        };
        let entries = self.controller.open()?.call(&query).await?;
        self.output.show(&entries, || {
            if entries.is_empty() {
                ui::note("The audit log has no such entries.");
                return String::new();
            }
            let mut table = Table::new(&["Time", "User", "Model", "Call", "Outcome", "About"]);
            for entry in &entries {
                let Entry { at, user, call, model, about, .. } = entry;
                let model = model.as_ref().map(|model| format!("{}/{}", model.owner, model.name));
                let about =
                    about.iter().map(|(field, names)| format!("{field}={}", names.join(",")));
                table.row([
                    self.clock.date_and_time(*at).into(),
                    user.into(),
                    model.as_deref().unwrap_or("-").into(),
                    call.into(),
                    entry.outcome().into(),
                    about.collect::<Vec<_>>().join(" ").into(),
                ]);
            }
            table.to_string()
        })
    }
}
