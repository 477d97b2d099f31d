use clap::Args;
use console::style;
use coven_api::calls;
use coven_model::{
    state::Entity,
    status::{Explanation, Subject},
};

use crate::{
    error::Result,
    session::ModelFlag,
    status::{Clock, Colour, problems, tables},
    ui::{Listing, Table},
};

/// How many of an entity's latest statuses the tables show.
const TIMELINE: usize = 15;

/// Show the timeline and the evidence behind a machine, unit or application
#[derive(Args)]
#[command(after_help = "Examples:\n  coven why\n  coven why 3\n  coven why db/0")]
pub struct Why {
    /// A machine, unit or application [default: whatever is wrong or unfinished]
    #[arg(value_name = "NAME")]
    entity: Option<Entity>,
    #[command(flatten)]
    model: ModelFlag,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    colour: Colour,
}

impl Why {
    pub async fn run(mut self) -> Result {
        self.colour.apply(&mut self.listing)?;
        let explanation =
            self.model.open().await?.call(&calls::Why { entity: self.entity }).await?;
        self.listing.show(&explanation, || explain(&explanation, self.clock))
    }
}

fn explain(explanation: &Explanation, clock: Clock) -> String {
    let Explanation { subjects, problems, unsettled, .. } = explanation;
    let verdict = problems::section(problems).unwrap_or_else(|| match unsettled.is_empty() {
        true => "No problems, and nothing is unfinished.\n".into(),
        false => format!("No problems. Not finished yet:\n{}", problems::unsettled(unsettled)),
    });
    let subjects = subjects.iter().flat_map(|subject| {
        let latest = &subject.timeline[subject.timeline.len().saturating_sub(TIMELINE)..];
        [Some(evidence(subject)), tables::history(latest, clock).as_deref().map(indent)]
    });
    tables::sections(subjects.chain([Some(verdict)]))
}

fn evidence(subject: &Subject) -> String {
    let mut table = Table::new(&["", ""]);
    let mut last = "";
    for fact in &subject.evidence {
        let about = std::mem::replace(&mut last, &fact.about);
        table.row([if about == last { "" } else { last }.into(), (&fact.text).into()]);
    }
    let facts = indent(table.to_string().trim_start_matches('\n'));
    format!("{}\n{facts}", style(subject.title()).bold())
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
