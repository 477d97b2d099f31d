use clap::Args;
use console::Style;
use coven_api::calls::{self, EndpointRef, RelationCheck};
use coven_model::{
    AppName, Refusal,
    reach::{Direction, Outcome, Patience},
    text,
};

use crate::{
    error::Result,
    session::ModelFlag,
    ui::{self, Cell, Listing, Progress, Table},
};

/// Find out whether two related applications can reach each other's opened ports
///
/// The agents on each side connect to the other side's opened TCP ports, at the addresses in the
/// relation's data. For a cross-model relation, run it in the consuming model.
#[derive(Args)]
#[command(after_help = "Examples:
  coven check-relation web db
  coven check-relation web db --from web")]
pub struct CheckRelation {
    /// One application, with its endpoint if several would fit
    #[arg(value_name = "APP[:ENDPOINT]")]
    one: EndpointRef,
    /// The other
    #[arg(value_name = "APP[:ENDPOINT]")]
    other: EndpointRef,
    /// Try only the direction that starts at this application
    #[arg(long, value_name = "APP")]
    from: Option<AppName>,
    /// How long each connection gets to be answered
    #[arg(long, default_value = "5s", value_parser = patience)]
    timeout: Patience,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

fn patience(given: &str) -> Result<Patience, Refusal> {
    text::duration(given)?.try_into()
}

impl CheckRelation {
    pub async fn run(self) -> Result {
        let Self { one, other, from, timeout, output, model } = self;
        let model = model.open().await?;
        let mut progress = Progress::new();
        if ui::stdout_is_terminal() {
            progress.step("Trying the opened ports");
        }
        let check = model.call(&calls::CheckRelation { ends: [one, other], from, timeout }).await?;
        drop(progress);
        output.show(&check, || describe(&check))?;
        Ok(verdict(&check)?)
    }
}

fn verdict(check: &RelationCheck) -> Result<(), Refusal> {
    let findings = check.directions.iter().flat_map(|direction| &direction.findings);
    let summaries: Vec<_> = findings.map(|finding| finding.summary.as_str()).collect();
    if !summaries.is_empty() {
        return Err(Refusal::unavailable(summaries.join("; ")));
    }
    let mut trials = check.directions.iter().flat_map(|direction| &direction.trials);
    if trials.any(|trial| trial.outcome == Outcome::Open) {
        return Ok(());
    }
    Err(Refusal::unavailable(format!("relation \"{}\" has nothing to try", check.relation)).hint(
        "only TCP ports that a charm has opened with `open-port` are tried, between units that \
         have joined the relation",
    ))
}

fn describe(check: &RelationCheck) -> String {
    let mut table = Table::new(&["From", "To", "Address", "Port", "Result"]);
    let mut trials = check.directions.iter().flat_map(|direction| &direction.trials).peekable();
    let is_empty = trials.peek().is_none();
    for trial in trials {
        let result = match (trial.outcome, &trial.reason) {
            (outcome, Some(reason)) => format!("{outcome}: {reason}").into(),
            (Outcome::Open, None) => Cell::styled(Outcome::Open, Style::new().green()),
            (outcome, None) => Cell::styled(outcome, Style::new().red()),
        };
        let (from, to, address) = (&trial.from, &trial.to, &trial.address);
        table.row([from.into(), to.into(), address.into(), trial.ports.into(), result]);
    }
    let table = if is_empty { String::new() } else { format!("{table}\n") };
    let lines: Vec<_> = check.directions.iter().flat_map(conclusions).collect();
    format!("{table}{}\n", text::printable(&lines.join("\n")))
}

fn conclusions(direction: &Direction) -> Vec<String> {
    let Direction { from, to, trials, left_out, findings } = direction;
    let count = |outcome| trials.iter().filter(|trial| trial.outcome == outcome).count();
    let open = count(Outcome::Open);
    let tally = match (trials.len() - count(Outcome::Skipped), left_out) {
        (0, _) => "nothing to try".into(),
        (all, 0) => format!("{open} of {all} got through"),
        (all, more) => format!("{open} of {all} got through, and {more} more were not tried"),
    };
    let findings = findings.iter().map(|it| format!("  {}\n  Next: {}", it.summary, it.next));
    std::iter::once(format!("{from} -> {to}: {tally}")).chain(findings).collect()
}
