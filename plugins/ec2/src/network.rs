//! The model's VPC, its subnets and their zones.

use std::cmp::Reverse;

use coven_sdk::{Error, ErrorKind, Result, Spec, Zone};

use crate::{Ec2, api};

pub struct Subnet {
    pub id: String,
    pub zone: String,
    cidr: String,
    is_default: bool,
    is_public: bool,
    free_addresses: u32,
}

impl Ec2 {
    pub(crate) fn vpc(&self) -> Result<String> {
        if let Some(id) = self.target.config.get("vpc-id") {
            return Ok(id.to_owned());
        }
        let action = self.action("DescribeVpcs").filter("is-default", [true]);
        action.items("vpcSet", |vpc| api::text(vpc, "vpcId"))?.pop().ok_or_else(|| {
            Error::invalid("this region has no default VPC")
                .with_hint("choose one with `coven model-config vpc-id=ID`")
        })
    }

    /// Best first: a zone's default subnet, then a public one, then the one with most room.
    fn subnets(&self, vpc: &str) -> Result<Vec<Subnet>> {
        let action = self.action("DescribeSubnets").filter("vpc-id", [vpc]);
        let mut subnets = action.items("subnetSet", |node| {
            Ok(Subnet {
                id: api::text(node, "subnetId")?,
                zone: api::text(node, "availabilityZone")?,
                cidr: node.text_at("cidrBlock").unwrap_or_default().to_owned(),
                is_default: node.text_at("defaultForAz") == Some("true"),
                is_public: node.text_at("mapPublicIpOnLaunch") == Some("true"),
                free_addresses: api::number(node, "availableIpAddressCount").unwrap_or(0),
            })
        })?;
        // The others have only IPv6.
        subnets.retain(|subnet| !subnet.cidr.is_empty());
        subnets.sort_by_key(|s| {
            Reverse((s.free_addresses > 0, s.is_default, s.is_public, s.free_addresses))
        });
        Ok(subnets)
    }

    /// Where a machine may go, best first. There is at least one.
    pub(crate) fn subnets_for(&self, spec: &Spec, vpc: &str) -> Result<Vec<Subnet>> {
        let (zone, named) = match spec.placement.as_deref().map(|text| (text, text.split_once('=')))
        {
            None => (spec.zone.as_deref(), None),
            Some((_, Some(("zone", zone)))) => (Some(zone), None),
            Some((_, Some(("subnet", subnet)))) => (None, Some(subnet)),
            Some((text, _)) => {
                return Err(Error::invalid(format!("{text:?} is not a placement on EC2"))
                    .with_hint("write it like zone=us-east-1a, subnet=ID or subnet=CIDR"));
            }
        };
        let (fitting, others): (Vec<_>, Vec<_>) = self.subnets(vpc)?.into_iter().partition(|s| {
            zone.is_none_or(|zone| s.zone == zone)
                && named.is_none_or(|name| s.id == name || s.cidr == name)
        });
        if !fitting.is_empty() {
            return Ok(fitting);
        }
        if others.is_empty() {
            return Err(Error::invalid(format!("VPC {vpc} does not exist, or has no subnet"))
                .with_hint("check the model's `vpc-id`"));
        }
        let others: Vec<_> = others.iter().map(|s| format!("{} in {}", s.id, s.zone)).collect();
        let problem = match named {
            Some(name) => format!("VPC {vpc} has no subnet {name:?}"),
            None => format!("VPC {vpc} has no subnet in {}", zone.unwrap_or_default()),
        };
        // The controller can choose another zone, but only the user another placement.
        let kind =
            if spec.placement.is_some() { ErrorKind::Invalid } else { ErrorKind::NoCapacity };
        Err(Error::new(kind, problem).with_hint(format!("it has {}", others.join(", "))))
    }

    /// A zone is available only if the model's VPC has a subnet in it.
    pub(crate) fn zones_with_subnets(&self) -> Result<Vec<Zone>> {
        let subnets = self.subnets(&self.vpc()?)?;
        let zones =
            self.action("DescribeAvailabilityZones").items("availabilityZoneInfo", |node| {
                let mut zone = Zone::new(node.require("zoneName")?);
                zone.subnets = (subnets.iter().filter(|subnet| subnet.zone == zone.name))
                    .map(|subnet| coven_sdk::Subnet::new(&subnet.id, &subnet.cidr))
                    .collect();
                zone.available =
                    node.text_at("zoneState") == Some("available") && !zone.subnets.is_empty();
                // Local and Wavelength zones have few types, so units are not spread over them.
                let ordinary =
                    node.text_at("zoneType").is_none_or(|kind| kind == "availability-zone");
                Ok(ordinary.then_some(zone))
            })?;
        Ok(zones.into_iter().flatten().collect())
    }
}
