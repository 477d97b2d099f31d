//! Has a model's agents make the connections that `check-relation` plans.

use std::{net::SocketAddr, time::Duration};

use coven_api::agent::{Errand, Outcome};
use coven_model::{
    MachineId, Refusal,
    reach::{self, Direction, Inquiry, Patience, Plan, Testimony},
};
use futures_util::future::join_all;

use crate::{
    live_model::LiveModel,
    offers::{FarCall, Visit},
};

/// How much longer than its connections an agent may take.
const GRACE: Duration = Duration::from_secs(20);

impl FarCall for Inquiry {
    async fn answer(self, Visit { controller, live, pass }: Visit) -> Result<Testimony, Refusal> {
        let turn = live.inquiry.clone().lock_owned().await;
        let model = live.state.read();
        let neighbour = match model.pass(pass)?.consumer {
            Some(uuid) => controller.state_of(uuid).await?,
            None => None,
        };
        let (plan, listeners, kept_out) = self.plan(&model, pass, neighbour.as_deref())?;
        // A consumer that hangs up gets no next turn the sooner.
        let trials = tokio::spawn(async move {
            let _turn = turn;
            carry_out(&live, plan, self.timeout).await
        });
        let direction = trials.await.map_err(|error| Refusal::unavailable(error.to_string()))?;
        Ok(Testimony { direction, listeners, kept_out })
    }
}

pub async fn carry_out(live: &LiveModel, plan: Plan, patience: Patience) -> Direction {
    let Plan { mut direction, knocks } = plan;
    let each = knocks.into_iter().map(|(machine, knocks)| async move {
        let (places, at): (Vec<usize>, Vec<SocketAddr>) = knocks.into_iter().unzip();
        places.into_iter().zip(knock(live, machine, at, patience).await)
    });
    for (place, result) in join_all(each).await.into_iter().flatten() {
        match (direction.trials.get_mut(place), result) {
            (Some(trial), Ok(outcome)) => trial.outcome = outcome,
            (Some(trial), Err(why)) => trial.reason = Some(why),
            (None, _) => {}
        }
    }
    direction
}

async fn knock(
    live: &LiveModel,
    machine: MachineId,
    at: Vec<SocketAddr>,
    patience: Patience,
) -> Vec<Result<reach::Outcome, String>> {
    let count = at.len();
    let errand = Errand::Knock { at, patience };
    let why = match live.errands.ask(machine, errand, patience.get() + GRACE).await {
        Ok(Outcome::Knocked(results)) => return results,
        Ok(_) => "its agent answered another question".into(),
        Err(why) => why,
    };
    vec![Err(format!("no reply from machine {machine}: {why}")); count]
}
