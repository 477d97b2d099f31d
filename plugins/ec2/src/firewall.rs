//! Security groups: one for the model, and one for each exposed application.

use std::collections::BTreeSet;

use coven_sdk::xml::Element;
use coven_sdk::{Error, MODEL_GROUP, Owner, Progress, Result, Rule, State, mark};

use crate::{Ec2, api};

const EVERY_PROTOCOL: &str = "-1";
/// The most instances that one call changes, so that it ends well within the sandbox's limits.
const BATCH: usize = 50;

struct Group {
    id: String,
    name: String,
    permissions: BTreeSet<Permission>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Permission {
    protocol: String,
    ports: Option<(i32, i32)>,
    source: Source,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Network(String),
    Group(String),
    PrefixList(String),
}

impl Permission {
    fn of(rule: &Rule, source: &str) -> Self {
        let (protocol, ports) = match rule.protocol.as_str() {
            "icmp" if source.contains(':') => ("icmpv6", (-1, -1)),
            "icmp" => ("icmp", (-1, -1)),
            other => (other, (rule.from_port.into(), rule.to_port.into())),
        };
        let source = Source::Network(source.to_owned());
        Self { protocol: protocol.to_owned(), ports: Some(ports), source }
    }
}

impl Group {
    fn read(node: Element) -> Result<Self> {
        type Kind = (&'static str, &'static str, fn(String) -> Source);
        const SOURCES: [Kind; 4] = [
            ("ipRanges/item", "cidrIp", Source::Network),
            ("ipv6Ranges/item", "cidrIpv6", Source::Network),
            ("groups/item", "groupId", Source::Group),
            ("prefixListIds/item", "prefixListId", Source::PrefixList),
        ];
        let mut permissions = BTreeSet::new();
        for item in node.all("ipPermissions/item") {
            let protocol = api::text(item, "ipProtocol")?;
            let ports = api::number(item, "fromPort").zip(api::number(item, "toPort"));
            let ports = ports.filter(|_| protocol != EVERY_PROTOCOL);
            for (list, field, kind) in SOURCES {
                for source in item.all(list) {
                    let source = kind(api::text(source, field)?);
                    permissions.insert(Permission { protocol: protocol.clone(), ports, source });
                }
            }
        }
        let (id, name) = (api::text(node, "groupId")?, api::text(node, "groupName")?);
        Ok(Self { id, name, permissions })
    }
}

impl Ec2 {
    fn group(&self, vpc: &str, group: &str) -> Result<Option<Group>> {
        let name = self.target.group_name(group);
        let action = self.action("DescribeSecurityGroups").filter("vpc-id", [vpc]);
        let found = action.filter("group-name", [&name]).items("securityGroupInfo", Group::read)?;
        Ok(found.into_iter().find(|group| group.name == name))
    }

    /// The ids of the groups that a new instance starts in.
    pub(crate) fn group_ids(&self, vpc: &str, groups: &[String]) -> Result<Vec<String>> {
        let id = |group: &String| match self.group(vpc, group)? {
            Some(found) => Ok(found.id),
            None => {
                let name = self.target.group_name(group);
                Err(Error::transient(format!("VPC {vpc} has no security group {name} yet")))
            }
        };
        groups.iter().map(id).collect()
    }

    pub(crate) fn reconcile_group(
        &self,
        group: &str,
        ids: &[String],
        rules: &[Rule],
    ) -> Result<Progress> {
        let vpc = self.vpc()?;
        let unwanted = ids.is_empty() && rules.is_empty();
        let held = match self.group(&vpc, group)? {
            Some(held) => held,
            None if unwanted => return Ok(Progress::Done),
            None => self.create_group(&vpc, group)?,
        };

        let sources = rules.iter().flat_map(|rule| rule.sources.iter().map(move |s| (rule, s)));
        let mut wanted: BTreeSet<_> = sources.map(|(rule, s)| Permission::of(rule, s)).collect();
        if group == MODEL_GROUP {
            let source = Source::Group(held.id.clone());
            wanted.insert(Permission { protocol: EVERY_PROTOCOL.to_owned(), ports: None, source });
        }
        // Revoking comes first, since a group has room for few rules.
        self.change("RevokeSecurityGroupIngress", &held.id, held.permissions.difference(&wanted))?;
        self.change(
            "AuthorizeSecurityGroupIngress",
            &held.id,
            wanted.difference(&held.permissions),
        )?;

        let progress =
            if group == MODEL_GROUP { Progress::Done } else { self.set_members(&held.id, ids)? };
        if unwanted && progress == Progress::Done { self.delete_group(&held) } else { Ok(progress) }
    }

