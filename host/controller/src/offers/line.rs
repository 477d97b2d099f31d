//! A consumer's way to an offer, in this controller or another.

use std::{sync::Arc, time::Duration};

use coven_api::client::{Client, Endpoint, Error};
use coven_model::{ModelUuid, Refusal, Secret, offers::Home, text};

use super::{FarCall, Visit};
use crate::controller::Controller;

/// How long another controller may show no sign of life.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Line {
    model: ModelUuid,
    way: Way,
}

#[derive(Clone)]
enum Way {
    Here(Arc<Controller>, Secret),
    There(Client),
}

impl Line {
    pub fn new(
        controller: &Arc<Controller>,
        model: ModelUuid,
        home: &Home,
        token: &Secret,
    ) -> Result<Self, Refusal> {
        if home.uuid == controller.registry.read().info.uuid {
            return Ok(Self { model, way: Way::Here(controller.clone(), token.clone()) });
        }
        let Home { addresses, ca_certificate, .. } = home.clone().vetted()?;
        let client = Client::new(&Endpoint { addresses, ca_certificate }, token)?;
        Ok(Self { model, way: Way::There(client.with_patience(PATIENCE)) })
    }

    pub async fn call<C: FarCall>(&self, call: C) -> Result<C::Reply, Refusal> {
        let client = match &self.way {
            Way::There(client) => client.clone(),
            Way::Here(controller, token) if controller.home.cluster().is_some() => {
                // Whichever node takes the call passes it to the one that has the offer.
                let registry = controller.registry.read();
                let (addresses, ca_certificate) =
                    (registry.node_addresses(), registry.info.ca_certificate.clone());
                Client::new(&Endpoint { addresses, ca_certificate }, token)?.with_patience(PATIENCE)
            }
            Way::Here(controller, token) => {
                return call.answer(Visit::admit(controller, self.model, token)?).await;
            }
        };
        client.model_call(self.model, &call).await.map_err(|error| match error {
            Error::Refused(refusal) => refusal,
            Error::Unreachable(failures) | Error::Unanswered(failures) => {
                Refusal::unavailable(format!("no contact at {}", text::list(failures)))
            }
        })
    }
}
