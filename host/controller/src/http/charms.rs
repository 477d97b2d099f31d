//! Calls that name a charm.

use coven_api::calls::*;
use coven_model::{
    Refusal, RefusalKind,
    charmhub::{CharmSource, Resolved, StoreBundle, StoreQuery},
};

use super::routes::{ModelCaller, Need, Routes};
use crate::charms;

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Write)
        .model_call(deploy)
        .model_call(resolve)
        .model_call(read_bundle)
        .model_call(downloads)
}

async fn deploy(request: ModelCaller, deploy: Deploy) -> Result<Deployed, Refusal> {
    let source = deploy.source(&request.live.state.read());
    let charm = match (charms::resolve(&request, &source, &deploy.resources).await, source) {
        // A base that is insisted on gets the revision for another.
        (Err(why), CharmSource::Store(query))
            if deploy.force && why.kind == RefusalKind::NotFound =>
        {
            let any_base = CharmSource::Store(StoreQuery { base: None, ..query });
            charms::resolve(&request, &any_base, &deploy.resources).await?
        }
        (resolved, _) => resolved?,
    };
    request.change(|model, context| deploy.apply(charm, model, context)).await
}

async fn resolve(request: ModelCaller, call: ResolveCharm) -> Result<Resolved, Refusal> {
    charms::look_up(&request, &call.source).await
}

async fn read_bundle(
    request: ModelCaller,
    call: ReadStoreBundle,
) -> Result<Option<StoreBundle>, Refusal> {
    charms::bundle(&request, &call.query).await
}

async fn downloads(request: ModelCaller, _: ListDownloads) -> Result<Vec<Download>, Refusal> {
    Ok(request.caller.controller.downloads.list(request.live.uuid))
}
