//! Calls that name a charm.

use coven_api::calls::*;
use coven_model::{
    Refusal,
    charmhub::{Resolved, StoreBundle},
};

use super::routes::{ModelCaller, Routes};
use crate::charms;

pub fn routes(routes: Routes) -> Routes {
    routes.model_call(deploy).model_call(resolve).model_call(read_bundle).model_call(downloads)
}

async fn deploy(request: ModelCaller, deploy: Deploy) -> Result<Deployed, Refusal> {
    let source = deploy.source(&request.live.state.read());
    let charm = charms::resolve(&request, &source, &deploy.resources).await?;
    request.change(|model, context| deploy.apply(charm, model, context)).await
}

async fn resolve(request: ModelCaller, call: ResolveCharm) -> Result<Resolved, Refusal> {
    charms::look_up(&request, &call.source).await
}

async fn read_bundle(_: ModelCaller, _: ReadStoreBundle) -> Result<Option<StoreBundle>, Refusal> {
    Ok(None)
}

async fn downloads(_: ModelCaller, _: ListDownloads) -> Result<Vec<Download>, Refusal> {
    Ok(Vec::new())
}
