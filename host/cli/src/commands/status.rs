use std::time::Duration;

use clap::Args;
use console::Term;
use coven_api::calls::ShowStatus;
use coven_model::{Refusal, RefusalKind, status, text};

use crate::{
    error::{Error, Result},
    session::{Model, ModelFlag},
    status::{Clock, Colour, document, tables},
    ui::{self, Format, Listing},
};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// Moves the cursor home and clears the screen.
const CLEAR: &str = "\x1b[H\x1b[2J";

/// Show a model's applications, units and machines, and any problems
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven status\n  coven status db 'web/*' --relations\n  coven status error\n  coven status --watch 2s\n  coven status --format json"
)]
pub struct Status {
    /// Show only what matches: a machine, application or unit (with any *), a state, an open
    /// port such as 80/tcp, or "exposed"
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Add the table of relations
    #[arg(long, visible_alias = "integrations")]
    relations: bool,
    /// Add the table of storage
    #[arg(long)]
    storage: bool,
    /// Show it again at this interval, until interrupted
    #[arg(long, value_name = "INTERVAL", num_args = 0..=1, default_missing_value = "1s",
        value_parser = interval)]
    watch: Option<Duration>,
    #[command(flatten)]
    model: ModelFlag,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    colour: Colour,
}

fn interval(given: &str) -> Result<Duration, Refusal> {
    Some(text::duration(given)?.unsigned_abs())
        .filter(|interval| *interval >= SHORTEST_INTERVAL)
        .ok_or_else(|| Refusal::invalid(format!("{given} is too short")).hint("use 0.1s or more"))
}

impl Status {
    pub async fn run(mut self) -> Result {
        self.colour.apply(&mut self.listing)?;
        let model = self.model.open().await?;
        let call = ShowStatus { patterns: self.patterns.clone() };
        if let Some(interval) = self.watch {
            return self.watch(&model, &call, interval).await;
        }
        let status = model.call(&call).await?;
        self.show(&status)?;
        if status.is_empty() {
            match self.patterns.is_empty() {
                _ if self.listing.format != Format::Tabular => {}
                true => ui::note(format!("\nModel \"{}\" is empty.", status.model.name)),
                false => ui::note("\nNothing matches the filter."),
            }
        }
        Ok(())
    }

    fn show(&self, status: &status::Status) -> Result {
        let document = document::whole(status, self.clock);
        self.listing
            .show(&document, || tables::whole(status, self.clock, self.relations, self.storage))
    }

    /// A terminal is redrawn, and a pipe gets one status after another.
    async fn watch(&self, model: &Model, call: &ShowStatus, interval: Duration) -> Result {
        let redraws = Term::stdout().is_term();
        let mut before = if redraws { CLEAR } else { "" };
        let mut failing = false;
        loop {
            match model.call(call).await {
                Ok(status) => {
                    if self.listing.output.is_none() {
                        ui::print_raw(before)?;
                    }
                    self.show(&status)?;
                    failing = false;
                }
                Err(Error::Refused(why)) if why.kind == RefusalKind::Unavailable => {
                    if !std::mem::replace(&mut failing, true) {
                        ui::warn(format!("{why}; still trying"));
                    }
                }
                Err(error) => return Err(error),
            }
            before = match self.listing.format {
                _ if redraws => CLEAR,
                Format::Tabular => "\n",
                Format::Yaml => "---\n",
                Format::Json => "",
            };
            tokio::time::sleep(interval).await;
        }
    }
}
