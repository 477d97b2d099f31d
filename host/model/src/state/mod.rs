//! The records of one model.

mod application;
mod history;
mod machine;
mod members;
mod relation;

use std::collections::BTreeMap;

pub use application::{
    Activity, Application, Exposure, HookFailure, Resolution, StoredCharm, Unit, Workload,
    WorkloadState,
};
pub use history::{Entity, Event, Side};
pub use machine::{
    Abandoned, Attempt, Facts, Interface, Joined, Machine, Origin, Setback, SshHost,
};
pub use members::{Members, Roster};
pub use relation::{Bag, Data, Edits, Member, Relation, RelationEnd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppName, AttemptKey, CloudName, ControllerUuid, MachineId, ModelName, ModelUuid, Refusal,
    RelationId, Timestamp, UnitName, UserName,
    charm::{Charm, CharmUrl},
    constraints::Constraints,
    model_config::ModelConfig,
    offers,
    receipts::Receipts,
    records::{One, Table, records},
    secrets::{self, Party, SecretUri},
    tasks::{Ledger, Operation, OperationId, Progress, Task, TaskId},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Life {
    #[default]
    Alive,
    /// Asked to go. Its record is removed once nothing depends on it.
    Dying,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ModelInfo {
    pub uuid: ModelUuid,
    pub controller: ControllerUuid,
    pub name: ModelName,
    pub owner: UserName,
    pub cloud: CloudName,
    pub region: Option<String>,
    pub life: Life,
    pub created: Timestamp,
    pub config: ModelConfig,
    pub constraints: Constraints,
    /// Lines of an `authorized_keys` file.
    pub ssh_keys: Vec<String>,
}

/// The next number of each kind. None is ever used twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub machine: u32,
    pub relation: u32,
    pub storage: u32,
    /// Grows with each election, in any application.
    pub term: u64,
}

records! {
    /// Everything that is stored about one model.
    pub struct Model {
        pub info: One<ModelInfo>,
        pub counters: One<Counters>,
        pub charms: Table<CharmUrl, StoredCharm>,
        /// The next revision of each local charm, which outlives its records.
        pub local_revisions: Table<AppName, u32>,
        pub applications: Table<AppName, Application>,
        /// The next unit number, which outlives its application.
        pub unit_numbers: Table<AppName, u32>,
        pub units: Table<UnitName, Unit>,
        /// What charms keep with `state-set`.
        pub unit_data: Table<UnitName, Data>,
        pub machines: Table<MachineId, Machine>,
        pub agent_target: One<Option<crate::upgrade::Target>>,
        pub agent_reports: Table<MachineId, crate::upgrade::Reported>,
        pub recounts: Table<MachineId, crate::restore::Recount>,
        /// The machines that have, or have had, containers.
        pub hosts: Table<MachineId, crate::containers::Host>,
        /// For each container.
        pub profiles: Table<MachineId, crate::containers::ProfileState>,
        /// Each machine's storage, by the number in its id.
        pub storage: Table<(MachineId, u32), crate::storage::Filesystem>,
        /// Attempts that were given up. They are kept, since their instances may yet appear.
        pub abandoned: Table<AttemptKey, Abandoned>,
        /// The firewall groups that may exist on the cloud.
        pub groups: Table<String, ()>,
        /// TCP ports of coven's own that are open on every machine, besides SSH.
        pub own_ports: Table<u16, ()>,
        /// What a migration has yet to bring over.
        pub remnants: Table<crate::migration::Remnant, ()>,
        pub relations: Table<RelationId, Relation>,
        /// Units that have entered a relation. One that has left stays until the relation goes.
        pub members: Members,
        pub app_bags: Table<(RelationId, AppName), Bag>,
        pub offers: Table<crate::OfferName, offers::Offer>,
        pub passes: Table<crate::Digest, offers::Pass>,
        /// Applications of other models. They share their names with this model's own.
        pub remotes: Table<AppName, offers::Remote>,
        /// For each relation with one of those.
        pub links: Table<RelationId, offers::Link>,
        pub secrets: Table<SecretUri, secrets::Metadata>,
        /// By revision.
        pub secret_contents: Table<(SecretUri, u32), secrets::Content>,
        pub secret_pins: Table<(UnitName, SecretUri), secrets::Pin>,
        /// Indexes: of secrets by owner, of secrets by who is granted them, and of pins by revision.
        pub secret_owners: Table<(Party, SecretUri), ()>,
        pub secret_holders: Table<(Party, SecretUri), ()>,
        pub secret_readers: Table<(SecretUri, u32, Party), ()>,
        /// What bundles note on applications and machines.
        pub annotations: Table<Entity, Data>,
        pub history: Table<(Entity, u64), Event>,
        pub ledger: One<Ledger>,
        pub operations: Table<OperationId, Operation>,
        pub tasks: Table<TaskId, Task>,
        /// The tasks that are not yet over.
        pub task_queues: Table<(MachineId, TaskId), ()>,
        pub task_logs: Table<(TaskId, u32), Progress>,
        pub receipts: Receipts,
    }
}

impl Model {
    pub fn new(info: ModelInfo) -> Self {
        Self {
            revision: One::default(),
            info: One::new(info),
            counters: One::default(),
            charms: Table::default(),
            local_revisions: Table::default(),
            applications: Table::default(),
            unit_numbers: Table::default(),
            units: Table::default(),
            unit_data: Table::default(),
            machines: Table::default(),
            agent_target: One::default(),
            agent_reports: Table::default(),
            recounts: Table::default(),
            hosts: Table::default(),
            profiles: Table::default(),
            storage: Table::default(),
            abandoned: Table::default(),
            groups: Table::default(),
            own_ports: Table::default(),
            remnants: Table::default(),
            relations: Table::default(),
            members: Members::default(),
            app_bags: Table::default(),
            offers: Table::default(),
            passes: Table::default(),
            remotes: Table::default(),
            links: Table::default(),
            secrets: Table::default(),
            secret_contents: Table::default(),
            secret_pins: Table::default(),
            secret_owners: Table::default(),
            secret_holders: Table::default(),
            secret_readers: Table::default(),
            annotations: Table::default(),
            history: Table::default(),
            ledger: One::default(),
            operations: Table::default(),
            tasks: Table::default(),
            task_queues: Table::default(),
            task_logs: Table::default(),
            receipts: Receipts::default(),
        }
    }

    pub fn application(&self, name: &AppName) -> Result<&Application, Refusal> {
        self.applications.get(name).ok_or_else(|| match self.remotes.contains(name) {
            true => missing("application", name)
                .hint("it stands for one in another model; `coven remove-saas` removes it"),
            false => missing("application", name).suggest(name.as_str(), self.applications.keys()),
        })
    }

    pub fn unit(&self, name: &UnitName) -> Result<&Unit, Refusal> {
        self.units.get(name).ok_or_else(|| missing("unit", name))
    }

    pub fn machine(&self, id: MachineId) -> Result<&Machine, Refusal> {
        self.machines.get(&id).ok_or_else(|| missing("machine", id))
    }

    pub(crate) fn application_mut(&mut self, name: &AppName) -> Result<&mut Application, Refusal> {
        self.application(name)?;
        self.applications.get_mut(name).ok_or_else(|| missing("application", name))
    }

    pub(crate) fn unit_mut(&mut self, name: &UnitName) -> Result<&mut Unit, Refusal> {
        self.units.get_mut(name).ok_or_else(|| missing("unit", name))
    }

    pub(crate) fn machine_mut(&mut self, id: MachineId) -> Result<&mut Machine, Refusal> {
        self.machines.get_mut(&id).ok_or_else(|| missing("machine", id))
    }

    pub fn stored_charm(&self, url: &CharmUrl) -> Result<&StoredCharm, Refusal> {
        self.charms.get(url).ok_or_else(|| missing("charm", url))
    }

    pub fn charm_of(&self, app: &AppName) -> Result<&Charm, Refusal> {
        Ok(&self.stored_charm(&self.application(app)?.charm)?.charm)
    }

    /// The value of each of an application's options, or none where it is unset.
    pub fn effective_config(
        &self,
        app: &AppName,
    ) -> Result<BTreeMap<String, Option<crate::config::Value>>, Refusal> {
        let set = &self.application(app)?.config;
        let options = self.charm_of(app)?.options.iter();
        Ok(options
            .map(|(key, spec)| (key.clone(), set.get(key).or(spec.default.as_ref()).cloned()))
            .collect())
    }

    pub fn units_of(&self, app: &AppName) -> impl Iterator<Item = (&UnitName, &Unit)> + use<'_> {
        let [first, last] = unit_bounds(app);
        self.units.range(first..=last)
    }

    /// An application's relations, each with its own end of it.
    pub fn relations_of<'a>(
        &'a self,
        app: &'a AppName,
    ) -> impl Iterator<Item = (RelationId, &'a Relation, &'a RelationEnd)> {
        self.relations.iter().filter_map(|(id, relation)| Some((*id, relation, relation.end(app)?)))
    }

    /// The units of one application that are or were in a relation.
    pub fn members_of(
        &self,
        relation: RelationId,
        app: &AppName,
    ) -> impl Iterator<Item = (&UnitName, &Member)> + use<'_> {
        let [first, last] = unit_bounds(app);
        let members = self.members.range((relation, first)..=(relation, last));
        members.map(|((_, unit), member)| (unit, member))
    }
}

/// The least and the greatest name that a unit of `app` can have.
pub(crate) fn unit_bounds(app: &AppName) -> [UnitName; 2] {
    [0, u32::MAX].map(|number| UnitName { app: app.clone(), number })
}

fn missing(kind: &str, name: impl std::fmt::Display) -> Refusal {
    Refusal::not_found(format!("{kind} \"{name}\"")).hint("`coven status` shows what the model has")
}
