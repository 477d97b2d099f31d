use std::str::FromStr;

use clap::Args;
use coven_api::calls::{self, EndpointRef};
use coven_model::{
    EndpointName, Refusal,
    offers::{OfferUrl, split_endpoint},
};
use ipnet::IpNet;

use crate::{
    arguments::Force,
    error::{Error, Result},
    session::ModelFlag,
    ui,
};

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Ends {
    /// One application, with its endpoint if several would fit
    #[arg(value_name = "APP[:ENDPOINT]")]
    one: EndpointRef,
    /// The other
    #[arg(value_name = "APP[:ENDPOINT]")]
    other: EndpointRef,
}

/// An application of the model, or an offer.
#[derive(Clone)]
enum Side {
    Local(EndpointRef),
    Offer(OfferUrl, Option<EndpointName>),
}

impl FromStr for Side {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        if !text.contains('.') {
            return text.parse().map(Self::Local);
        }
        let (url, endpoint) = split_endpoint(text)?;
        Ok(Self::Offer(url.parse()?, endpoint))
    }
}

/// Relate two applications, or an application and an offer
#[derive(Args)]
#[command(
    visible_aliases = ["relate", "add-relation"],
    after_help = "Examples:\n  coven integrate web db\n  coven integrate web:cache db:db\n  \
                  coven integrate web lab:admin/data.pg --via 203.0.113.0/24"
)]
pub struct Integrate {
    /// One application, with its endpoint if several would fit
    #[arg(value_name = "APP[:ENDPOINT]")]
    one: Side,
    /// The other, or an offer as [CONTROLLER:][OWNER/]MODEL.OFFER
    #[arg(value_name = "APP|URL[:ENDPOINT]")]
    other: Side,
    /// The subnets that the offer sees this model's traffic come from, as behind NAT
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = coven_model::reach::network)]
    via: Vec<IpNet>,
    #[command(flatten)]
    model: ModelFlag,
}

impl Integrate {
    pub async fn run(self) -> Result {
        let (model, via) = (self.model.open().await?, self.via);
        let relation = match (self.one, self.other) {
            (Side::Local(one), Side::Local(other)) => {
                model.call(&calls::Integrate { ends: [one, other], via }).await?
            }
            (Side::Local(local), Side::Offer(url, endpoint))
            | (Side::Offer(url, endpoint), Side::Local(local)) => {
                let ticket = crate::offers::ticket(&model.controller, &url, false).await?;
                model.call(&calls::IntegrateOffer { local, ticket, endpoint, via }).await?
            }
            (Side::Offer(..), Side::Offer(..)) => {
                let hint = "one side must be an application of this model";
                return Err(Error::usage("cannot relate two offers", hint));
            }
        };
        ui::note(format!("created relation \"{relation}\""));
        Ok(())
    }
}

/// Remove the relation between two applications
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-relation web db")]
pub struct RemoveRelation {
    #[command(flatten)]
    ends: Ends,
    #[command(flatten)]
    force: Force,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveRelation {
    pub async fn run(self) -> Result {
        let ends = [self.ends.one, self.ends.other];
        let request = calls::RemoveRelation { ends, force: self.force.force };
        self.model.open().await?.call(&request).await
    }
}
