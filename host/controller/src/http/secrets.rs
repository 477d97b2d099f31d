//! Calls about a model's secrets. No reply that is kept as a receipt has content in it.

use coven_api::calls::*;
use coven_model::{
    Model, Refusal,
    secrets::{Content, Metadata, SecretUri},
};

use super::routes::{ModelCaller, Need, Routes};
use crate::random;

pub fn routes(routes: Routes) -> Routes {
    routes
        .need(Need::Read)
        .model_call(list)
        .model_call(show)
        .need(Need::Write)
        .model_call(add)
        .command::<UpdateSecret>()
        .command::<RemoveSecret>()
        .command::<GrantSecret>()
        .command::<RevokeSecret>()
        .need(Need::Admin)
        .model_call(reveal)
}

fn details(model: &Model, uri: SecretUri, metadata: &Metadata) -> SecretDetails {
    let ids = metadata.grants.iter().filter_map(|grant| grant.relation);
    let relations = ids.filter_map(|id| Some((id, model.relations.get(&id)?.clone()))).collect();
    SecretDetails { uri, metadata: metadata.clone(), relations }
}

async fn list(request: ModelCaller, _: ListSecrets) -> Result<Vec<SecretDetails>, Refusal> {
    let model = request.live.state.read();
    let own = model.secrets.iter().filter(|(uri, _)| uri.source.is_none());
    Ok(own.map(|(uri, metadata)| details(&model, *uri, metadata)).collect())
}

async fn show(request: ModelCaller, call: ShowSecret) -> Result<SecretDetails, Refusal> {
    let model = request.live.state.read();
    let uri = model.find_secret(&call.secret)?;
    Ok(details(&model, uri, model.secret(uri)?))
}

async fn reveal(request: ModelCaller, call: RevealSecret) -> Result<Content, Refusal> {
    let model = request.live.state.read();
    model.secret_content(call.uri.seen_from(model.info.uuid), call.revision).cloned()
}

async fn add(request: ModelCaller, call: AddSecret) -> Result<SecretUri, Refusal> {
    let id = random::secret_id()?;
    request.change(move |model, context| call.apply(id, model, context)).await
}
