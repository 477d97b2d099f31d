use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use clap::Args;
use coven_api::calls::ShowStatus;
use coven_model::{
    Refusal, RefusalKind, SignedDuration,
    state::Entity,
    status::{Status, Unsettled},
    text,
};

use crate::{
    error::{Error, Result},
    session::{Model, ModelFlag},
    status::problems,
    ui::{self, Progress},
};

/// The pause between looks grows with the time spent, between these.
pub(super) const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));

/// Wait until a model has settled
///
/// A model has settled when every machine's agent is connected and has no hook left to run, and
/// nothing is being started or removed. A unit that is blocked or waiting, but idle, has settled.
///
/// On a failed hook or a machine that cannot start, or at the timeout, it names what is in the
/// way and exits with status 1. It waits through a restart of the controller.
#[derive(Args)]
#[command(after_help = "Examples:\n  coven wait\n  coven wait --timeout 30m\n  coven wait db")]
pub struct Wait {
    /// Wait only for what matches, as in `coven status`
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// How long to wait
    #[arg(long, default_value = "10m", value_parser = text::duration)]
    timeout: SignedDuration,
    #[command(flatten)]
    model: ModelFlag,
}

impl Wait {
    pub async fn run(self) -> Result {
        let model = self.model.open().await?;
        until_settled(&model, self.patterns, self.timeout).await?;
        ui::note(format!("Model \"{}\" has settled.", model.summary.name));
        Ok(())
    }
}

pub async fn until_settled(
    model: &Model,
    patterns: Vec<String>,
    timeout: SignedDuration,
) -> Result {
    let began = Instant::now();
    let call = ShowStatus { patterns };
    let mut progress = Progress::new();
    let mut matched = call.patterns.is_empty();
    loop {
        let asked = Instant::now();
        let seen = match model.call(&call).await {
            Ok(status) => Ok(status),
            Err(Error::Refused(why)) if why.kind == RefusalKind::Unavailable => Err(why),
            Err(error) => return Err(error),
        };
        if let Ok(status) = &seen {
            matched |= !status.is_empty();
            if !matched {
                let patterns = text::list(&call.patterns);
                let refusal = Refusal::invalid(format!("nothing matches {patterns}"));
                return Err(refusal.hint("`coven status` shows what the model has").into());
            }
            if status.unsettled.is_empty() {
                return Ok(());
            }
            if status.problems.iter().any(|problem| problem.fatal) {
                return Err(in_the_way("the model cannot settle without help", status).into());
            }
        }
        let left = timeout.unsigned_abs().saturating_sub(began.elapsed());
        if left.is_zero() {
            let timed_out = format!("timed out after {timeout:#}");
            let refusal =
                seen.map_or_else(|why| why.at(&timed_out), |s| in_the_way(&timed_out, &s));
            return Err(refusal.into());
        }
        let awaited = seen.map_or("the controller".into(), |status| awaited(&status.unsettled));
        progress.step(format!("Waiting for {awaited}"));
        // A large model, whose status is slow to derive, is asked less often.
        let pause = (began.elapsed() / 20).max(asked.elapsed()).clamp(PAUSES.0, PAUSES.1);
        tokio::time::sleep(pause.min(left)).await;
    }
}

/// Such as `2 machines, 3 units`. It has no times in it, so a pipe gets a line only on a change.
fn awaited(unsettled: &[Unsettled]) -> String {
    let noun = |item: &Unsettled| match item.entity {
        Some(Entity::Machine(_)) => Some("machine"),
        Some(Entity::Application(_)) => Some("application"),
        Some(Entity::Unit(_)) => Some("unit"),
        None => None,
    };
    let nouns: Vec<_> = unsettled.iter().filter_map(noun).collect();
    match (unsettled.first(), nouns.is_empty()) {
        (Some(first), true) => format!("the {first}"),
        _ => text::list(nouns.chunk_by(PartialEq::eq).map(|same| ui::count(same.len(), same[0]))),
    }
}

fn in_the_way(what: &str, status: &Status) -> Refusal {
    let explained: BTreeSet<_> = status.problems.iter().flat_map(|p| &p.entities).collect();
    let mut others = status.unsettled.clone();
    others.retain(|item| item.entity.as_ref().is_none_or(|entity| !explained.contains(entity)));
    let (others, problems) = (problems::unsettled(&others), problems::plain(&status.problems));
    let text = format!("{what}:\n{others}{problems}");
    Refusal::conflict(text.trim_end()).hint("`coven why` shows the timeline and the evidence")
}
