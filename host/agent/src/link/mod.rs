//! The agent's one connection to its controller, which outlasts any number of outages.

mod session;

use std::{net::IpAddr, path::Path, sync::Arc};

use anyhow::{Context, Result};
use coven_api::{
    agent::{LONGEST_PAUSE, backoff},
    client::{self, AgentClient, Endpoint, Identity},
};
use coven_model::{
    Digest, Refusal, RefusalKind, UnitName, Whereabouts,
    agent::{Answer, MachineView, Request, Surroundings, Update},
    boot::{Enrolment, RELAYS_PATH},
    log::Level,
    state::Facts,
};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, sleep},
};

use crate::{disk, facts, layout::Layout, logs::Logs};

/// Holds the [`Endpoint`] of the controller that the model has moved to, if it ever has.
const MOVED_TO: &str = "controller.json";

const IDENTITY: &str = "identity.json";
const LEARNT: &str = "learnt.json";

/// One view from the controller, with the facts that the controller had been given by then.
#[derive(Clone, Debug)]
pub struct Shown {
    /// Grows with each view, on whichever connection.
    pub number: u64,
    pub view: Arc<MachineView>,
    pub surroundings: Surroundings,
    pub facts: Arc<Facts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Standing {
    #[default]
    Down,
    Up,
    /// The controller answered that it has no such machine.
    Disowned,
}

/// What the agent remembers between connections.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Learnt {
    controller_addresses: Vec<String>,
    own_address: Option<IpAddr>,
}

/// All that the link keeps on disk.
struct Saved {
    moved_to: Option<Endpoint>,
    identity: Option<Identity>,
    learnt: Learnt,
}

impl Saved {
    fn load(layout: &Layout) -> Result<Self> {
        Ok(Self {
            moved_to: disk::load(&layout.own(MOVED_TO))?,
            identity: disk::load(&layout.own(IDENTITY))?,
            learnt: disk::load(&layout.own(LEARNT))?.unwrap_or_default(),
        })
    }
}

/// Reads the records that [`Link::start`] would.
pub fn check(layout: &Layout) -> Result<()> {
    Saved::load(layout).map(drop)
}

type Errand = (Request, oneshot::Sender<Result<Answer, Refusal>>);

pub struct Link {
    layout: Layout,
    logs: Arc<Logs>,
    enrolment: parking_lot::Mutex<Enrolment>,
    identity: Identity,
    fixed_address: Option<IpAddr>,
    learnt: watch::Sender<Learnt>,
    errands: mpsc::UnboundedSender<Errand>,
    shown: watch::Sender<Option<Shown>>,
    standing: watch::Sender<Standing>,
    /// Until when a leader may say that it leads.
    lease: watch::Sender<Instant>,
    /// The number of the last view that left nothing to do.
    idle: watch::Sender<u64>,
}

/// Waits for a value. It cannot fail, since the sender is borrowed.
async fn until<T>(value: &watch::Sender<T>, holds: impl FnMut(&T) -> bool) {
    let _ = value.subscribe().wait_for(holds).await;
}

fn point(enrolment: &mut Enrolment, at: Endpoint) {
    (enrolment.addresses, enrolment.ca_certificate) = (at.addresses, at.ca_certificate);
}

impl Link {
    /// Starts connecting, once the machine's key is safely on disk.
    pub async fn start(
        layout: Layout,
        logs: Arc<Logs>,
        mut enrolment: Enrolment,
    ) -> Result<Arc<Self>> {
        let Saved { moved_to, identity, learnt } = Saved::load(&layout)?;
        if let Some(moved_to) = moved_to {
            point(&mut enrolment, moved_to);
        }
        let identity = match identity {
            Some(identity) => identity,
            None => {
                let identity = Identity::generate()?;
                disk::save(&layout.own(IDENTITY), &identity).await?;
                identity
            }
        };
        let (errands, queue) = mpsc::unbounded_channel();
        let link = Arc::new(Self {
            learnt: watch::Sender::new(learnt),
            fixed_address: facts::fixed_address()?,
            layout,
            logs,
            enrolment: enrolment.into(),
            identity,
            errands,
            shown: watch::Sender::default(),
            standing: watch::Sender::default(),
            lease: watch::Sender::new(Instant::now()),
            idle: watch::Sender::default(),
        });
        tokio::spawn(link.clone().remember(link.learnt.subscribe()));
        tokio::spawn(link.clone().stay_connected(queue));
        Ok(link)
    }

    /// The latest view, once there is one whose number is above `after`.
    pub async fn view(&self, after: u64) -> Shown {
        loop {
            until(&self.shown, |shown| shown.as_ref().is_some_and(|s| s.number > after)).await;
            if let Some(shown) = self.shown.borrow().clone() {
                return shown;
            }
        }
    }

    /// The latest view, once a condition holds of it.
    pub async fn view_where(&self, holds: impl Fn(&MachineView) -> bool) -> Shown {
        let mut shown = self.view(0).await;
        while !holds(&shown.view) {
            shown = self.view(shown.number).await;
        }
        shown
    }

