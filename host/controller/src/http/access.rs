//! Lets a user's request in, watches that it stays allowed, and records what it changes.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, request::Parts},
};
use coven_api::REQUEST_ID;
use coven_model::{
    Digest, ModelUuid, Refusal, RefusalKind, RequestId, Timestamp, UserName,
    access::Need,
    audit::{About, Entry, ModelLabel},
    registry::Registry,
};

use super::routes::{Caller, Failure, bearer};
use crate::controller::Controller;

/// What a route is called, and what it asks of its callers.
#[derive(Clone, Default)]
pub struct Rule {
    pub name: Arc<str>,
    pub need: Need,
    /// Whether it is known to change nothing.
    pub only_reads: bool,
}

/// The grounds on which a request was let in. They may cease to hold while it runs.
#[derive(Clone)]
pub struct Pass {
    pub session: Digest,
    pub rule: Rule,
    pub model: Option<ModelUuid>,
}

impl Pass {
    pub fn check(&self, registry: &Registry) -> Result<(), Refusal> {
        registry.admit(&self.session, self.rule.need, self.model).map(drop)
    }
}

fn request_id(headers: &HeaderMap) -> Result<RequestId, Refusal> {
    match headers.get(REQUEST_ID) {
        Some(id) => id.to_str().unwrap_or_default().parse().map_err(|e: Refusal| e.at(REQUEST_ID)),
        None => Ok(RequestId(uuid::Uuid::new_v4())),
    }
}

/// Keeps users' ids apart, so that none can claim another's receipt, or choose a model's UUID.
fn scoped(id: RequestId, user: &UserName) -> RequestId {
    let digest = ring::digest::digest(&ring::digest::SHA256, format!("{user} {id}").as_bytes());
    let bytes = digest.as_ref().first_chunk().copied().unwrap_or_default();
    RequestId(uuid::Builder::from_random_bytes(bytes).into_uuid())
}

async fn model_in_path(parts: &mut Parts) -> Result<Option<ModelUuid>, Refusal> {
    let params = RawPathParams::from_request_parts(parts, &()).await;
    let params = params.map_err(|_| Refusal::invalid("the request's path is not text"))?;
    params.iter().find(|(key, _)| *key == "model").map(|(_, uuid)| uuid.parse()).transpose()
}

impl FromRequestParts<Arc<Controller>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        controller: &Arc<Controller>,
    ) -> Result<Self, Failure> {
        let session = Digest::of(bearer(&parts.headers)?.expose());
        let user = controller.registry.read().authenticate(&session)?.clone();
        let rule = parts.extensions.get::<Rule>().cloned().unwrap_or_default();
        let pass = Pass { session, rule, model: model_in_path(parts).await? };
        let id = scoped(request_id(&parts.headers)?, &user);
        let caller = Self { controller: controller.clone(), user, id, pass };
        if let Err(refusal) = caller.recheck() {
            if !caller.pass.rule.only_reads {
                caller.audit(About::new())(Some(refusal.kind));
            }
            return Err(refusal.into());
        }
        Ok(caller)
    }
}

impl Caller {
    /// The digest of the client's token.
    pub fn session(&self) -> Digest {
        self.pass.session
    }

    /// Whether the request would be let in now.
    pub fn recheck(&self) -> Result<(), Refusal> {
        self.pass.check(&self.controller.registry.read()).map_err(|refusal| {
            // The controller may know what became of a model that has no claim.
            let missing = self.pass.model.filter(|_| refusal.kind == RefusalKind::NotFound);
            missing.and_then(|model| self.controller.model(model).err()).unwrap_or(refusal)
        })
    }

    /// Ends when the request would no longer be let in, and says why.
    pub fn lapse(&self) -> impl Future<Output = Refusal> + Send + use<> {
        let (mut states, caller) = (self.controller.registry.watch(), self.clone());
        async move {
            loop {
                states.mark_unchanged();
                if let Err(refusal) = caller.recheck() {
                    return refusal;
                }
                if states.changed().await.is_err() {
                    return Refusal::unavailable("the controller is stopping");
                }
            }
        }
    }

    /// Begins an entry in the audit log, which the request's outcome ends.
    pub fn audit(&self, about: About) -> impl FnOnce(Option<RefusalKind>) + Send + use<> {
        let (controller, registry) = (self.controller.clone(), self.controller.registry.read());
        let model = ModelLabel::of(&registry, &self.user, self.pass.model, &about);
        let (user, call) = (self.user.clone(), self.pass.rule.name.to_string());
        move |refused| {
            controller.audit.add(&Entry {
                at: Timestamp::now(),
                user,
                call,
                model,
                about,
                refused,
            });
        }
    }
}
