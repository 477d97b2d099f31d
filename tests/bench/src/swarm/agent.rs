//! An agent with no machine. It sends the frames that `coven-agent` would, as the same rules decide,
//! but its hooks return at once and it saves nothing.

use std::{collections::BTreeMap, convert::Infallible, net::IpAddr, sync::Arc};

use anyhow::{Context, Result, bail};
use coven_api::{
    agent::{FromAgent, ToAgent, backoff, on_the_second, ping_interval},
    client::{AgentClient, Identity, Link},
};
use coven_model::{
    Timestamp, UnitName,
    agent::{MachineView, Request, UnitView, Update, Writes},
    boot::Enrolment,
    state::{Facts, Interface, WorkloadState},
    uniter::{Circumstances, Hook, RelationEvent, Seen, Step, next_step},
};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::hive::Tally;

pub struct Agent {
    client: AgentClient,
    facts: Facts,
    units: BTreeMap<UnitName, Unit>,
    tally: Arc<Mutex<Tally>>,
}

struct Unit {
    seen: Seen,
    /// Whether the controller has heard that it is at rest.
    reported: bool,
    next_update_status: Instant,
    /// The serial of a view on this connection in which it has nothing to do.
    rests_in: Option<u64>,
}

struct Session {
    link: Link,
    view: Option<Arc<MachineView>>,
    serial: u64,
    /// The serial for which it last said that it is idle, unless it has worked since.
    idle_at: Option<u64>,
    tally: Arc<Mutex<Tally>>,
}

impl Agent {
    pub fn new(
        enrolment: &Enrolment,
        address: IpAddr,
        hostname: String,
        tally: Arc<Mutex<Tally>>,
    ) -> Result<Self> {
        let nic = Interface {
            name: "eth0".into(),
            mac: "02:00:00:00:00:01".into(),
            addresses: vec![address.into()],
        };
        let facts = Facts {
            hostname,
            agent_version: env!("CARGO_PKG_VERSION").into(),
            address,
            interfaces: vec![nic],
            hardware: Default::default(),
            host_keys: vec![format!("ssh-ed25519 {}", "A".repeat(68))],
        };
        let client = AgentClient::new(enrolment, &Identity::generate()?)?;
        Ok(Self { client, facts, units: BTreeMap::new(), tally })
    }

    pub async fn run(mut self) -> Infallible {
        let mut failures = 0;
        loop {
            if let Ok(link) = Box::pin(self.client.link()).await {
                let tally = self.tally.clone();
                let mut session = Session { link, view: None, serial: 0, idle_at: None, tally };
                let Err(_lost) = self.converse(&mut session).await;
                failures = 0;
            }
            sleep(backoff(failures)).await;
            failures += 1;
        }
    }

    async fn converse(&mut self, session: &mut Session) -> Result<Infallible> {
        let hello = FromAgent::Hello { facts: self.facts.clone(), via: session.link.via.clone() };
        session.link.sink.send(hello).await?;
        session.receive().await?;
        self.units.values_mut().for_each(|unit| unit.rests_in = None);
        let mut next_ping = Instant::now();
        loop {
            let view = session.view.clone().context("the first frame is not a view")?;
            if next_ping <= Instant::now() {
                session.link.sink.send(FromAgent::Ping(0)).await?;
                next_ping = Instant::now() + ping_interval(view.model.lease.unsigned_abs());
            }
            let mut at_rest = true;
            match self.next(&view, session.serial, &mut at_rest) {
                Some((name, step)) => self.take(step, &name, &view, session).await?,
                None => {
                    if at_rest {
                        session.rest().await?;
                    }
                    let due = self.units.values().map(|unit| unit.next_update_status);
                    let wake = due.filter(|_| at_rest).fold(next_ping, Instant::min);
                    timeout_at(wake, session.receive()).await.ok().transpose()?;
                }
            }
        }
    }

