//! Answers a consumer, whether it is in this controller or another.

use std::{sync::Arc, time::Duration};

use coven_api::ModelCall;
use coven_model::{
    Digest, Model, ModelUuid, Refusal, RefusalKind, Secret, Timestamp,
    offers::{Exchange, Pass, Publication},
};

use crate::{controller::Controller, live_model::LiveModel};

/// How long a consumer is kept waiting for news.
const WAIT: Duration = Duration::from_secs(25);

/// A call that a consumer makes to an offering model.
pub trait FarCall: ModelCall + Sync {
    fn answer(self, visit: Visit) -> impl Future<Output = Result<Self::Reply, Refusal>> + Send;
}

/// A request from the holder of a pass.
pub struct Visit {
    pub controller: Arc<Controller>,
    pub live: Arc<LiveModel>,
    pub pass: Digest,
}

/// A model that does not exist is answered like a token that is not known.
fn offering(controller: &Controller, model: ModelUuid) -> Result<Arc<LiveModel>, Refusal> {
    controller.model(model).map_err(|refusal| match refusal.kind {
        RefusalKind::NotFound => Pass::unknown(),
        _ => refusal,
    })
}

impl Visit {
    pub fn admit(
        controller: &Arc<Controller>,
        model: ModelUuid,
        token: &Secret,
    ) -> Result<Self, Refusal> {
        let (live, pass) = (offering(controller, model)?, Digest::of(token.expose()));
        live.state.read().pass(pass)?;
        Ok(Self { controller: controller.clone(), live, pass })
    }

    async fn publication_unlike(&self, known: Option<Digest>) -> Result<Publication, Refusal> {
        let mut users = self.controller.registry.watch();
        loop {
            // Looked up each time, since the model may move away meanwhile.
            let registry = users.borrow_and_update().clone();
            let mut state = offering(&self.controller, self.live.uuid)?.state.watch();
            let model = state.borrow_and_update().clone();
            let publication = model.publication(self.pass, &registry)?;
            if known.is_none_or(|known| known != publication.digest) {
                return Ok(publication);
            }
            tokio::select! {
                _ = state.changed() => {}
                why = self.live.handed_over() => return Err(why),
                Ok(()) = users.changed() => {}
            }
            tokio::time::sleep(super::PAUSE).await;
        }
    }
}

impl FarCall for Exchange {
    async fn answer(self, visit: Visit) -> Result<Option<Publication>, Refusal> {
        let (pass, users) = (visit.pass, visit.controller.registry.watch());
        match self {
            Self::Tell { revision, report } => {
                let hear = move |model: &mut Model| {
                    let registry = users.borrow().clone();
                    model.hear_consumer(pass, (revision, report), &registry, Timestamp::now())
                };
                visit.live.state.change(hear).await?;
                visit.publication_unlike(None).await.map(Some)
            }
            Self::Ask { known } => {
                tokio::time::timeout(WAIT, visit.publication_unlike(known)).await.ok().transpose()
            }
            Self::Leave => {
                visit.live.state.record(move |model| model.end_pass(pass)).await.map(|()| None)
            }
        }
    }
}
