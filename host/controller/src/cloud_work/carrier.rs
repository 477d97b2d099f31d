//! Takes a plugin's requests to a host of containers, over that machine's agent's connection.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use coven_api::agent::{CarriedReply, CarriedRequest, ToAgent};
use coven_model::{
    MachineId, Secret,
    provider::{CloudError, ErrorKind},
    text,
};
use coven_sandbox::{Exchange, Interceptor, Reply, Request, Response};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::live_model::LiveModel;

/// The endpoint that the plugin is given. No request is ever sent to it.
pub const ENDPOINT: &str = "http://host.invalid";

const PATIENCE: Duration = Duration::from_secs(60);

type Waiter = oneshot::Sender<Result<CarriedReply, String>>;
type Errand = (CarriedRequest, Waiter);

/// For each machine, the way to its agent's latest connection.
#[derive(Default)]
pub struct Carriers(Mutex<BTreeMap<MachineId, mpsc::UnboundedSender<Errand>>>);

/// One connection's share of the work. Dropping it fails what is outstanding.
pub struct Errands {
    way_in: mpsc::UnboundedSender<Errand>,
    queue: mpsc::UnboundedReceiver<Errand>,
    awaited: BTreeMap<u64, Waiter>,
    last_id: u64,
}

impl Carriers {
    pub fn attach(&self, machine: MachineId) -> Errands {
        let (way_in, queue) = mpsc::unbounded_channel();
        self.0.lock().insert(machine, way_in.clone());
        Errands { way_in, queue, awaited: BTreeMap::new(), last_id: 0 }
    }

    /// Unless a later connection has taken its place.
    pub fn detach(&self, machine: MachineId, errands: &Errands) {
        let mut all = self.0.lock();
        if all.get(&machine).is_some_and(|latest| latest.same_channel(&errands.way_in)) {
            all.remove(&machine);
        }
    }
}

impl Errands {
    pub async fn next(&mut self) -> Option<ToAgent> {
        let (request, waiter) = self.queue.recv().await?;
        self.awaited.retain(|_, waiter| !waiter.is_closed());
        self.last_id += 1;
        self.awaited.insert(self.last_id, waiter);
        Some(ToAgent::Carry { id: self.last_id, request })
    }

    pub fn answer(&mut self, id: u64, result: Result<CarriedReply, String>) {
        if let Some(waiter) = self.awaited.remove(&id) {
            drop(waiter.send(result));
        }
    }
}

pub struct Carrier {
    pub live: Arc<LiveModel>,
    pub host: MachineId,
}

impl Interceptor for Carrier {
    fn intercept<'a>(&'a self, exchange: Exchange<'a>, _: Reply<'a>) -> Reply<'a> {
        Box::pin(async move {
            match exchange {
                Exchange::Send(request) => self.carry(permit(request)?).await,
                Exchange::LoginReply => {
                    Err(CloudError::new(ErrorKind::Unsupported, "a host has no login"))
                }
            }
        })
    }
}

impl Carrier {
    async fn carry(&self, request: CarriedRequest) -> Result<Response, CloudError> {
        let (waiter, answer) = oneshot::channel();
        let agent = self.live.carriers.0.lock().get(&self.host).cloned();
        // Without an agent the waiter is dropped, as it is when a connection ends.
        drop(agent.map(move |agent| agent.send((request, waiter))));
        let why = match timeout(PATIENCE, answer).await {
            Ok(Ok(Ok(CarriedReply { status, body }))) => {
                return Ok(Response { status, headers: Vec::new(), body: body.expose().into() });
            }
            Ok(Ok(Err(why))) => text::shorten(&text::printable(&why), 500).into_owned(),
            Ok(Err(_)) => "its agent is not connected".into(),
            Err(_) => "timed out".into(),
        };
        let message = format!("no reply from machine {}: {why}", self.host);
        Err(CloudError::new(ErrorKind::Unreachable, message))
    }
}

fn permit(request: &Request) -> Result<CarriedRequest, CloudError> {
    let path = request.url.strip_prefix(ENDPOINT).filter(|path| path.starts_with('/'));
    match (path, str::from_utf8(&request.body)) {
        (Some(path), Ok(body)) => Ok(CarriedRequest {
            method: request.method.clone(),
            path: path.into(),
            body: Secret::new(body),
        }),
        _ => Err(CloudError::new(
            ErrorKind::Denied,
            "for a container, a plugin may send only text, and only to its endpoint",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requests_for_the_endpoint_are_carried() {
        let path = |url: &str| {
            let request =
                Request { method: "GET".into(), url: url.into(), headers: vec![], body: vec![] };
            permit(&request).map(|carried| carried.path).map_err(|error| error.kind)
        };
        assert_eq!(path("http://host.invalid/1.0?a=b"), Ok("/1.0?a=b".into()));
        for url in
            ["http://other.invalid/", "http://host.invalid:1/", "http://host.invalid@a.invalid/"]
        {
            assert_eq!(path(url), Err(ErrorKind::Denied), "{url}");
        }
    }
}
