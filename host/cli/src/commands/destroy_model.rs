use std::time::{Duration, Instant};

use clap::Args;
use coven_api::calls::{self, ListModels, ModelSummary};
use coven_model::{ModelUuid, Refusal, text};

use crate::{
    arguments::{self, Force, StorageFate},
    error::{Error, Result},
    files::Controllers,
    session::{Controller, Model, ModelRef},
    ui::{self, Progress, count, prompt::Confirm},
};

/// After this long without progress, the user is told where to look.
const STALLED: Duration = Duration::from_secs(30);

/// Destroy a model with its applications and machines, and wait until it is gone
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven destroy-model staging\n  coven destroy-model staging --no-prompt --force"
)]
pub struct DestroyModel {
    /// The model, as [CONTROLLER:][OWNER/]NAME or a UUID
    model: ModelRef,
    /// Stop waiting after this long, such as 10m. The model's removal goes on
    #[arg(short, long, value_parser = arguments::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    storage: StorageFate,
    #[command(flatten)]
    confirm: Confirm,
}

impl DestroyModel {
    pub async fn run(self) -> Result {
        if self.model.model.is_none() {
            return Err(Error::usage("no model is named", "write it as CONTROLLER:MODEL"));
        }
        let model = Model::open(Some(&self.model)).await?;
        let Model { controller, summary } = &model;
        let warning = format!(
            "This destroys model \"{}:{}\", with {} and {}.",
            controller.name,
            summary.name,
            count(summary.applications, "application"),
            count(summary.machines.len(), "machine")
        );
        self.confirm.by_name(&warning, "model", summary.name.as_str())?;
        model
            .call(&calls::DestroyModel { force: self.force.force, storage: self.storage.chosen() })
            .await?;
        wait_until_gone(controller, &[summary.uuid], self.timeout).await?;
        Controllers::update(|known| {
            if let Some(account) = known.controllers.get_mut(&controller.name) {
                account.current_model.take_if(|current| *current == summary.into());
            }
            Ok(())
        })?;
        ui::note(format!("Destroyed model \"{}\"", summary.name));
        Ok(())
    }
}

pub async fn wait_until_gone(
    controller: &Controller,
    models: &[ModelUuid],
    timeout: Option<Duration>,
) -> Result {
    let mut progress = Progress::new();
    let started = Instant::now();
    let (mut last, mut stalled_at) = (String::new(), None);
    loop {
        let mut left = controller.call(&ListModels {}).await?;
        left.retain(|model| models.contains(&model.uuid));
        let Some(first) = left.first() else { return Ok(()) };
        let name = format!("{}:{}", controller.name, first.name);
        let advice = format!(
            "`coven status -m {name}` shows what is in the way, and --force goes past failed hooks, lost agents and unreachable offers"
        );
        let waiting = what_is_left(&left);
        if timeout.is_some_and(|timeout| started.elapsed() >= timeout) {
            let message = format!("timed out waiting for {waiting}; the removal goes on");
            return Err(Refusal::unavailable(message).hint(advice).into());
        }
        if waiting != last {
            progress.step(format!("Waiting for {waiting}"));
            (last, stalled_at) = (waiting, Some(Instant::now() + STALLED));
        } else if stalled_at.take_if(|at| Instant::now() >= *at).is_some() {
            progress.note(format!("Still waiting: {advice}"));
        }
        let pause = started.elapsed() / 10;
        tokio::time::sleep(pause.clamp(Duration::from_millis(25), Duration::from_secs(2))).await;
    }
}

fn what_is_left(models: &[ModelSummary]) -> String {
    let units = models.iter().map(|model| model.units).sum();
    let machines = models.iter().map(|model| model.machines.len()).sum();
    let parts = [(units, "unit"), (machines, "machine")];
    let parts = parts.iter().filter(|(left, _)| *left > 0).map(|&(left, noun)| count(left, noun));
    let offers: usize = models.iter().map(|model| model.saas).sum();
    match text::list(parts) {
        nothing if nothing.is_empty() && offers > 0 => {
            format!("{} to be told of the removal", count(offers, "consumed offer"))
        }
        nothing if nothing.is_empty() => "the cloud to be cleaned up".into(),
        some => format!("{some} to go"),
    }
}
