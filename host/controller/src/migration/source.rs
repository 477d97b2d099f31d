//! The work of each phase, at the source.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use coven_api::{
    agent::Errand,
    calls::{
        ARRIVAL_BLOBS, ActivateArrival, CheckArrival, DiscardArrival, ImportArrival,
        ListMissingBlobs, MAX_MODEL, ShowArrival,
    },
    client::{Client, Endpoint, Error},
};
use coven_model::{
    Digest, MachineId, Model, ModelUuid, Refusal, Secret,
    migration::{Migration, Outcome, Papers, Phase, Stage},
    records::Records,
};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::{blocking, controller::Controller, live_model::LiveModel};

/// How long the target may show no sign of life, in one try.
const SILENCE: Duration = Duration::from_secs(15);

/// How long an agent has to come back to a controller that has just started, and then to answer.
const AGENT_PATIENCE: Duration = Duration::from_secs(45);

/// How much of the log goes along. The model is frozen meanwhile.
const LOG_LINES: usize = 10_000;

struct Source<'a> {
    controller: &'a Controller,
    model: ModelUuid,
    migration: &'a Migration,
    target: Client,
}

pub async fn work(controller: &Controller, model: ModelUuid, migration: &Migration) -> Outcome {
    let tried = async {
        let target = Client::new(&(&migration.target).into(), &migration.ticket)?;
        Source { controller, model, migration, target: target.with_patience(SILENCE) }.work().await
    };
    tried.await.unwrap_or_else(|error| match error {
        Error::Refused(why) if why.elsewhere.is_some() => Outcome::Waiting(why.message),
        Error::Refused(refusal) => Outcome::Refused(refusal),
        Error::Unreachable(failures) | Error::Unanswered(failures) => Outcome::Waiting(format!(
            "no answer from controller \"{}\" at {}",
            migration.target.name,
            coven_model::text::list(&failures)
        )),
    })
}

impl Source<'_> {
    async fn work(&self) -> Result<Outcome, Error> {
        match self.migration.phase {
            Phase::Checking => return self.check().await,
            Phase::Proving => return Ok(self.prove().await?),
            Phase::Copying => self.copy(self.live()?.state.read().blobs()).await?,
            Phase::Importing => self.import().await?,
            Phase::Activating => {
                if self.target.call(&ActivateArrival {}).await? != Stage::Active {
                    return Ok(Outcome::Discarded);
                }
            }
            Phase::Redirecting => {
                if let Some(awaited) = self.target.call(&ShowArrival {}).await? {
                    return Ok(Outcome::Waiting(awaited));
                }
            }
            Phase::Withdrawing => self.target.call(&DiscardArrival {}).await?,
            Phase::Done | Phase::Withdrawn => {}
        }
        Ok(Outcome::Done)
    }

    fn live(&self) -> Result<Arc<LiveModel>, Refusal> {
        self.controller.model(self.model)
    }

    /// Puts the target's name to its refusals.
    fn objection(&self, error: Error) -> Error {
        let place = format!("controller \"{}\" cannot take it", self.migration.target.name);
        match error {
            Error::Refused(why) => why.at(place).into(),
            other => other,
        }
    }

    /// The target can judge a plugin only by its file, so that goes with them.
    async fn papers(&self, model: &Model) -> Result<Papers, Error> {
        let observed = self.live()?.observed.borrow().clone();
        let papers = self.controller.registry.read().papers(model, &observed)?;
        self.copy(papers.plugin.iter().map(|release| release.digest).collect()).await?;
        Ok(papers)
    }

    async fn check(&self) -> Result<Outcome, Error> {
        let model = self.live()?.state.read();
        model.check_fit_to_move()?;
        let call = CheckArrival { papers: self.papers(&model).await? };
        self.target.call(&call).await.map(Outcome::Welcomed).map_err(|why| self.objection(why))
    }

    async fn prove(&self) -> Result<Outcome, Refusal> {
        let live = &*self.live()?;
        let addresses = self.migration.welcome.addresses.clone();
        let target = &Endpoint { addresses, ..(&self.migration.target).into() };
        let machines: Vec<MachineId> = live.state.read().machines.keys().copied().collect();
        let tries = machines.into_iter().map(|machine| async move {
            let mut observed = live.observed.subscribe();
            let heard_from = async {
                let _ = observed.wait_for(|seen| seen.agents.contains_key(&machine)).await;
            };
            let _ = timeout(AGENT_PATIENCE, heard_from).await;
            let errand = Errand::TryController(target.clone());
            (machine, live.errands.ask(machine, errand, AGENT_PATIENCE).await.map(drop))
        });
        self.migration.judge(join_all(tries).await.into_iter().collect()).map(Outcome::Proven)
    }

    async fn copy(&self, among: BTreeSet<Digest>) -> Result<(), Error> {
        let missing = self.target.call(&ListMissingBlobs { among: among.clone() }).await?;
        for digest in among.intersection(&missing) {
            let (path, file) =
                (format!("{ARRIVAL_BLOBS}/{digest}"), self.controller.blob(*digest)?);
            self.target.upload_at(&path, &file, drop).await.map_err(|why| self.objection(why))?;
        }
        Ok(())
    }

    async fn import(&self) -> Result<(), Error> {
        let stored = self.controller.records(self.model).await?;
        let text = |bytes: &[u8]| Secret::new(String::from_utf8_lossy(bytes));
        let records = stored.iter().map(|(key, bytes)| (key.clone(), text(bytes))).collect();
        let model = Model::load(stored).map_err(|error| Refusal::unavailable(error.to_string()))?;
        model.check_proven(&self.migration.proven)?;
        // Some may have come since the last phase.
        self.copy(model.blobs()).await?;
        let log = self.live()?.log.clone();
        let log = blocking(move || Ok(log.tail(LOG_LINES))).await?;
        let call = ImportArrival { papers: self.papers(&model).await?, records, log };
        self.target.call_within(MAX_MODEL, &call).await.map_err(|why| self.objection(why))
    }
}
