//! One agent's connection: its machine's view goes out, and its requests come in.

use std::{sync::Arc, time::Duration};

use coven_api::{
    agent::{FromAgent, ToAgent},
    frames,
};
use coven_model::{
    Digest, MachineId, Refusal, Timestamp,
    agent::{self, Answer, MachineView, Request, Surroundings},
    boot::Bearer,
    log::{Level, Line},
    observed::Contact,
    text,
};
use futures_util::{FutureExt, SinkExt, StreamExt, future::BoxFuture, stream::FuturesOrdered};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{controller::Controller, errands::Round, links::Tether, live_model::LiveModel};

type Io = TokioIo<Upgraded>;

const MODULE: &str = "coven.agents";

const HELLO_WITHIN: Duration = Duration::from_secs(30);

/// Past this many unanswered requests, no more of an agent's frames are read.
const MAX_PENDING: usize = 64;

/// How often the round trip to a probe's agent is timed. The best counts.
const ECHOES: usize = 5;

struct Link {
    controller: Arc<Controller>,
    live: Arc<LiveModel>,
    machine: MachineId,
    tether: Arc<Tether>,
    sink: frames::Sink<Io, ToAgent>,
    stream: frames::Stream<Io, FromAgent>,
    /// What was sent last, and how many views have been.
    shown: Option<(Arc<MachineView>, Surroundings)>,
    serial: u64,
    echoes: Echoes,
    errands: Round,
    pending: FuturesOrdered<BoxFuture<'static, (u64, Result<Answer, Refusal>)>>,
}

#[derive(Default)]
struct Echoes {
    sent: Option<Instant>,
    took: Vec<Duration>,
}

/// Serves an agent whose certificate has the digest `key`, until either side has done.
pub async fn run(
    controller: Arc<Controller>,
    live: Arc<LiveModel>,
    io: Io,
    who: Bearer,
    key: Digest,
) {
    let (sink, mut stream) = frames::split(io);
    let Ok(Some(Ok(FromAgent::Hello { facts, via }))) = timeout(HELLO_WITHIN, stream.next()).await
    else {
        return;
    };
    let Bearer { machine, token, .. } = who;
    let joined = live.state.change(move |m| m.join(machine, key, &token, facts, Timestamp::now()));
    if let Err(refusal) = joined.await {
        return live.log.note(Level::Warning, MODULE, format!("refused an agent: {refusal}"));
    }
    let errands = live.errands.attach(machine);
    let tether = arrive(&live, machine, &via);
    let pending = FuturesOrdered::new();
    let mut link = Link {
        controller,
        live,
        machine,
        tether: tether.clone(),
        sink,
        stream,
        shown: None,
        serial: 0,
        echoes: Echoes::default(),
        errands,
        pending,
    };
    if let Some(Err(reason)) = tether.replaced.run_until_cancelled(link.converse()).await {
        link.live.links.leave(machine, &tether, || link.note_loss(&reason));
    }
}

fn arrive(live: &LiveModel, machine: MachineId, via: &str) -> Arc<Tether> {
    let via = text::excerpt(via, 300);
    let contact = Contact { connected: true, since: Timestamp::now(), via, idle_with: None };
    live.links.arrive(machine, || {
        live.observed.send_modify(|observed| drop(observed.agents.insert(machine, contact)));
    })
}

impl Link {
    fn note_loss(&self, reason: &str) {
        self.live.errands.detach(self.machine, &self.errands);
        let model = self.live.state.read();
        let life = model.machines.get(&self.machine).map(|machine| machine.life);
        self.live.observed.send_modify(|observed| match observed.agents.get_mut(&self.machine) {
            Some(contact) if life.is_some() => {
                (contact.connected, contact.since, contact.idle_with) =
                    (false, Timestamp::now(), None);
            }
            _ => drop(observed.agents.remove(&self.machine)),
        });
        if life == Some(coven_model::state::Life::Alive) {
            let message = format!("lost the agent of machine {}: {reason}", self.machine);
            self.live.log.note(Level::Warning, MODULE, message);
        }
    }

    /// How long either side may be silent.
    fn patience(&self) -> Duration {
        (self.live.state.read().info.config.leadership_lease() / 2).unsigned_abs()
    }

