//! One connection, from its `Hello` until it is lost.

use std::{
    collections::BTreeMap, convert::Infallible, io::ErrorKind::UnexpectedEof, net::IpAddr,
    sync::Arc, time::Duration,
};

use anyhow::{Context, Result, bail};
use coven_api::{
    agent::{self, FromAgent, ToAgent},
    client::{self, LinkSink, LinkStream},
};
use coven_model::{
    Refusal,
    agent::{Answer, MachineView, Request},
    state::Facts,
};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

use super::{Errand, Link, Shown, Standing};
use crate::{errands, facts};

/// Stands in for the model's lease until the first view.
const FIRST_LEASE: Duration = Duration::from_secs(60);

struct Session<'a> {
    link: &'a Link,
    local: IpAddr,
    began: Instant,
    state: Mutex<State>,
    /// Asks for a ping now, because the lease has changed.
    ping: Notify,
    echo: Notify,
    /// The controller's errands, on their way from the reader to the writer.
    errands: mpsc::UnboundedSender<(u64, agent::Errand)>,
}

struct State {
    facts: Arc<Facts>,
    lease: Option<Duration>,
    /// The number and the serial of the last view on this connection.
    latest: Option<(u64, u64)>,
    last_id: u64,
    awaited: BTreeMap<u64, oneshot::Sender<Result<Answer, Refusal>>>,
}

pub async fn run(
    link: &Link,
    client::Link { mut sink, stream, local, via }: client::Link,
    queue: &mut mpsc::UnboundedReceiver<Errand>,
) -> Result<Infallible> {
    let local = local.ip().to_canonical();
    let facts = gather(link, local);
    sink.send(FromAgent::Hello { facts: facts.clone(), via }).await?;
    let state =
        State { facts: facts.into(), lease: None, latest: None, last_id: 0, awaited: [].into() };
    let (errands, carry) = mpsc::unbounded_channel();
    let session = Session {
        link,
        local,
        began: Instant::now(),
        state: state.into(),
        ping: Notify::new(),
        echo: Notify::new(),
        errands,
    };
    // Reading never waits on writing, or two busy ends could each wait for the other.
    tokio::select! {
        lost = session.read(stream) => lost,
        lost = session.write(sink, queue, carry) => lost,
    }
}

fn gather(link: &Link, local: IpAddr) -> Facts {
    let before = link.learnt.borrow().own_address;
    let facts = facts::gather(&link.layout, link.fixed_address, before, local);
    let now = Some(facts.address).filter(|_| link.fixed_address.is_none());
    link.learnt.send_if_modified(|learnt| std::mem::replace(&mut learnt.own_address, now) != now);
    facts
}

