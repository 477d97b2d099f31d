//! Finds the revision that a query stands for, and where its files are.

use coven_model::{
    AppName, Arch, Base, Refusal, RefusalKind, ResourceName,
    charmhub::{
        Channel, Kind, Origin, Package, Place, Release, StoreQuery, not_released, preference,
    },
    resource::{Resource, ResourceKind},
    text,
};
use serde_json::{Value, json};

use crate::{
    Charmhub, File,
    wire::{self, Entity, Outcome, Platform, Results, Revisions, StoreResource},
};

const FIELDS: [&str; 8] =
    ["bases", "download", "id", "metadata-yaml", "name", "resources", "revision", "type"];

/// The codes with which the store says that it has the name, but not for this channel or base.
const ELSEWHERE: [&str; 4] =
    ["invalid-charm-base", "revision-not-found", "channel-not-found", "invalid-channel"];

pub struct Located {
    pub package: Package,
    pub archive: File,
    /// Its `metadata.yaml`, by which it can be judged before it is fetched.
    pub metadata: String,
    /// Images too.
    pub resources: Vec<StoreResource>,
}

impl StoreResource {
    pub fn file(&self) -> File {
        File::new(format!("resource {:?}", self.name), self.download.clone())
    }

    pub fn record(&self) -> Resource {
        let (blob, size) = (self.download.digest, self.download.size);
        Resource { blob, size, revision: Some(self.revision) }
    }
}

/// What the store has for one action.
struct Answer {
    entity: Entity,
    /// The channel that it was found in, which may be a safer one than was asked for.
    found_in: Option<Channel>,
}

impl Charmhub {
    pub async fn locate(&self, query: &StoreQuery) -> Result<Located, Refusal> {
        let (answer, base, arch) = match query.revision {
            Some(revision) => self.by_revision(query, revision).await?,
            None => {
                let (answer, base) = self.by_channel(query).await?;
                (answer, base, query.arch())
            }
        };
        let Answer { entity, found_in } = answer;
        let track = found_in.as_ref().and_then(Channel::track).unwrap_or("latest");
        let channel = query.channel.clone().unwrap_or_default().or_track(track);
        let files = entity.resources.iter().filter(|it| it.kind == ResourceKind::File);
        let package = Package {
            kind: entity.kind,
            bases: bases(entity.bases.iter().flatten(), arch).collect(),
            archive: entity.download.digest,
            size: entity.download.size,
            resources: files.filter_map(|it| Some((it.name.parse().ok()?, it.record()))).collect(),
            release: Release {
                name: query.name.clone(),
                revision: entity.revision,
                base: base.filter(|_| entity.kind == Kind::Charm),
                origin: Origin { id: entity.id, channel, arch },
            },
        };
        let archive = File::new(package.to_string(), entity.download);
        Ok(Located {
            package,
            archive,
            metadata: entity.metadata_yaml,
            resources: entity.resources,
        })
    }

    /// With no base given, the store's refusal names those that it has, and it is asked again.
    async fn by_channel(&self, query: &StoreQuery) -> Result<(Answer, Option<Base>), Refusal> {
        let (channel, arch) = (query.channel.clone().unwrap_or_default(), query.arch());
        let mut base = query.base.clone();
        loop {
            let action = json!({"channel": channel, "base": Platform::asking(base.as_ref(), arch)});
            let error = match self.ask(&query.name, action).await? {
                Ok(answer) => return Ok((answer, base)),
                Err(error) if ELSEWHERE.contains(&error.code.as_str()) => error,
                Err(error) => return Err(self.refused(Some(&query.name), &error)),
            };
            let places = places(&error, &channel);
            let fits = |place: &&Place| {
                channel.receives(&place.channel) && place.arch.is_none_or(|built| built == arch)
            };
            let offered = places.iter().filter(fits).filter_map(|place| place.base.clone());
            match offered.max_by_key(preference) {
                Some(best) if base.is_none() => base = Some(best),
                _ => return Err(not_released(query, places)),
            }
        }
    }

