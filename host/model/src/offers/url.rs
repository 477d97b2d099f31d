//! How people name an offer.

use std::{fmt, str::FromStr};

use crate::{
    ControllerName, EndpointName, ModelName, OfferName, Refusal, UserName, text, wire::as_text,
};

/// Written `[controller:][owner/]model.offer`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OfferUrl {
    /// As the client knows it.
    pub controller: Option<ControllerName>,
    pub owner: Option<UserName>,
    pub model: ModelName,
    pub offer: OfferName,
}

impl OfferUrl {
    pub fn without_controller(&self) -> Self {
        Self { controller: None, ..self.clone() }
    }
}

/// Takes the `:endpoint` off the end of a URL. What follows a controller's colon has a dot.
pub fn split_endpoint(text: &str) -> Result<(&str, Option<EndpointName>), Refusal> {
    match text.rsplit_once(':') {
        Some((url, endpoint)) if !endpoint.contains('.') => Ok((url, Some(endpoint.parse()?))),
        _ => Ok((text, None)),
    }
}

impl FromStr for OfferUrl {
    type Err = Refusal;

    fn from_str(given: &str) -> Result<Self, Refusal> {
        let parts = given.trim().rsplit_once('.').filter(|(_, offer)| !offer.contains(':'));
        let (rest, offer) = parts.ok_or_else(|| {
            Refusal::invalid(format!("{:?} is not an offer's URL", text::shorten(given, 200)))
                .hint("write [CONTROLLER:][OWNER/]MODEL.OFFER, as `coven find-offers` lists them")
        })?;
        let (controller, rest) = rest.split_once(':').map_or((None, rest), |(a, b)| (Some(a), b));
        let (owner, model) = rest.split_once('/').map_or((None, rest), |(a, b)| (Some(a), b));
        Ok(Self {
            controller: controller.map(str::parse).transpose()?,
            owner: owner.map(str::parse).transpose()?,
            model: model.parse()?,
            offer: offer.parse()?,
        })
    }
}

impl fmt::Display for OfferUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.controller.iter().try_for_each(|controller| write!(f, "{controller}:"))?;
        self.owner.iter().try_for_each(|owner| write!(f, "{owner}/"))?;
        write!(f, "{}.{}", self.model, self.offer)
    }
}

as_text!(OfferUrl, "admin/prod.db");
