use clap::Args;
use coven_api::calls;
use coven_model::{ControllerName, Refusal};

use super::{invitation::Invitation, password};
use crate::{
    error::Result,
    files::{Account, Controllers},
    session::{self, Controller},
    ui::{self, prompt, prompt::Confirm},
};

/// Join a controller with the token that `add-user` gave, and choose your password
#[derive(Args)]
#[command(after_help = "Examples:\n  coven register TOKEN\n  coven register --name lab")]
pub struct Register {
    /// The token [default: asked for]
    token: Option<String>,
    /// What to call the controller here [default: its own name]
    #[arg(long)]
    name: Option<ControllerName>,
    /// Replace your present login to the same controller
    #[arg(long)]
    replace: bool,
}

impl Register {
    pub async fn run(self) -> Result {
        let text = match &self.token {
            Some(token) => token.clone(),
            None => prompt::line("Enter the registration token: ")?.unwrap_or_default(),
        };
        let invitation = Invitation::parse(&text)?;
        let name = self.name.clone().unwrap_or_else(|| invitation.controller.clone());
        // Before the token is spent.
        self.require_room(&Controllers::load()?, &name, &invitation)?;
        let (password, token) = (password::choose()?, super::random_token());
        let client = session::client(&invitation.endpoint, &token)?;
        let (user, code) = (invitation.user.clone(), invitation.code.clone());
        let details =
            client.call(&calls::Register { user, code, password, token: token.clone() }).await?;
        Controllers::update(|known| {
            self.require_room(known, &name, &invitation)?;
            let account = Account {
                uuid: details.uuid,
                endpoint: invitation.endpoint.clone(),
                user: details.user,
                token,
                cloud: details.default_cloud,
                region: details.default_region,
                current_model: None,
                here: known.controllers.get(&name).is_some_and(|old| old.here),
                nodes: Vec::new(),
            };
            known.controllers.insert(name.clone(), account);
            known.switch(&name, None)
        })?;
        ui::note(format!("Welcome, {}. You are logged in to \"{name}\".", invitation.user));
        super::login::choose_model(&name).await
    }

    fn require_room(
        &self,
        known: &Controllers,
        name: &ControllerName,
        invitation: &Invitation,
    ) -> Result<(), Refusal> {
        let Some(old) = known.controllers.get(name) else { return Ok(()) };
        let hint = match old.endpoint.ca_certificate == invitation.endpoint.ca_certificate {
            true if self.replace => return Ok(()),
            true => "to replace your login to it, add --replace; to have both, give --name",
            false => "call the new one something else, with --name",
        };
        Err(Refusal::conflict(format!("you know a controller \"{name}\" already")).hint(hint))
    }
}

/// Have this client forget a controller, which runs on
#[derive(Args)]
#[command(after_help = "Example:\n  coven unregister lab")]
pub struct Unregister {
    /// The controller
    name: ControllerName,
    #[command(flatten)]
    confirm: Confirm,
}

impl Unregister {
    pub async fn run(self) -> Result {
        let (controller, name) = (Controller::open(Some(&self.name))?, &self.name);
        if controller.account.here {
            return Err(Refusal::conflict(format!("controller \"{name}\" lives on this computer"))
                .hint(format!("remove it with `coven destroy-controller {name}`"))
                .into());
        }
        let warning = format!(
            "This client forgets controller \"{name}\" and your login. To come back, you need a \
             new registration token from a superuser."
        );
        self.confirm.by_name(&warning, "controller", name.as_str())?;
        // The controller may be gone for good, and the token is forgotten either way.
        let _ = controller.call(&calls::LogOut { force: false }).await;
        Controllers::update(|known| {
            known.forget(name);
            Ok(())
        })?;
        ui::note(format!("Unregistered controller \"{name}\""));
        Ok(())
    }
}
