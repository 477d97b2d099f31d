//! The rules of the contract, in the order in which they are tried.

use std::{collections::BTreeSet, slice::from_ref};

use coven_model::provider::{CloudError, ErrorKind, Owner, Progress, Started};

use crate::{
    calls::Launched,
    kit::{Halt, Kit, Party, Step, kind_name},
    wire::Fault,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Check,
    Credential,
    Zones,
    Start,
    Listing,
    StartTwice,
    BootLog,
    Firewall,
    Throttling,
    Keep,
    Stop,
    LostReplies,
    Strangers,
    CleanUp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Holds,
    Broken(String),
    Skipped(String),
}

impl Rule {
    const ALL: [Self; 14] = [
        Self::Check,
        Self::Credential,
        Self::Zones,
        Self::Start,
        Self::Listing,
        Self::StartTwice,
        Self::BootLog,
        Self::Firewall,
        Self::Throttling,
        Self::Keep,
        Self::Stop,
        Self::LostReplies,
        Self::Strangers,
        Self::CleanUp,
    ];

    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn demand(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Check => ("check", "the endpoint and the credential are accepted"),
            Self::Credential => ("credential", "a wrong secret is `unauthorized`"),
            Self::Zones => ("zones", "zones have distinct names"),
            Self::Start => ("start", "an instance starts"),
            Self::Listing => ("listing", "it is listed, with its key and marks"),
            Self::StartTwice => ("start-twice", "a second start with its key makes nothing new"),
            Self::BootLog => ("boot-log", "its boot log can be read"),
            Self::Firewall => ("firewall", "a group can be set, changed and removed, twice each"),
            Self::Throttling => ("throttling", "a 429 is `transient`"),
            Self::Keep => ("keep", "a stop spares other keys, and the ids in `keep`"),
            Self::Stop => ("stop", "a stop removes the instance, and can be repeated"),
            Self::LostReplies => ("lost-replies", "a start and a stop survive lost replies"),
            Self::Strangers => ("strangers", "a stranger's instance is not listed or stopped"),
            Self::CleanUp => ("clean-up", "a clean-up can be repeated, and spares strangers"),
        }
    }

    /// Whether no later rule can be judged without it.
    fn is_vital(self) -> bool {
        matches!(self, Self::Check | Self::Start | Self::Listing)
    }
}

/// The instances that earlier rules have left for later ones.
#[derive(Default)]
struct Standing {
    own: Option<Launched>,
    strangers: Option<Launched>,
}

fn needed(launched: &Option<Launched>) -> Step<&Launched> {
    launched.as_ref().ok_or_else(|| Halt::Skipped("a broken rule has left no instance".into()))
}

impl Kit {
    /// Reports on each rule in turn. False if it was interrupted. Call `tidy` afterwards.
    pub async fn run(&self, mut report: impl FnMut(Rule, Verdict)) -> bool {
        let mut standing = Standing::default();
        let mut obstacle: Option<Rule> = None;
        for rule in Rule::ALL {
            if let Some(broken) = obstacle {
                report(rule, Verdict::Skipped(format!("it needs `{}` to hold", broken.name())));
                continue;
            }
            let verdict = match Box::pin(self.apply(rule, &mut standing)).await {
                Ok(()) => Verdict::Holds,
                Err(Halt::Interrupted) => return false,
                Err(Halt::Skipped(why)) => Verdict::Skipped(why),
                Err(halt) => {
                    obstacle = (rule.is_vital() || self.wire.strayed().is_some()).then_some(rule);
                    Verdict::Broken(halt.describe())
                }
            };
            report(rule, verdict);
        }
        true
    }

