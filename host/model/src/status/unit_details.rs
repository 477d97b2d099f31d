//! A unit's relation data, for `show-unit`.

use std::{collections::BTreeMap, net::IpAddr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    EndpointName, MachineId, Model, Refusal, RelationId, UnitName,
    charm::CharmUrl,
    commands::UnitRef,
    ports::PortRange,
    state::{Data, Life, Machine, Relation, RelationEnd},
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ShowUnits {
    pub units: Vec<UnitRef>,
    /// Only the relations of this endpoint.
    #[serde(default)]
    pub endpoint: Option<EndpointName>,
    /// Only the relations with this unit, and of the related units' data only its own.
    #[serde(default)]
    pub related_unit: Option<UnitName>,
    /// No unit's data.
    #[serde(default)]
    pub app_only: bool,
}

/// In the shape that Juju prints.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct UnitDetails {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload_version: String,
    pub machine: MachineId,
    pub opened_ports: Vec<PortRange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub public_address: Option<IpAddr>,
    pub charm: CharmUrl,
    pub leader: bool,
    pub life: Life,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relation_info: Vec<RelationDetails>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct RelationDetails {
    pub relation_id: RelationId,
    pub endpoint: EndpointName,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cross_model: bool,
    pub related_endpoint: EndpointName,
    /// The other side's.
    pub application_data: Data,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_unit: Option<MemberDetails>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub related_units: BTreeMap<UnitName, MemberDetails>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct MemberDetails {
    pub in_scope: bool,
    pub data: Data,
}

/// Of another model's units, only those in scope are known.
fn related<'a>(
    model: &'a Model,
    name: &'a UnitName,
    id: RelationId,
    relation: &'a Relation,
) -> impl Iterator<Item = &'a UnitName> {
    let far = model.links.get(&id).into_iter().flat_map(move |it| model.members_of(id, &it.remote));
    let far = far.filter(|(_, member)| member.in_scope).map(|(unit, _)| unit);
    model.counterparts(name, relation).map(|(unit, _)| unit).chain(far)
}

impl ShowUnits {
    pub fn answer(&self, model: &Model) -> Result<BTreeMap<UnitName, UnitDetails>, Refusal> {
        if let Some(related) =
            self.related_unit.as_ref().filter(|it| !model.remotes.contains(&it.app))
        {
            model.unit(related)?;
        }
        let describe = |unit: &UnitRef| {
            let name = unit.resolve(model)?;
            self.unit(model, &name).map(|details| (name, details))
        };
        self.units.iter().map(describe).collect()
    }

    fn unit(&self, model: &Model, name: &UnitName) -> Result<UnitDetails, Refusal> {
        let (unit, app) = (model.unit(name)?, model.application(&name.app)?);
        let known = model.charm_of(&name.app)?.all_endpoints();
        if let Some(endpoint) = self.endpoint.as_ref().filter(|it| !known.contains_key(it)) {
            return Err(crate::commands::no_endpoint(&name.app, endpoint, known.keys()));
        }
        let relations = model.relations_of(&name.app).filter(|(id, relation, end)| {
            model.takes_part(name, *id, relation)
                && self.endpoint.as_ref().is_none_or(|wanted| *wanted == end.endpoint)
                && self.related_unit.as_ref().is_none_or(|wanted| {
                    related(model, name, *id, relation).any(|other| other == wanted)
                })
        });
        Ok(UnitDetails {
            workload_version: unit.workload_version.clone(),
            machine: unit.machine,
            opened_ports: unit.ports.keys().copied().collect(),
            public_address: model.machines.get(&unit.machine).and_then(Machine::public_address),
            charm: app.charm.clone(),
            leader: app.leader.as_ref() == Some(name),
            life: unit.life,
            relation_info: relations.map(|found| self.relation(model, name, found)).collect(),
        })
    }

    fn relation(
        &self,
        model: &Model,
        name: &UnitName,
        (id, relation, end): (RelationId, &Relation, &RelationEnd),
    ) -> RelationDetails {
        let member = |unit: &UnitName| {
            let member = model.members.get(&(id, unit.clone())).cloned().unwrap_or_default();
            MemberDetails { in_scope: member.in_scope, data: member.bag.data }
        };
        let wanted = |other: &&UnitName| {
            !self.app_only && self.related_unit.as_ref().is_none_or(|wanted| wanted == *other)
        };
        let related = related(model, name, id, relation).filter(wanted);
        let far = relation.far_end(&name.app);
        let bag = model.app_bags.get(&(id, far.app.clone()));
        RelationDetails {
            relation_id: id,
            endpoint: end.endpoint.clone(),
            cross_model: model.links.contains(&id),
            related_endpoint: far.endpoint.clone(),
            application_data: bag.map(|bag| bag.data.clone()).unwrap_or_default(),
            local_unit: (!self.app_only).then(|| member(name)),
            related_units: related.map(|other| (other.clone(), member(other))).collect(),
        }
    }
}
