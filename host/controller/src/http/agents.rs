//! The routes for machines: first boot's download, and the agent's connection.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Path, Request},
    http::{
        Method, StatusCode,
        header::{CONNECTION, UPGRADE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use coven_api::agent::{CONNECT_PATH, PROTOCOL};
use coven_model::{
    Arch, Digest, Refusal, RefusalKind,
    boot::{AGENT_ROUTE, Bearer},
};
use hyper_util::rt::TokioIo;

use super::{
    ClientKey, blobs,
    openapi::BYTES,
    routes::{Failure, Need, Routes, Shape, bearer},
};
use crate::{agent_link, controller::Controller, live_model::LiveModel};

pub fn routes(routes: Routes) -> Routes {
    let link = Shape::empty(StatusCode::SWITCHING_PROTOCOLS, "Becomes an agent's connection");
    let program = Shape::giving(BYTES, "Gives a new machine its agent");
    let routes = routes.need(Need::Machine).raw(Method::GET, CONNECT_PATH, link, connect);
    routes.raw(Method::GET, &format!("{AGENT_ROUTE}{{arch}}"), program, download_agent)
}

/// A request from a machine: by its agent's key or, until it has one, by its join token.
pub struct MachineCaller {
    pub controller: Arc<Controller>,
    pub live: Arc<LiveModel>,
    pub who: Bearer,
    pub key: Option<Digest>,
}

impl FromRequestParts<Arc<Controller>> for MachineCaller {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        controller: &Arc<Controller>,
    ) -> Result<Self, Failure> {
        let unknown =
            || Refusal::new(RefusalKind::Unauthenticated, "this is no machine of this controller");
        let who: Bearer = bearer(&parts.headers)?.expose().parse().map_err(|_| unknown())?;
        let live = controller.model(who.model).map_err(|why| match why.elsewhere {
            Some(_) => why,
            None => (controller.registry.read().departure(who.model))
                .map_or_else(unknown, |it| it.redirect()),
        })?;
        let key = parts.extensions.get::<ClientKey>().and_then(|key| key.0);
        live.state.read().admit(who.machine, key, &who.token)?;
        live.state.closed().map_or(Ok(()), Err)?;
        Ok(Self { controller: controller.clone(), live, who, key })
    }
}

async fn connect(caller: MachineCaller, mut request: Request) -> Result<Response, Failure> {
    let MachineCaller { controller, live, who, key } = caller;
    let key = key.ok_or_else(|| {
        Refusal::new(RefusalKind::Unauthenticated, "an agent must present its certificate")
    })?;
    if request.headers().get(UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err(Refusal::unsupported(format!("this controller speaks {PROTOCOL}")).into());
    }
    let upgrade = hyper::upgrade::on(&mut request);
    live.clone().spawn_on(&tokio::runtime::Handle::current(), async move {
        if let Ok(io) = upgrade.await {
            agent_link::run(controller, live, TokioIo::new(io), who, key).await;
        }
    });
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

async fn download_agent(
    caller: MachineCaller,
    Path(arch): Path<String>,
) -> Result<Response, Failure> {
    let arch: Arch = arch.parse()?;
    let agents = caller.controller.registry.read().agents_for(&caller.live.state.read());
    let digest = agents.get(&arch).copied();
    let digest = digest.ok_or_else(|| Refusal::not_found(format!("an agent for {arch}")))?;
    blobs::stream(&caller.controller, digest).await
}