    /// The next step of any unit. One that only waits for a leader clears `at_rest`.
    fn next(
        &mut self,
        view: &MachineView,
        serial: u64,
        at_rest: &mut bool,
    ) -> Option<(UnitName, Step)> {
        let interval = view.model.update_status_interval.unsigned_abs();
        view.units.iter().find_map(|(name, shown)| {
            // Spread over the whole interval, as they are in a model that has run for a while.
            let next_update_status =
                Instant::now() + on_the_second(interval.mul_f64(fastrand::f64()));
            let new = || Unit {
                seen: Seen::default(),
                reported: false,
                next_update_status,
                rests_in: None,
            };
            let unit = self.units.entry(name.clone()).or_insert_with(new);
            let at = Circumstances {
                now: Timestamp::now(),
                address: self.facts.address,
                retry_hooks: true,
                update_status_due: unit.next_update_status <= Instant::now(),
            };
            if unit.rests_in == Some(serial) && !at.update_status_due {
                return None;
            }
            unit.rests_in = None;
            match next_step(name, &unit.seen, shown, at) {
                Step::Rest { .. } if unit.reported => {
                    unit.rests_in = Some(serial);
                    None
                }
                Step::AwaitLeader => {
                    *at_rest = false;
                    None
                }
                step => Some((name.clone(), step)),
            }
        })
    }

    async fn take(
        &mut self,
        step: Step,
        name: &UnitName,
        view: &MachineView,
        session: &mut Session,
    ) -> Result<()> {
        let (unit, shown) =
            self.units.get_mut(name).zip(view.units.get(name)).context("no unit")?;
        match step {
            Step::Run(hook) => {
                let mut seen = unit.seen.clone();
                session.update(name, seen.begin(hook.clone(), shown, self.facts.address)).await?;
                if hook == Hook::Start {
                    let active =
                        Update::Workload { state: WorkloadState::Active, message: "ready".into() };
                    session.update(name, vec![active]).await?;
                }
                if hook == Hook::UpdateStatus {
                    unit.next_update_status += view.model.update_status_interval.unsigned_abs();
                }
                seen.succeeded(writes_of(&hook, name, shown), shown);
                (unit.seen, unit.reported) = (seen, false);
                let mut tally = self.tally.lock();
                tally.hooks += 1;
                tally.config_hooks += u64::from(hook == Hook::ConfigChanged);
            }
            Step::Send(update) => session.update(name, vec![update]).await?,
            Step::Commit(writes) => {
                session.update(name, vec![Update::Commit(writes)]).await?;
                unit.seen.committed();
            }
            Step::Swap => unit.seen.swapped(shown),
            Step::Rest { .. } => {
                session.update(name, unit.seen.at_rest()).await?;
                unit.reported = true;
            }
            other => bail!("the swarm does not take the step {other:?}"),
        }
        Ok(())
    }
}

/// A unit writes its name to a relation whenever another joins it there.
fn writes_of(hook: &Hook, name: &UnitName, view: &UnitView) -> Writes {
    let mut writes = Writes { term: view.term, ..Writes::default() };
    if let Hook::Relation { id, event: RelationEvent::Joined(_), .. } = hook {
        writes.unit_bags.push((*id, [("name".into(), name.to_string())].into()));
    }
    writes
}

impl Session {
    /// Says whether the frame was a reply.
    async fn receive(&mut self) -> Result<bool> {
        match self.link.stream.next().await.context("the controller hung up")?? {
            ToAgent::View { serial, mut view, rosters, .. } => {
                Arc::make_mut(&mut view).restore_rosters(self.view.as_deref(), rosters);
                self.serial = serial;
                if self.view.replace(view).is_none() {
                    let mut tally = self.tally.lock();
                    tally.connected += 1;
                    tally.connections += 1;
                }
                Ok(false)
            }
            ToAgent::Reply { result, .. } => Ok(result.map(|_| true)?),
            _ => Ok(false),
        }
    }

    async fn update(&mut self, unit: &UnitName, updates: Vec<Update>) -> Result<()> {
        self.tally.lock().idle -= u64::from(self.idle_at.take().is_some());
        let request = Request::Update { unit: unit.clone(), updates };
        self.link.sink.send(FromAgent::Request { id: 0, request }).await?;
        while !self.receive().await? {}
        Ok(())
    }

    async fn rest(&mut self) -> Result<()> {
        let before = self.idle_at.replace(self.serial);
        self.tally.lock().idle += u64::from(before.is_none());
        if before != self.idle_at {
            self.link.sink.send(FromAgent::Idle { serial: self.serial }).await?;
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut tally = self.tally.lock();
        tally.connected -= u64::from(self.view.is_some());
        tally.idle -= u64::from(self.idle_at.is_some());
    }
}