impl Session<'_> {
    fn lease(&self) -> Duration {
        self.state.lock().lease.unwrap_or(FIRST_LEASE)
    }

    async fn read(&self, mut stream: LinkStream) -> Result<Infallible> {
        let mut last: Option<Arc<MachineView>> = None;
        loop {
            let patience = self.lease() / 2;
            let frame = timeout(patience, stream.next()).await.ok();
            let frame = frame.with_context(|| format!("it said nothing for {patience:?}"))?;
            let frame =
                frame.filter(|it| !it.as_ref().is_err_and(|why| why.kind() == UnexpectedEof));
            match frame.context("it hung up")?? {
                ToAgent::View { serial, mut view, rosters, surroundings } => {
                    Arc::make_mut(&mut view).restore_rosters(last.as_deref(), rosters);
                    last = Some(view.clone());
                    let lease = Some(view.model.lease.unsigned_abs());
                    if std::mem::replace(&mut self.state.lock().lease, lease) != lease {
                        self.ping.notify_one();
                    }
                    self.link.learnt.send_if_modified(|learnt| {
                        let changed = learnt.controller_addresses != surroundings.addresses;
                        learnt.controller_addresses.clone_from(&surroundings.addresses);
                        changed
                    });
                    let facts = self.state.lock().facts.clone();
                    self.show(serial, Shown { number: 0, view, surroundings, facts });
                    self.link.standing.send_replace(Standing::Up);
                }
                ToAgent::Reply { id, result } => match self.state.lock().awaited.remove(&id) {
                    Some(waiter) => drop(waiter.send(result)),
                    // Only new facts have no waiter, and the next `Hello` carries them.
                    None => drop(result.context("it did not take the machine's addresses")?),
                },
                ToAgent::Errand { id, errand } => drop(self.errands.send((id, errand))),
                ToAgent::Echo => self.echo.notify_one(),
                ToAgent::Pong(sent) => {
                    let sent = Duration::from_millis(sent);
                    if sent > self.began.elapsed() {
                        bail!("it answered a ping that was never sent");
                    }
                    self.link.lease.send_replace(self.began + sent + self.lease() / 2);
                }
            }
        }
    }

    /// Gives a view the next number, and hands it to the units.
    fn show(&self, serial: u64, shown: Shown) {
        let number = self.link.shown.borrow().as_ref().map_or(1, |last| last.number + 1);
        self.state.lock().latest = Some((number, serial));
        self.link.shown.send_replace(Some(Shown { number, ..shown }));
    }

    async fn write(
        &self,
        mut sink: LinkSink,
        queue: &mut mpsc::UnboundedReceiver<Errand>,
        mut carry: mpsc::UnboundedReceiver<(u64, agent::Errand)>,
    ) -> Result<Infallible> {
        // No ping precedes the first view, so that a pong never vouches for a stale one.
        self.ping.notified().await;
        let (mut idle, mut next_ping) = (self.link.idle.subscribe(), Instant::now());
        let (mut next_look, mut carrying) = (Instant::now(), JoinSet::new());
        loop {
            let mut frames = Vec::new();
            tokio::select! {
                () = self.ping.notified() => (next_ping, next_look) = (Instant::now(), Instant::now()),
                () = self.echo.notified() => frames.push(FromAgent::Echo),
                () = sleep_until(next_ping) => {
                    next_ping = Instant::now() + agent::ping_interval(self.lease());
                    frames.push(FromAgent::Ping(self.began.elapsed().as_millis().try_into()?));
                }
                () = sleep_until(next_look) => {
                    next_look = Instant::now() + self.lease() / 6;
                    frames.extend(self.new_facts());
                }
                Some((request, waiter)) = queue.recv() => {
                    if !waiter.is_closed() {
                        let mut state = self.state.lock();
                        let id = state.next_id();
                        state.awaited.insert(id, waiter);
                        frames.push(FromAgent::Request { id, request });
                    }
                }
                Some((id, errand)) = carry.recv() => {
                    let layout = self.link.layout.clone();
                    carrying.spawn(async move {
                        let reply = errands::run(&layout, errand).await;
                        FromAgent::Ran { id, result: reply.map_err(|why| format!("{why:#}")) }
                    });
                }
                Some(frame) = carrying.join_next() => frames.push(frame?),
                Ok(()) = idle.changed() => {
                    let rested = *idle.borrow_and_update();
                    let latest = self.state.lock().latest.filter(|(number, _)| *number == rested);
                    frames.extend(latest.map(|(_, serial)| FromAgent::Idle { serial }));
                }
                () = self.link.logs.arrived() => {}
            }
            // Lines go first, so that whoever sees a hook's outcome can read its log.
            let lines = self.link.logs.take();
            if !lines.is_empty() {
                sink.feed(FromAgent::Log(lines)).await?;
            }
            for frame in frames {
                sink.feed(frame).await?;
            }
            sink.flush().await?;
        }
    }

    fn new_facts(&self) -> Option<FromAgent> {
        let mut facts = gather(self.link, self.local);
        let (id, (_, serial)) = {
            let mut state = self.state.lock();
            // Some filesystems report a different size each time that they are asked.
            facts.hardware = state.facts.hardware;
            if facts == *state.facts {
                return None;
            }
            state.facts = facts.clone().into();
            (state.next_id(), state.latest?)
        };
        let shown = self.link.shown.borrow().clone()?;
        self.show(serial, Shown { facts: facts.clone().into(), ..shown });
        Some(FromAgent::Request { id, request: Request::Facts(facts) })
    }
}

impl State {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
