use std::time::Duration;

use clap::Args;
use console::Style;
use coven_api::calls::{DestroyModel, Preflight, Prospect, ShowPreflight, ShowProbe, StartProbe};
use coven_model::{
    CredentialName, Refusal, SignedDuration,
    preflight::{Check, Subject, Verdict},
    text,
};
use tokio::time::{Instant, sleep};

use crate::{
    arguments::{self, CloudRegion},
    error::Result,
    interrupt::interruption,
    session::{Controller, ControllerFlag},
    ui::{self, Cell, Listing, Progress, Table},
};

const POLL: Duration = Duration::from_millis(250);

/// How long the command stays to see a probe removed. The controller goes on regardless.
const REMOVAL: Duration = Duration::from_secs(600);

/// Find out whether a cloud works, and whether its machines can reach the controller
#[derive(Args)]
#[command(after_help = "Examples:
  coven check-cloud lab
  coven check-cloud aws/eu-west-1 --probe")]
pub struct CheckCloud {
    /// The cloud
    #[arg(value_name = "CLOUD[/REGION]")]
    cloud: CloudRegion,
    /// Which of your credentials for it to try, if you have several
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// A model option to try it with, as KEY=VALUE or a YAML file. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    config: Vec<String>,
    /// Also boot one smallest instance, have it call back, and remove it
    #[arg(long)]
    probe: bool,
    /// What that instance must offer, such as "zones=rack-2"
    #[arg(long, requires = "probe")]
    constraints: Vec<String>,
    /// How long that instance gets to call back
    #[arg(long, requires = "probe", default_value = "20m", value_parser = text::duration)]
    timeout: SignedDuration,
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl CheckCloud {
    pub async fn run(self) -> Result {
        let of = Prospect {
            cloud: self.cloud.cloud,
            region: self.cloud.region,
            credential: self.credential,
            config: arguments::settings(&self.config, None)?,
        };
        let constraints = arguments::constraints(&self.constraints)?;
        let controller = self.controller.open()?;
        let mut report = controller.call(&ShowPreflight { of: of.clone(), quick: false }).await?;
        let failed =
            |report: &Preflight| report.checks.iter().any(|c| c.verdict == Verdict::Failed);
        let mut inconclusive = false;
        if self.probe && failed(&report) {
            ui::note("No instance was started, since a free check failed");
        } else if self.probe {
            let start = StartProbe { of, constraints, timeout: self.timeout };
            let outcome = probe(&controller, &start).await?;
            inconclusive = outcome.verdict == Verdict::Unknown;
            // These only say to run the probe.
            let unknown = report.checks.iter_mut().filter(|it| it.verdict == Verdict::Unknown);
            unknown.for_each(|check| check.next = None);
            report.checks.push(outcome);
        }
        self.output.show(&report, || table(&controller, &report))?;
        let cloud = &report.cloud;
        if failed(&report) {
            return Err(Refusal::unavailable(format!("cloud \"{cloud}\" failed a check")).into());
        }
        if inconclusive {
            let message = format!("the probe of cloud \"{cloud}\" could not tell");
            return Err(Refusal::unavailable(message).into());
        }
        Ok(())
    }
}

async fn probe(controller: &Controller, start: &StartProbe) -> Result<Check> {
    let interrupted = interruption("the check")?;
    let model = controller.call(start).await?;
    let mut progress = Progress::new();
    progress.note(format!("Probing with model \"{}\", which removes itself", model.name));
    let watch = async {
        let mut leave_at = None;
        loop {
            let seen = controller.call(&ShowProbe { model: model.uuid }).await?;
            let is_late = leave_at.is_some_and(|at| Instant::now() > at);
            match seen.outcome {
                Some(outcome) if seen.removed || is_late => return Ok((outcome, seen.removed)),
                None if seen.removed => {
                    let message = "the probe's model was destroyed before it had a verdict";
                    return Err(Refusal::conflict(message).into());
                }
                Some(_) => {
                    leave_at.get_or_insert(Instant::now() + REMOVAL);
                    progress.step("Removing the instance");
                }
                None if seen.running => progress.step("Waiting for the instance to call back"),
                None => progress.step("Starting an instance"),
            }
            sleep(POLL).await;
        }
    };
    let ended: Result<_> = tokio::select! {
        ended = watch => ended,
        _ = interrupted => {
            let destroy = DestroyModel { force: true, storage: Default::default() };
            // If this fails, the probe's deadline removes it.
            let _ = controller.client.model_call(model.uuid, &destroy).await;
            let refusal = Refusal::unavailable("the probe was interrupted");
            Err(refusal.hint("the controller will remove its instance").into())
        }
    };
    drop(progress);
    let (outcome, removed) = ended?;
    match removed {
        true => ui::note("Nothing of the probe is left on the cloud"),
        false => ui::warn(format!(
            "the controller is still removing the probe: see `coven status -m {}`",
            model.name
        )),
    }
    Ok(outcome)
}

fn table(controller: &Controller, report: &Preflight) -> String {
    let place = CloudRegion { cloud: report.cloud.clone(), region: report.region.clone() };
    let mut table = Table::new(&["Check", "Verdict", "Detail"]);
    for check in &report.checks {
        let subject = match check.check {
            Subject::Endpoint => "endpoint",
            Subject::Credential => "credential",
            Subject::RoundTrip => "round-trip",
            Subject::Addresses => "addresses",
            Subject::Probe => "probe",
        };
        let verdict = match check.verdict {
            Verdict::Ok => Cell::styled("ok", Style::new().green()),
            Verdict::Unknown => "unknown".into(),
            Verdict::Warning => Cell::styled("warning", Style::new().yellow()),
            Verdict::Failed => Cell::styled("failed", Style::new().red()),
        };
        table.row([subject.into(), verdict, (&check.detail).into()]);
        let next = check.next.iter().map(|next| format!("Next: {next}"));
        for line in check.evidence.iter().cloned().chain(next) {
            table.row(["".into(), "".into(), line.into()]);
        }
    }
    let heading = format!("Cloud {place}, as seen from controller \"{}\":", controller.name);
    format!("{}\n{table}", text::printable(&heading))
}

/// Runs the free checks for at most two seconds. Nothing that happens here fails the command.
pub async fn warn_about(controller: &Controller, of: Prospect) {
    let Ok(report) = controller.call(&ShowPreflight { of, quick: true }).await else { return };
    for check in report.checks {
        if matches!(check.verdict, Verdict::Warning | Verdict::Failed) {
            let next = check.next.map(|next| format!("\n  Next: {next}")).unwrap_or_default();
            ui::warn(format!("{}{next}", check.detail));
        }
    }
}
