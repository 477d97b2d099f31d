//! What the controller asks of an agent there and then, rather than through its view.

use std::{collections::BTreeMap, time::Duration};

use coven_api::agent::{Errand, Outcome, ToAgent};
use coven_model::{MachineId, text};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

type Waiter = oneshot::Sender<Result<Outcome, String>>;

/// For each machine, the way to its agent's latest connection.
#[derive(Default)]
pub struct Errands(Mutex<BTreeMap<MachineId, mpsc::UnboundedSender<(Errand, Waiter)>>>);

/// One connection's share of the work. Dropping it fails what is outstanding.
pub struct Round {
    way_in: mpsc::UnboundedSender<(Errand, Waiter)>,
    queue: mpsc::UnboundedReceiver<(Errand, Waiter)>,
    awaited: BTreeMap<u64, Waiter>,
    last_id: u64,
}

impl Errands {
    pub fn attach(&self, machine: MachineId) -> Round {
        let (way_in, queue) = mpsc::unbounded_channel();
        self.0.lock().insert(machine, way_in.clone());
        Round { way_in, queue, awaited: BTreeMap::new(), last_id: 0 }
    }

    /// Unless a later connection has taken its place.
    pub fn detach(&self, machine: MachineId, round: &Round) {
        let mut all = self.0.lock();
        if all.get(&machine).is_some_and(|latest| latest.same_channel(&round.way_in)) {
            all.remove(&machine);
        }
    }

    /// Gives what came of it, or why nothing did.
    pub async fn ask(
        &self,
        machine: MachineId,
        errand: Errand,
        patience: Duration,
    ) -> Result<Outcome, String> {
        let (waiter, answer) = oneshot::channel();
        let agent = self.0.lock().get(&machine).cloned();
        // Without an agent the waiter is dropped, as it is when a connection ends.
        drop(agent.map(move |agent| agent.send((errand, waiter))));
        match timeout(patience, answer).await {
            Ok(Ok(result)) => result.map_err(|why| text::excerpt(&why, 500)),
            Ok(Err(_)) => Err("its agent is not connected".into()),
            Err(_) => Err("timed out".into()),
        }
    }
}

impl Round {
    pub async fn next(&mut self) -> Option<ToAgent> {
        let (errand, waiter) = self.queue.recv().await?;
        self.awaited.retain(|_, waiter| !waiter.is_closed());
        self.last_id += 1;
        self.awaited.insert(self.last_id, waiter);
        Some(ToAgent::Errand { id: self.last_id, errand })
    }

    pub fn answer(&mut self, id: u64, result: Result<Outcome, String>) {
        if let Some(waiter) = self.awaited.remove(&id) {
            drop(waiter.send(result));
        }
    }
}
