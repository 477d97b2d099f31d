use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::ListSubnets;
use coven_model::spaces::Space;
use ipnet::IpNet;
use serde::Serialize;

use crate::{
    error::Result,
    session::ModelFlag,
    ui::{Listing, Table},
};

/// Juju's number for the default space.
const ID: &str = "0";

/// List the network spaces: only the default one, with the subnets that machines are on
#[derive(Args)]
#[command(alias = "list-spaces", after_help = "Example:\n  coven spaces")]
pub struct Spaces {
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

#[derive(Serialize)]
struct Document {
    spaces: [Entry; 1],
}

#[derive(Serialize)]
struct Entry {
    id: &'static str,
    name: Space,
    subnets: BTreeMap<String, Subnet>,
}

#[derive(Serialize)]
struct Subnet {
    r#type: &'static str,
    status: &'static str,
}

impl Spaces {
    pub async fn run(self) -> Result {
        let subnets = self.model.open().await?.call(&ListSubnets {}).await?;
        let describe = |subnet: &IpNet| {
            let r#type = if subnet.addr().is_ipv4() { "ipv4" } else { "ipv6" };
            (subnet.to_string(), Subnet { r#type, status: "in-use" })
        };
        let space = Entry { id: ID, name: Space, subnets: subnets.iter().map(describe).collect() };
        self.listing.show(&Document { spaces: [space] }, || {
            let mut table = Table::new(&["Name", "Space ID", "Subnets"]);
            let mut rest = subnets.iter().map(IpNet::to_string);
            table.row([Space.into(), ID.into(), rest.next().unwrap_or_default().into()]);
            rest.for_each(|subnet| table.row(["".into(), "".into(), subnet.into()]));
            table.to_string()
        })
    }
}
