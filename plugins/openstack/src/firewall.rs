//! Security groups: one for the model, and one for each exposed application.
//!
//! Tagging a group takes a second call, so its name says whose it is.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use coven_sdk::{Error, MODEL_GROUP, Progress, Result, Rule, json};
use serde::{Deserialize, Serialize};

use crate::api::{self, Call};
use crate::{BATCH, OpenStack};

#[derive(Deserialize)]
struct Group {
    id: String,
    name: String,
    created_at: Option<String>,
    #[serde(default)]
    security_group_rules: Vec<HeldRule>,
}

#[derive(Deserialize)]
struct HeldRule {
    id: String,
    direction: String,
    #[serde(flatten)]
    permission: Permission,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Ethertype {
    IPv4,
    IPv6,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Permission {
    ethertype: Ethertype,
    protocol: Option<String>,
    port_range_min: Option<u16>,
    port_range_max: Option<u16>,
    remote_ip_prefix: Option<String>,
    remote_group_id: Option<String>,
}

impl Permission {
    fn of(rule: &Rule, source: &str) -> Self {
        let has_ports = rule.protocol != "icmp";
        Self {
            ethertype: if source.contains(':') { Ethertype::IPv6 } else { Ethertype::IPv4 },
            protocol: Some(rule.protocol.clone()),
            port_range_min: has_ports.then_some(rule.from_port),
            port_range_max: has_ports.then_some(rule.to_port),
            remote_ip_prefix: Some(source.to_owned()),
            remote_group_id: None,
        }
    }

    fn members_of(group: &str, ethertype: Ethertype) -> Self {
        Self {
            ethertype,
            protocol: None,
            port_range_min: None,
            port_range_max: None,
            remote_ip_prefix: None,
            remote_group_id: Some(group.to_owned()),
        }
    }

    /// One spelling for the rules that Neutron takes to be the same.
    fn canonical(mut self) -> Self {
        if (self.port_range_min, self.port_range_max) == (Some(1), Some(65535)) {
            (self.port_range_min, self.port_range_max) = (None, None);
        }
        if self.ethertype == Ethertype::IPv6 && self.protocol.as_deref() == Some("icmp") {
            self.protocol = Some("ipv6-icmp".to_owned());
        }
        self.remote_ip_prefix.take_if(|prefix| prefix.ends_with("/0"));
        self
    }
}

impl Group {
    fn ingress(&self) -> impl Iterator<Item = &HeldRule> {
        self.security_group_rules.iter().filter(|rule| rule.direction == "ingress")
    }
}

impl OpenStack {
    /// The project's groups with a name, or all. A repeated create leaves two with one name: the
    /// one in use comes first, since the other never gets a rule.
    fn groups(&self, name: Option<&str>) -> Result<Vec<Group>> {
        let request = self.catalog.network("GET", "security-groups");
        let request = request.query("project_id", &self.catalog.project).query_if("name", name);
        let mut groups: Vec<Group> = request.list("security_groups")?;
        groups.retain(|group| name.is_none_or(|name| group.name == name));
        groups.sort_by_cached_key(|group| {
            (Reverse(group.ingress().count()), group.created_at.clone(), group.id.clone())
        });
        Ok(groups)
    }

    /// The ids of the groups that a new server starts in.
    pub(crate) fn group_ids(&self, groups: &[String]) -> Result<Vec<String>> {
        let mut names: Vec<_> = groups.iter().map(|group| self.target.group_name(group)).collect();
        if self.target.config.parse("use-default-secgroup")? == Some(true) {
            names.push("default".to_owned());
        }
        let id = |name: &String| match self.groups(Some(name))?.into_iter().next() {
            Some(group) => Ok(group.id),
            None => Err(Error::transient(format!("security group {name} does not exist yet"))),
        };
        names.iter().map(id).collect()
    }

    pub(crate) fn reconcile_group(
        &self,
        group: &str,
        ids: &[String],
        rules: &[Rule],
    ) -> Result<Progress> {
        let name = self.target.group_name(group);
        let mut found = self.groups(Some(&name))?;
        if ids.is_empty() && rules.is_empty() {
            return self.remove_groups(&found, group != MODEL_GROUP);
        }
        let held = if found.is_empty() {
            let new = json!({"security_group": {"name": name, "description": "Made by coven"}});
            self.catalog.network("POST", "security-groups").json(&new).read("security_group")?
        } else {
            found.remove(0)
        };

        let sources = rules.iter().flat_map(|rule| rule.sources.iter().map(move |s| (rule, s)));
        let mut wanted: BTreeSet<_> =
            sources.map(|(rule, source)| Permission::of(rule, source).canonical()).collect();
        if group == MODEL_GROUP {
            let kinds = [Ethertype::IPv4, Ethertype::IPv6];
            wanted.extend(kinds.map(|kind| Permission::members_of(&held.id, kind)));
        }
        let mut progress = self.set_rules(&held, wanted)?;
        if progress == Progress::Done && group != MODEL_GROUP {
            progress = self.set_members(&held.id, ids)?;
        }
        if progress == Progress::Done {
            // A duplicate that is somehow in use must not hold up the rest. Clean-up removes it.
            self.remove_groups(&found, group != MODEL_GROUP)?;
        }
        Ok(progress)
    }

    fn set_rules(&self, group: &Group, mut missing: BTreeSet<Permission>) -> Result<Progress> {
        let is_stale = |rule: &&HeldRule| !missing.remove(&rule.permission.clone().canonical());
        let stale: Vec<_> = group.ingress().filter(is_stale).collect();
        for rule in stale.iter().take(BATCH) {
            self.catalog
                .network("DELETE", "security-group-rules")
                .segment(&rule.id)
                .unless_gone()?;
        }
        if !missing.is_empty() {
            let rule = |permission: &Permission| {
                let mut rule = json!(permission);
                rule["security_group_id"] = json!(group.id);
                rule["direction"] = json!("ingress");
                rule
            };
            let rules = json!({"security_group_rules": Vec::from_iter(missing.iter().map(rule))});
            // If one exists after all, none is added, and the conflict has the call repeated.
            api::success(
                self.catalog.network("POST", "security-group-rules").json(&rules).send()?,
            )?;
        }
        Ok(Progress::after_batch("removing security group rules", stale.len(), BATCH))
    }

    fn set_members(&self, group: &str, servers: &[String]) -> Result<Progress> {
        let mut ports = self.ports(None)?;
        ports.retain(|port| {
            let wanted =
                servers.contains(&port.device_id) && port.port_security_enabled != Some(false);
            wanted != port.security_groups.iter().any(|id| id == group)
        });
        for port in ports.iter().take(BATCH) {
            let others = port.security_groups.iter().map(String::as_str).filter(|id| *id != group);
            let mut groups: Vec<_> = others.collect();
            if groups.len() == port.security_groups.len() {
                groups.push(group);
            }
            let mut request = self.catalog.network("PUT", "ports").segment(&port.id);
            if let Some(revision) = port.revision_number {
                // Or this could undo another group's change to the same port.
                request = request.header("If-Match", format!("revision_number={revision}"));
            }
            request.json(&json!({"port": {"security_groups": groups}})).unless_gone()?;
        }
        Ok(Progress::after_batch("changing servers' security groups", ports.len(), BATCH))
    }

    /// With `evict`, their members are taken out of them first.
    fn remove_groups(&self, groups: &[Group], evict: bool) -> Result<Progress> {
        for group in groups.iter().take(BATCH) {
            if evict && let working @ Progress::Working(_) = self.set_members(&group.id, &[])? {
                return Ok(working);
            }
            let request = self.catalog.network("DELETE", "security-groups").segment(&group.id);
            match request.unless_gone() {
                Err(error) if error.has_code("SecurityGroupInUse") => {
                    return Ok(Progress::Working(error.message));
                }
                other => other?,
            };
        }
        Ok(Progress::after_batch("deleting security groups", groups.len(), BATCH))
    }

    pub(crate) fn delete_model_groups(&self) -> Result<Progress> {
        let prefix = self.target.group_name("");
        let mut groups = self.groups(None)?;
        groups.retain(|group| group.name.starts_with(&prefix));
        self.remove_groups(&groups, false)
    }
}