    /// A revision alone has neither resources nor a track, so these are the channel's.
    async fn by_revision(
        &self,
        query: &StoreQuery,
        revision: u32,
    ) -> Result<(Answer, Option<Base>, Arch), Refusal> {
        let name = &query.name;
        let mut answer = match self.ask(name, json!({"revision": revision, "base": null})).await? {
            Ok(answer) => answer,
            Err(error) if error.code == "revision-not-found" => {
                return Err(Refusal::not_found(format!("revision {revision} of \"{name}\""))
                    .hint(format!("`coven info {name}` lists what is released")));
            }
            Err(error) => return Err(self.refused(Some(name), &error)),
        };
        let platforms = || answer.entity.bases.iter().flatten();
        let built = Arch::ALL.into_iter().find(|arch| platforms().any(|it| it.runs_on(*arch)));
        let arch = query.arch.or(built).unwrap_or(query.arch());
        let base = query.base.clone().or_else(|| bases(platforms(), arch).max_by_key(preference));
        let head =
            StoreQuery { revision: None, base: base.clone(), arch: Some(arch), ..query.clone() };
        match self.by_channel(&head).await {
            Ok((head, _)) => {
                answer.entity.resources = head.entity.resources;
                answer.found_in = head.found_in;
            }
            Err(refusal) if refusal.kind == RefusalKind::NotFound => {}
            Err(refusal) => return Err(refusal),
        }
        Ok((answer, base, arch))
    }

    async fn ask(
        &self,
        name: &AppName,
        mut action: Value,
    ) -> Result<Result<Answer, wire::Error>, Refusal> {
        let key = uuid::Uuid::new_v4().to_string();
        action["action"] = json!("install");
        action["instance-key"] = json!(key);
        action["name"] = json!(name);
        let request = json!({"context": [], "actions": [action], "fields": FIELDS}).to_string();
        let outcomes: Results<Outcome> =
            match self.call(&self.url(&["refresh"]), Some(&request)).await? {
                Ok(outcomes) => outcomes,
                Err(error) => return Ok(Err(error)),
            };
        match outcomes.results.into_iter().find(|outcome| outcome.instance_key == key) {
            Some(Outcome { error: Some(error), .. }) => Ok(Err(error)),
            Some(Outcome { charm: Some(entity), effective_channel, .. }) => {
                let found_in = effective_channel.and_then(|channel| channel.parse().ok());
                Ok(Ok(Answer { entity, found_in }))
            }
            _ => Err(self.faulty(format!("gave no answer about \"{name}\""))),
        }
    }

    /// One revision of a resource, whether or not a channel has it.
    pub async fn resource(
        &self,
        charm: &AppName,
        name: &ResourceName,
        revision: u32,
    ) -> Result<StoreResource, Refusal> {
        let url = self.url(&["resources", charm.as_str(), name.as_str(), "revisions"]);
        let all = match self.call::<Revisions>(&url, None).await? {
            Ok(all) => all.revisions,
            Err(error) if error.code.ends_with("not-found") => Vec::new(),
            Err(error) => return Err(self.refused(None, &error)),
        };
        all.iter().find(|it| it.revision == revision).cloned().ok_or_else(|| {
            let what = format!("revision {revision} of resource \"{name}\" of \"{charm}\"");
            Refusal::not_found(what).hint(match text::list(all.iter().map(|it| it.revision)) {
                none if none.is_empty() => "Charmhub has no revision of it: give a file".into(),
                some => format!("Charmhub has {}", text::shorten(&some, 200)),
            })
        })
    }
}

fn bases<'a>(
    platforms: impl Iterator<Item = &'a Platform>,
    arch: Arch,
) -> impl Iterator<Item = Base> {
    platforms.filter(move |platform| platform.runs_on(arch)).filter_map(Platform::base)
}

/// What an error says there is instead. Its default bases are those of the channel asked for.
fn places(error: &wire::Error, asked: &Channel) -> Vec<Place> {
    let place = |channel: Channel, platform: Option<&Platform>| {
        let built = platform.filter(|platform| platform.architecture != "all");
        let arch = built.map(|platform| platform.architecture.parse()).transpose().ok()?;
        Some(Place { channel, base: platform.and_then(Platform::base), arch })
    };
    let defaults = error.extra.default_bases.iter().map(|it| place(asked.clone(), Some(it)));
    let releases = error.extra.releases.iter();
    let releases = releases.map(|it| place(it.channel.parse().ok()?, it.base.as_ref()));
    defaults.chain(releases).flatten().collect()
}
