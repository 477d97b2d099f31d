//! What a client says of the models that are leaving a controller, or have left it.

use coven_api::calls::ListMigrations;
use coven_model::{Refusal, Whereabouts};

use crate::{
    error::Result,
    files::Controllers,
    session::{Controller, ModelId},
};

/// How to get to a model that is now on another controller.
pub fn hint(to: &Whereabouts, model: &str) -> String {
    let known = Controllers::load().unwrap_or_default().controllers;
    match known.iter().find(|(_, account)| account.uuid == to.uuid) {
        Some((name, _)) => format!("use it there, with `coven switch {name}:{model}`"),
        None => format!(
            "that is at {}; ask one of its superusers for an account, and run `coven register`",
            coven_model::text::list(&to.addresses)
        ),
    }
}

impl Controller {
    /// Says where a model went, if it is one that has left.
    pub async fn trace(&self, wanted: &ModelId) -> Option<Refusal> {
        let all = self.call(&ListMigrations {}).await.ok()?.outgoing;
        let found = all.into_iter().find(|it| {
            it.phase.has_left() && wanted.names(it.model, &it.owner, &it.name, &self.account.user)
        })?;
        let (name, to) = (&found.name, &found.target);
        let message = format!("model \"{name}\" has moved to controller \"{}\"", to.name);
        // It may have another name there.
        Some(Refusal::conflict(message).hint(hint(to, &found.model.to_string())))
    }

    /// Why it must not be destroyed, while a migration depends on its answers.
    pub async fn needed_for_migration(&self) -> Result<Option<Refusal>> {
        let all = self.call(&ListMigrations {}).await?;
        let leaving = all.outgoing.iter().filter(|it| !it.phase.is_over() && it.failure.is_none());
        let leaving = leaving.map(|it| {
            format!("model \"{}\" is moving to \"{}\": {}", it.name, it.target.name, it.progress)
        });
        let arriving = all.incoming.iter();
        let arriving =
            arriving.map(|it| format!("model \"{}\" is moving in from \"{}\"", it.name, it.source));
        Ok(leaving.chain(arriving).next().map(|why| {
            Refusal::conflict(format!("controller \"{}\" is needed while {why}", self.name))
                .hint("let it finish; before the decision, `coven migrate MODEL --abort` stops it")
        }))
    }
}
