//! All that one machine's agent may see of its model.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    AppName, Base, Digest, EndpointName, MachineId, Model, ModelName, ModelUuid, RelationId,
    ResourceName, SignedDuration, UnitName,
    charm::{CharmUrl, Scope},
    config::Value,
    ports::OpenPorts,
    proxy::Proxies,
    reach::{Addresses, Networks},
    records::Records,
    resource::{Edition, ResourceView},
    secrets::SecretsView,
    state::{Bag, Data, Life, Origin, Relation, RelationEnd, Resolution, Roster, Unit, Workload},
    storage::{Chore, StorageId, UnitStorage},
};

/// What an agent is told that comes from the controller rather than from the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surroundings {
    /// Every `host:port` at which this model's machines may find the controller.
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MachineView {
    pub model: ModelView,
    /// Whether the agent should now send [`super::Request::Retire`], and uninstall itself.
    pub retire: bool,
    /// What the agent should replace itself with, unless it is that already.
    pub agent: Option<crate::upgrade::Wanted>,
    /// For each one after 0, the agent owes a [`super::Request::Inventory`].
    pub epoch: u32,
    /// Present if it has, or has had, containers.
    pub host: Option<crate::containers::HostView>,
    pub zone: Option<String>,
    pub public_address: Option<IpAddr>,
    /// A unit that is neither here nor in `evicted` is left alone.
    pub units: BTreeMap<UnitName, UnitView>,
    /// To be deleted without running any hook.
    pub evicted: BTreeSet<UnitName>,
    pub storage: BTreeMap<StorageId, Chore>,
    /// Those of the machine and of its units that are not yet over.
    pub tasks: BTreeMap<crate::tasks::TaskId, super::TaskView>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ModelView {
    pub uuid: ModelUuid,
    pub name: ModelName,
    pub update_status_interval: SignedDuration,
    pub retry_hooks: bool,
    pub proxies: Proxies,
    pub egress_subnets: Networks,
    /// A leader is replaced only after its agent has been disconnected for this long. So it may
    /// tell a charm that it leads until half this time after sending a ping that was answered.
    pub lease: SignedDuration,
    pub ssh_keys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnitView {
    pub life: Life,
    pub charm: CharmUrl,
    pub archive: Digest,
    pub edition: Edition,
    /// Whether the controller takes it to have an earlier charm.
    pub upgrading: bool,
    /// Every resource that the charm declares.
    pub resources: BTreeMap<ResourceName, ResourceView>,
    pub bindings: BTreeSet<EndpointName>,
    pub principal: Option<UnitName>,
    /// A dying principal stays until it has none.
    pub has_subordinates: bool,
    /// What its machine is being upgraded to.
    pub next_base: Option<Base>,
    /// Stands for the model's proxies.
    pub proxies: Digest,
    /// Every option, with none where it is unset.
    pub config: BTreeMap<String, Option<Value>>,
    pub trust: bool,
    pub storage: UnitStorage,
    /// Whether the application has a leader. One is elected as soon as a live unit's agent
    /// connects, so a live unit can wait for that before its first hook.
    pub has_leader: bool,
    /// Its term, while this unit is the leader.
    pub term: Option<u64>,
    pub leader_settings: Data,
    pub relations: BTreeMap<RelationId, RelationView>,
    pub secrets: SecretsView,
    pub workload: Option<Workload>,
    pub ports: OpenPorts,
    /// What the charm keeps with `state-set`.
    pub data: Data,
    pub resolution: Resolution,
    /// The sequence number of its last committed [`super::Writes`].
    pub committed: u64,
    /// Changes with a restore, so that the charm sets again what the backup lacks.
    pub epoch: u32,
}

impl UnitView {
    /// Whether `update-status` runs when it is due.
    pub fn is_in_service(&self) -> bool {
        self.life == Life::Alive && self.next_base.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct RelationView {
    pub life: Life,
    pub endpoint: EndpointName,
    /// Whether the unit only enters the relation, and runs no hook for it.
    pub implicit: bool,
    /// The unit's own application, in a peer relation.
    pub remote_app: AppName,
    /// The model that it is in, if that is another.
    pub remote_model: Option<ModelUuid>,
    pub in_scope: bool,
    /// Only in a cross-model relation. In any other, they follow from the machine's own facts.
    pub addresses: Option<Addresses>,
    pub own: Data,
    /// For the leader, and for every peer.
    pub own_app: Option<Data>,
    pub remote_app_bag: Bag,
    /// The units in scope on the other side, never this one. They are sent apart from the view,
    /// as [`super::RosterChange`]s.
    #[serde(skip)]
    pub members: Roster,
}

/// The view of one machine, if it exists.
pub fn view(model: &Model, id: MachineId) -> Option<MachineView> {
    let machine = model.machines.get(&id)?;
    let (info, proxies) = (&model.info, model.info.config.proxies());
    let digest = proxies.digest();
    let unit = |name: &UnitName| {
        Some((name.clone(), unit_view(model, name, model.units.get(name)?, digest)?))
    };
    let storage = model.storage_chores(id);
    Some(MachineView {
        model: ModelView {
            uuid: info.uuid,
            name: info.name.clone(),
            update_status_interval: info.config.update_status_interval(),
            retry_hooks: info.config.retry_hooks(),
            proxies,
            egress_subnets: info.config.egress_subnets(),
            lease: info.config.leadership_lease(),
            ssh_keys: info.ssh_keys.clone(),
        },
        retire: machine.life == Life::Dying
            && machine.units.is_empty()
            && storage.is_empty()
            && machine.origin != Origin::Cloud
            && !model.holds_containers(id),
        agent: model.wanted_agent(id),
        epoch: model.revision().epoch,
        host: model.host_view(id),
        zone: model.zone_of(id).map(String::from),
        public_address: machine.public_address(),
        units: machine
            .units
            .iter()
            .filter(|name| !model.awaits_profile(name))
            .filter_map(unit)
            .collect(),
        evicted: machine.evicted.clone(),
        storage,
        tasks: super::task::task_views(model, id),
    })
}

fn unit_view(model: &Model, name: &UnitName, unit: &Unit, proxies: Digest) -> Option<UnitView> {
    let app = model.applications.get(&name.app)?;
    let charm = model.charms.get(&app.charm)?;
    let leads = app.leader.as_ref() == Some(name);
    let relations =
        model.relations_of(&name.app).filter(|(id, r, _)| model.takes_part(name, *id, r));
    let relation = |(id, relation, end)| (id, relation_view(model, name, leads, id, relation, end));
    Some(UnitView {
        life: unit.life,
        charm: app.charm.clone(),
        archive: charm.archive,
        edition: app.edition,
        upgrading: unit.upgrading_from.is_some(),
        resources: ResourceView::all(&charm.charm, &app.resources),
        bindings: charm.charm.bindings(),
        principal: unit.principal.clone(),
        next_base: model.machines.get(&unit.machine)?.next_base.clone(),
        has_subordinates: model.subordinates_of(name).next().is_some(),
        proxies,
        config: model.effective_config(&name.app).ok()?,
        trust: app.trust,
        storage: model.unit_storage(name),
        has_leader: app.leader.is_some(),
        term: leads.then_some(app.term),
        leader_settings: app.leader_settings.clone(),
        relations: relations.map(relation).collect(),
        secrets: SecretsView::of(model, name),
        workload: unit.workload.clone(),
        ports: unit.ports.clone(),
        data: model.unit_data.get(name).cloned().unwrap_or_default(),
        resolution: unit.resolution,
        committed: unit.committed,
        epoch: model.revision().epoch,
    })
}

fn relation_view(
    model: &Model,
    unit: &UnitName,
    leads: bool,
    id: RelationId,
    relation: &Relation,
    end: &RelationEnd,
) -> RelationView {
    let remote_app = &relation.far_end(&unit.app).app;
    let app_bag =
        |app: &AppName| model.app_bags.get(&(id, app.clone())).cloned().unwrap_or_default();
    let own = model.members.get(&(id, unit.clone()));
    let all = model.members.roster(id, remote_app);
    let members = match relation.scope {
        Scope::Global if relation.is_peer() => all.without(unit),
        Scope::Global => all,
        Scope::Container => (model.counterparts(unit, relation))
            .filter_map(|(name, _)| Some((name.clone(), Arc::clone(all.get(name)?))))
            .collect(),
    };
    RelationView {
        life: if model.is_held(id) { Life::Dying } else { relation.life },
        endpoint: end.endpoint.clone(),
        implicit: end.is_implicit(),
        remote_app: remote_app.clone(),
        remote_model: model.remote_of(id).map(|remote| remote.model),
        in_scope: own.is_some_and(|member| member.in_scope),
        addresses: model.crossing(id).and_then(|_| model.addresses_in(id, unit)),
        own: own.map(|member| member.bag.data.clone()).unwrap_or_default(),
        own_app: (leads || relation.is_peer()).then(|| app_bag(&unit.app).data),
        remote_app_bag: app_bag(remote_app),
        members,
    }
}
