//! Takes a plugin's requests to a host of containers, over that machine's agent's connection.

use std::{sync::Arc, time::Duration};

use coven_api::agent::{CarriedReply, CarriedRequest, Errand, Outcome};
use coven_model::{
    MachineId, Secret,
    provider::{CloudError, ErrorKind},
};
use coven_sandbox::{Exchange, Interceptor, Reply, Request, Response};

use crate::live_model::LiveModel;

/// The endpoint that the plugin is given. No request is ever sent to it.
pub const ENDPOINT: &str = "http://host.invalid";

const PATIENCE: Duration = Duration::from_secs(60);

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
        let why = match self.live.errands.ask(self.host, Errand::Carry(request), PATIENCE).await {
            Ok(Outcome::Carried(CarriedReply { status, body })) => {
                return Ok(Response { status, headers: Vec::new(), body: body.expose().into() });
            }
            Ok(_) => "its agent answered another question".into(),
            Err(why) => why,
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
