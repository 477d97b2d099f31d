//! The agents that are connected to one model, and waking those whose views may have changed.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use coven_model::{MachineId, agent::Audience};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{controller::Controller, live_model::LiveModel};

/// The controller's hold on one connection. However far its agent falls behind, this is all that
/// waits for it.
#[derive(Default)]
pub struct Tether {
    /// Ends the connection, once the machine has a later one.
    pub replaced: CancellationToken,
    current: AtomicBool,
    bell: Notify,
}

impl Tether {
    fn wake(&self) {
        if self.current.swap(false, Ordering::SeqCst) {
            self.bell.notify_one();
        }
    }

    /// Says whether the view may have changed since this was last asked. At first it has.
    pub fn take_news(&self) -> bool {
        !self.current.swap(true, Ordering::SeqCst)
    }

    /// Ends when there is news to take.
    pub async fn news(&self) {
        while self.current.load(Ordering::SeqCst) {
            self.bell.notified().await;
        }
    }
}

#[derive(Clone, Default)]
pub struct Links(Arc<Mutex<BTreeMap<MachineId, Arc<Tether>>>>);

impl Links {
    /// Makes a new connection the machine's own. `note` runs before any other can come or go.
    pub fn arrive(&self, machine: MachineId, note: impl FnOnce()) -> Arc<Tether> {
        let (mut links, tether) = (self.0.lock(), Arc::new(Tether::default()));
        if let Some(earlier) = links.insert(machine, tether.clone()) {
            earlier.replaced.cancel();
        }
        note();
        tether
    }

    /// Does nothing if the connection has been replaced.
    pub fn leave(&self, machine: MachineId, tether: &Tether, note: impl FnOnce()) {
        let mut links = self.0.lock();
        if !tether.replaced.is_cancelled() {
            links.remove(&machine);
            note();
        }
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn wake(&self, audience: &Audience) {
        let links = self.0.lock();
        match audience {
            Audience::Everyone => links.values().for_each(|tether| tether.wake()),
            Audience::Only(machines) => {
                machines.iter().filter_map(|id| links.get(id)).for_each(|tether| tether.wake());
            }
        }
    }
}

/// Wakes the agents when the addresses that they are told have changed.
pub async fn follow_addresses(controller: Arc<Controller>, live: Arc<LiveModel>) {
    let (mut registry, cloud) = (controller.registry.watch(), live.state.read().info.cloud.clone());
    loop {
        let told = registry.borrow_and_update().addresses_for(&cloud);
        live.links.wake(&Audience::Everyone);
        if registry.wait_for(|now| now.addresses_for(&cloud) != told).await.is_err() {
            return;
        }
    }
}