    fn create_group(&self, vpc: &str, group: &str) -> Result<Group> {
        let name = self.target.group_name(group);
        let reply = (self.action("CreateSecurityGroup").set("VpcId", vpc))
            .set("GroupName", &name)
            .set("GroupDescription", "Made by coven")
            .tag("security-group", &[(mark::MODEL, &self.target.model_uuid)])
            .call()?;
        let id = api::text(reply.xml()?.root_element(), "groupId")?;
        Ok(Group { id, name, permissions: BTreeSet::new() })
    }

    fn change<'a>(
        &self,
        verb: &str,
        group: &str,
        permissions: impl Iterator<Item = &'a Permission>,
    ) -> Result<()> {
        let mut permissions = permissions.peekable();
        if permissions.peek().is_none() {
            return Ok(());
        }
        let mut action = self.action(verb).set("GroupId", group);
        for (n, Permission { protocol, ports, source }) in (1..).zip(permissions) {
            let field = |name: &str| format!("IpPermissions.{n}.{name}");
            let (kind, source) = match source {
                Source::Network(cidr) if cidr.contains(':') => ("Ipv6Ranges.1.CidrIpv6", cidr),
                Source::Network(cidr) => ("IpRanges.1.CidrIp", cidr),
                Source::Group(id) => ("Groups.1.GroupId", id),
                Source::PrefixList(id) => ("PrefixListIds.1.PrefixListId", id),
            };
            action = (action.set(&field("IpProtocol"), protocol).set(&field(kind), source))
                .set_if(&field("FromPort"), ports.map(|(from, _)| from))
                .set_if(&field("ToPort"), ports.map(|(_, to)| to));
        }
        action.call().map(drop)
    }

    fn set_members(&self, group: &str, ids: &[String]) -> Result<Progress> {
        let mut wrong = self.instances_marked(Owner::Model)?;
        wrong.retain(|found| {
            let is_member = found.groups.iter().any(|id| id == group);
            found.instance.state != State::Terminating
                && is_member != ids.contains(&found.instance.id)
        });
        for found in wrong.iter().take(BATCH) {
            let others = found.groups.iter().map(String::as_str).filter(|id| *id != group);
            let groups = others.chain(ids.contains(&found.instance.id).then_some(group));
            let action =
                self.action("ModifyInstanceAttribute").set("InstanceId", &found.instance.id);
            action.list("GroupId", groups).call()?;
        }
        // The listing may have lagged behind another group's change, so it is read once more.
        Ok(match wrong.len() {
            0 => Progress::Done,
            _ => Progress::Working("changing instances' security groups".to_owned()),
        })
    }

    fn delete_group(&self, group: &Group) -> Result<Progress> {
        match self.action("DeleteSecurityGroup").set("GroupId", &group.id).call() {
            Err(error) if error.has_code("DependencyViolation") => {
                Ok(Progress::Working(format!("security group {} is still in use", group.name)))
            }
            Err(error) if !error.has_code("InvalidGroup.NotFound") => Err(error),
            _ => Ok(Progress::Done),
        }
    }

    /// In any VPC, since the model's `vpc-id` may have changed.
    pub(crate) fn delete_model_groups(&self) -> Result<Progress> {
        let groups = (self.action("DescribeSecurityGroups"))
            .filter(&format!("tag:{}", mark::MODEL), [&self.target.model_uuid])
            .items("securityGroupInfo", Group::read)?;
        let prefix = self.target.group_name("");
        let mut progress = Progress::Done;
        for group in groups.iter().filter(|group| group.name.starts_with(&prefix)) {
            if let working @ Progress::Working(_) = self.delete_group(group)? {
                progress = working;
            }
        }
        Ok(progress)
    }
}