    async fn apply(&self, rule: Rule, standing: &mut Standing) -> Step {
        let own = &self.own;
        match rule {
            Rule::Check => self.check().await,
            Rule::Credential => self.credential().await,
            Rule::Zones => self.zones().await,
            Rule::Start => {
                standing.own = Some(self.launch(own, Fault::None).await?);
                Ok(())
            }
            Rule::Listing => self.listing(needed(&standing.own)?).await,
            Rule::StartTwice => self.start_twice(needed(&standing.own)?).await,
            Rule::BootLog => self.boot_log(needed(&standing.own)?).await,
            Rule::Firewall => self.firewall(needed(&standing.own)?).await,
            Rule::Throttling => self.throttling(needed(&standing.own)?).await,
            Rule::Keep => {
                let launched = standing.own.take();
                self.keep(needed(&launched)?).await?;
                standing.own = launched;
                Ok(())
            }
            Rule::Stop => self.stop_twice(needed(&standing.own)?).await,
            Rule::LostReplies => self.lost_replies().await,
            Rule::Strangers => {
                let theirs = self.launch(&self.stranger, Fault::None).await?;
                self.strangers(&theirs).await?;
                standing.strangers = Some(theirs);
                Ok(())
            }
            Rule::CleanUp => self.clean_up_twice(standing.strangers.as_ref()).await,
        }
    }

    /// Asked only once, so that a wrong endpoint is reported at once.
    async fn check(&self) -> Step {
        let (outcome, _) = self.once(Fault::None, self.own.provider.check()).await?;
        outcome.map_err(|error| Halt::Failed("check", error))
    }

    /// Asked only once each, since a cloud may lock an account after a few wrong passwords.
    async fn credential(&self) -> Step {
        let Some(impostor) = &self.impostor else {
            return Err(Halt::Skipped("the credential has no secret to get wrong".into()));
        };
        let (checked, _) = self.once(Fault::None, impostor.check()).await?;
        expect_error("check", checked.err(), ErrorKind::Unauthorized)?;
        let (listed, _) = self.once(Fault::None, impostor.instances(Owner::Model)).await?;
        expect_error("instances", listed.err(), ErrorKind::Unauthorized)
    }

    async fn zones(&self) -> Step {
        let zones = self.insist("zones", async || self.own.provider.zones().await).await?;
        let mut names = BTreeSet::new();
        for zone in &zones {
            if !names.insert(&zone.name) {
                return Err(Halt::Broken(format!("zone {:?} is listed twice", zone.name)));
            }
        }
        Ok(())
    }

    async fn listing(&self, Launched { spec, id }: &Launched) -> Step {
        for of in [Owner::Model, Owner::Controller] {
            let found = self.await_listed(&self.own, of, id).await?;
            if found.key != spec.key {
                let why = format!("instance {id} has the key {}, and not {}", found.key, spec.key);
                return Err(Halt::Broken(why));
            }
            if let (Some(zone), Some(asked)) = (&found.zone, &spec.zone)
                && zone != asked
            {
                return Err(Halt::Broken(format!("instance {id} is in {zone}, and not {asked}")));
            }
        }
        Ok(())
    }

    async fn start_twice(&self, Launched { spec, id }: &Launched) -> Step {
        let again = self.start(&self.own, spec, Fault::None).await?;
        if again != *id {
            return Err(Halt::Broken(format!("one key gave instance {id}, and then {again}")));
        }
        self.at_most_one(&self.own, &spec.key).await
    }

    async fn boot_log(&self, Launched { id, .. }: &Launched) -> Step {
        match self.insist("boot-log", async || self.own.provider.boot_log(id).await).await {
            Err(Halt::Failed(_, error)) if error.kind == ErrorKind::Unsupported => {
                Err(Halt::Skipped(error.message))
            }
            outcome => outcome.map(drop),
        }
    }

    async fn firewall(&self, Launched { id, .. }: &Launched) -> Step {
        if !self.own.provider.has_firewall() {
            return Err(Halt::Skipped("the plugin exports none".into()));
        }
        let members = from_ref(id);
        for (ids, ports) in
            [(members, vec![80, 443]), (members, vec![443]), (&members[..0], vec![])]
        {
            for _ in 0..2 {
                self.set_ingress(&self.own, "app-trial", ids, &ports).await?;
            }
        }
        Ok(())
    }

