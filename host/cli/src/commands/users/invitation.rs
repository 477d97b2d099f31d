//! The token that takes a user to a controller for the first time.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use coven_api::{calls::ShowController, client::Endpoint};
use coven_model::{ControllerName, Digest, Refusal, Secret, UserName, registry::INVITATION_LIFE};
use serde::{Deserialize, Serialize};

use crate::{error::Result, session::Controller, ui};

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub user: UserName,
    pub controller: ControllerName,
    /// With the CA's certificate, so that the code and the password go to no other server.
    pub endpoint: Endpoint,
    pub code: Secret,
}

impl Invitation {
    /// It has the addresses that this client uses, and then those that machines are told.
    pub async fn new(controller: &Controller, user: UserName) -> Result<Self> {
        let details = controller.call(&ShowController {}).await?;
        let mut endpoint = controller.account.endpoint.clone();
        for address in details.addresses {
            if !endpoint.addresses.contains(&address) {
                endpoint.addresses.push(address);
            }
        }
        Ok(Self { user, controller: details.name, endpoint, code: super::random_token() })
    }

    /// What the controller keeps.
    pub fn digest(&self) -> Digest {
        Digest::of(self.code.expose())
    }

    pub fn print(&self) -> Result {
        let json = serde_json::to_vec(self).map_err(|error| Refusal::invalid(error.to_string()))?;
        ui::note(format!(
            "Send {} this command, in private. It works once, within {} days:",
            self.user,
            INVITATION_LIFE.as_hours() / 24
        ));
        ui::print(format!("    coven register {}", URL_SAFE_NO_PAD.encode(json)))
    }

    /// Takes the token alone or with its command, even if mail has wrapped it.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let text = text.trim_start_matches('\u{feff}').trim().trim_start_matches("coven register");
        let json = URL_SAFE_NO_PAD.decode(text.split_whitespace().collect::<String>()).ok();
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
            Refusal::invalid("this is not a whole registration token")
                .hint("copy all that `coven add-user` printed")
        })
    }
}