    /// Ends only with the reason why.
    async fn converse(&mut self) -> Result<std::convert::Infallible, String> {
        // Elections are decided inside the writer, on who is connected at that moment. So an agent
        // that has passed through it either keeps its leadership, or is shown that it has lost it.
        self.live.state.record(|_| {}).await.map_err(|e| e.to_string())?;
        let tether = self.tether.clone();
        if self.controller.registry.read().probes.contains(&self.live.uuid) {
            self.echo().await?;
        }
        let mut heard = Instant::now();
        loop {
            let deadline = heard + self.patience();
            tokio::select! {
                biased;
                Some((id, result)) = self.pending.next() => {
                    // An agent that has retired has no view left, but still needs its answer.
                    let shown = self.show().await;
                    self.send(ToAgent::Reply { id, result }).await?;
                    shown?;
                }
                frame = self.stream.next(), if self.pending.len() < MAX_PENDING => {
                    let frame = frame.and_then(Result::ok).ok_or("the connection closed")?;
                    self.receive(frame).await?;
                    heard = Instant::now();
                    if self.pending.is_empty() {
                        self.show().await?;
                    }
                }
                () = sleep_until(deadline) => return Err("it fell silent".into()),
                Some(frame) = self.errands.next() => self.send(frame).await?,
                () = tether.news(), if self.pending.is_empty() => self.show().await?,
            }
        }
    }

    async fn send(&mut self, frame: ToAgent) -> Result<(), String> {
        let sent = timeout(self.patience(), self.sink.send(frame)).await;
        sent.map_err(|_| "it stopped reading")?.map_err(|_| "the connection closed".into())
    }

    /// Sends the machine's view, if it is not the one that the agent has.
    async fn show(&mut self) -> Result<(), String> {
        if !self.tether.take_news() {
            return Ok(());
        }
        let latest = self.latest().ok_or("its machine was removed")?;
        if self.shown.as_ref() == Some(&latest) {
            return Ok(());
        }
        self.serial += 1;
        self.set_idle(None);
        let rosters = latest.0.roster_changes(self.shown.as_ref().map(|(last, _)| &**last));
        let (view, surroundings) = self.shown.insert(latest).clone();
        self.send(ToAgent::View { serial: self.serial, view, rosters, surroundings }).await
    }

    /// It lets go of the model at once, so a slow agent keeps no old state alive.
    fn latest(&self) -> Option<(Arc<MachineView>, Surroundings)> {
        let model = self.live.state.read();
        let addresses = self.controller.registry.read().addresses_for(&model.info.cloud);
        Some((Arc::new(agent::view(&model, self.machine)?), Surroundings { addresses }))
    }

    /// Notes the echo that has come back, if one has, and asks for the next.
    async fn echo(&mut self) -> Result<(), String> {
        let Echoes { sent, took } = &mut self.echoes;
        took.extend(sent.take().map(|sent| sent.elapsed()));
        if took.len() < ECHOES {
            *sent = Some(Instant::now());
            return self.send(ToAgent::Echo).await;
        }
        let best = took.iter().min().map(|best| (self.machine, *best));
        self.live.note(|observed| observed.round_trips.extend(best));
        Ok(())
    }

    fn set_idle(&self, view: Option<Arc<MachineView>>) {
        self.live.note(|observed| {
            if let Some(contact) = observed.agents.get_mut(&self.machine) {
                contact.idle_with = view;
            }
        });
    }

    async fn receive(&mut self, frame: FromAgent) -> Result<(), String> {
        match frame {
            FromAgent::Hello { .. } => return Err("it said hello twice".into()),
            FromAgent::Request { id, request } => self.carry_out(id, request),
            FromAgent::Idle { serial } if serial == self.serial => {
                self.set_idle(self.shown.as_ref().map(|(view, _)| view.clone()));
            }
            FromAgent::Idle { .. } => {}
            FromAgent::Echo if self.echoes.sent.is_some() => self.echo().await?,
            FromAgent::Echo => return Err("it sent an echo unasked".into()),
            FromAgent::Ran { id, result } => self.errands.answer(id, result),
            FromAgent::Log(lines) => self.log(lines),
            FromAgent::Ping(number) => self.send(ToAgent::Pong(number)).await?,
        }
        Ok(())
    }

    fn carry_out(&mut self, id: u64, request: Request) {
        let machine = self.machine;
        let cloud = matches!(request, Request::CloudSpec(_))
            .then(|| self.controller.registry.read().cloud_spec(self.live.uuid));
        let answer = self.live.state.change(move |m| request.apply(m, machine, Timestamp::now()));
        let answer = answer.map(|allowed| match (allowed, cloud) {
            (Ok(_), Some(spec)) => spec.map(|spec| Answer::CloudSpec(Box::new(spec))),
            (answer, _) => answer,
        });
        self.pending.push_back(answer.map(move |result| (id, result)).boxed());
    }

    /// An agent speaks only for its own units. Any other line is put down to its machine.
    fn log(&self, lines: Vec<Line>) {
        let units = self.shown.iter().flat_map(|(view, _)| view.units.keys().chain(&view.evicted));
        let own: Vec<String> = units.map(|unit| unit.tag()).collect();
        self.live.log.add(lines.into_iter().map(|line| match own.contains(&line.entity) {
            true => line,
            false => Line { entity: self.machine.tag(), ..line },
        }));
    }
}