    async fn throttling(&self, Launched { spec, .. }: &Launched) -> Step {
        let (provider, fault) = (&self.own.provider, Fault::Throttle);
        let (outcome, struck) = self.once(fault, provider.check()).await?;
        let mut outcomes = vec![("check", outcome.err(), struck)];
        let (outcome, struck) = self.once(fault, provider.instances(Owner::Model)).await?;
        outcomes.push(("instances", outcome.err(), struck));
        // To say that it is still working is as good as an error: the controller calls again.
        let (outcome, struck) = self.once(fault, provider.start(spec, &[])).await?;
        let working = matches!(outcome, Ok(Started::Working { .. }));
        outcomes.push(("start", outcome.err(), struck && !working));
        let (outcome, struck) = self.once(fault, provider.stop(from_ref(&spec.key), &[])).await?;
        let working = matches!(outcome, Ok(Progress::Working(_)));
        outcomes.push(("stop", outcome.err(), struck && !working));

        for (name, error, judged) in outcomes {
            if judged {
                expect_error(name, error, ErrorKind::Transient)?;
            }
        }
        Ok(())
    }

    async fn keep(&self, launched: &Launched) -> Step {
        let (own, Launched { spec, id }) = (&self.own, launched);
        self.stop(own, &[self.new_spec(own).key], &[], Fault::None).await?;
        self.survived(own, launched, "a stop of another key").await?;
        self.stop(own, from_ref(&spec.key), from_ref(id), Fault::None).await?;
        self.survived(own, launched, "a stop that had it in `keep`").await
    }

    async fn stop_twice(&self, Launched { spec, .. }: &Launched) -> Step {
        let keys = from_ref(&spec.key);
        self.stop(&self.own, keys, &[], Fault::None).await?;
        self.await_gone(&self.own, keys).await?;
        match self.stop(&self.own, keys, &[], Fault::None).await {
            Err(halt @ Halt::Failed(..)) => {
                Err(Halt::Broken(format!("the second time, {}", halt.describe())))
            }
            outcome => outcome,
        }
    }

    async fn lost_replies(&self) -> Step {
        let own = &self.own;
        let Launched { spec, id } = self.launch(own, Fault::LoseReplies).await?;
        self.await_listed(own, Owner::Model, &id).await?;
        self.at_most_one(own, &spec.key).await?;
        self.stop(own, from_ref(&spec.key), &[], Fault::LoseReplies).await?;
        self.await_gone(own, from_ref(&spec.key)).await?;
        match self.wire.losses() {
            0 => Err(Halt::Skipped("the plugin sends nothing but GET and HEAD".into())),
            _ => Ok(()),
        }
    }

    async fn strangers(&self, theirs: &Launched) -> Step {
        let Launched { spec, id } = theirs;
        self.await_listed(&self.stranger, Owner::Model, id).await?;
        for of in [Owner::Model, Owner::Controller] {
            if self.living(&self.own, of).await?.iter().any(|instance| instance.id == *id) {
                return Err(Halt::Broken(format!(
                    "a stranger's instance, {id}, is listed as ours"
                )));
            }
        }
        self.stop(&self.own, from_ref(&spec.key), &[], Fault::None).await?;
        self.survived(&self.stranger, theirs, "another model's stop").await
    }

    async fn clean_up_twice(&self, theirs: Option<&Launched>) -> Step {
        // A model is cleaned up only once it has no instances, and a broken rule may have left some.
        let living = self.living(&self.own, Owner::Model).await?;
        let keys: Vec<_> = living.into_iter().map(|instance| instance.key).collect();
        if !keys.is_empty() {
            self.stop(&self.own, &keys, &[], Fault::None).await?;
        }
        self.clean_up(&self.own).await?;
        self.clean_up(&self.own).await?;
        match theirs {
            Some(theirs) => self.survived(&self.stranger, theirs, "another model's clean-up").await,
            None => Err(Halt::Skipped("a broken rule has left no stranger".into())),
        }
    }

    async fn survived(&self, party: &Party, Launched { id, .. }: &Launched, what: &str) -> Step {
        match self.living(party, Owner::Model).await?.iter().any(|instance| instance.id == *id) {
            true => Ok(()),
            false => Err(Halt::Broken(format!("instance {id} was removed by {what}"))),
        }
    }
}

fn expect_error(name: &'static str, error: Option<CloudError>, wanted: ErrorKind) -> Step {
    match error {
        Some(error) if error.kind == wanted => Ok(()),
        Some(error) => Err(Halt::Failed(name, error)),
        None => {
            let wanted = kind_name(wanted);
            Err(Halt::Broken(format!("`{name}` succeeded, and should have failed as `{wanted}`")))
        }
    }
}