    /// Sends a request until it is answered. By then, [`Self::view`] shows its effect.
    pub async fn request(&self, request: Request) -> Result<Answer, Refusal> {
        let mut failures = 0;
        loop {
            let (reply, answer) = oneshot::channel();
            let _ = self.errands.send((request.clone(), reply));
            match answer.await {
                Ok(Err(refusal)) if refusal.kind == RefusalKind::Unavailable => {
                    if failures == 0 {
                        self.logs
                            .say(Level::Warning, format!("waiting for the controller: {refusal}"));
                    }
                    failures += 1;
                    sleep(backoff(failures)).await;
                }
                Ok(result) => return result,
                // The connection was lost. The next one takes the request from the queue.
                Err(_) => tokio::task::yield_now().await,
            }
        }
    }

    pub async fn update(&self, unit: &UnitName, updates: Vec<Update>) -> Result<(), Refusal> {
        self.request(Request::Update { unit: unit.clone(), updates }).await.map(drop)
    }

    /// Whether a unit still leads in a term, and will for half a lease. While the controller is
    /// out of reach either answer could be wrong, so this waits for it.
    pub async fn leads(&self, unit: &UnitName, term: u64) -> bool {
        until(&self.lease, |end| Instant::now() < *end).await;
        self.view(0).await.view.units.get(unit).is_some_and(|view| view.term == Some(term))
    }

    /// Says that no unit has anything left to do for a view.
    pub fn idle(&self, shown: &Shown) {
        self.idle
            .send_if_modified(|number| std::mem::replace(number, shown.number) != shown.number);
    }

    pub async fn disowned(&self) {
        until(&self.standing, |standing| *standing == Standing::Disowned).await;
    }

    pub async fn download(&self, digest: &Digest, path: &Path) -> Result<()> {
        until(&self.standing, |standing| *standing == Standing::Up).await;
        // A file of its own each time, since a write to the last may still be on its way.
        let create = || {
            disk::remove(path)?;
            let file = std::fs::File::create(path).map(tokio::fs::File::from_std);
            file.with_context(|| format!("cannot write {}", path.display()))
        };
        let client = self.client()?;
        if let Err(error) = client.download_nearby(digest, &mut create()?).await? {
            let line =
                format!("the relay did not supply {digest}, so the controller will: {error}");
            self.logs.say(Level::Warning, line);
            client.download(digest, &mut create()?).await?;
        }
        Ok(())
    }

    fn client(&self) -> Result<AgentClient, Refusal> {
        let mut addresses = self.learnt.borrow().controller_addresses.clone();
        let relays = std::fs::read_to_string(self.layout.at(RELAYS_PATH)).unwrap_or_default();
        let enrolment = self.enrolment.lock().clone();
        let first = enrolment.addresses.iter().map(String::as_str);
        for address in relays.split_whitespace().chain(first) {
            if !addresses.iter().any(|known| known == address) {
                addresses.push(address.into());
            }
        }
        let enrolment = Enrolment { addresses, ..enrolment };
        AgentClient::new(&enrolment, &self.identity)
    }

    /// The new controller is saved before it is dialled, since the old one may go as soon as the
    /// new one has heard from this agent.
    async fn follow(&self, to: &Whereabouts) -> Result<()> {
        let endpoint = Endpoint::from(to);
        disk::save(&self.layout.own(MOVED_TO), &endpoint).await?;
        point(&mut self.enrolment.lock(), endpoint);
        self.learnt.send_modify(|learnt| learnt.controller_addresses.clear());
        self.logs.say(Level::Info, format!("the model has moved to controller {}", to.name));
        Ok(())
    }

    async fn remember(self: Arc<Self>, mut changes: watch::Receiver<Learnt>) {
        while changes.changed().await.is_ok() {
            let learnt = changes.borrow_and_update().clone();
            if let Err(error) = disk::save(&self.layout.own(LEARNT), &learnt).await {
                self.logs.say(Level::Warning, format!("{error:#}"));
            }
        }
    }

    async fn stay_connected(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<Errand>) {
        let (mut failures, mut said) = (0, String::new());
        loop {
            let (standing, trouble) = match async { self.client()?.link().await }.await {
                Ok(connection) => {
                    let (via, began) = (connection.via.clone(), Instant::now());
                    self.logs.say(Level::Info, format!("connected to the controller at {via}"));
                    let Err(why) = session::run(&self, connection, &mut queue).await;
                    if began.elapsed() > LONGEST_PAUSE {
                        failures = 0;
                    }
                    said.clear();
                    (Standing::Down, format!("lost the controller at {via}: {why:#}"))
                }
                Err(client::Error::Refused(Refusal { moved: Some(to), .. })) => {
                    match self.follow(&to).await {
                        Ok(()) => {
                            failures = 0;
                            (Standing::Down, said.clone())
                        }
                        Err(why) => (Standing::Down, format!("cannot follow the model: {why:#}")),
                    }
                }
                Err(client::Error::Refused(refusal)) => {
                    use RefusalKind::{Forbidden, NotFound, Unauthenticated};
                    let disowned = matches!(refusal.kind, Forbidden | NotFound | Unauthenticated);
                    let standing = if disowned { Standing::Disowned } else { Standing::Down };
                    (standing, format!("the controller refuses this machine: {refusal}"))
                }
                Err(error) => (Standing::Down, error.to_string()),
            };
            self.standing.send_replace(standing);
            if trouble != said {
                self.logs.say(Level::Warning, &trouble);
                said = trouble;
            }
            sleep(backoff(failures)).await;
            failures = failures.saturating_add(1);
        }
    }
}
