use clap::Args;
use coven_api::calls;
use coven_model::UserName;

use super::{invitation::Invitation, password};
use crate::{
    error::Result,
    session::ControllerFlag,
    ui::{self, prompt::Confirm},
};

/// Make a user, and print the command that they register with
#[derive(Args)]
#[command(after_help = "Example:\n  coven add-user bob \"Bob from operations\"")]
pub struct AddUser {
    /// The name that they log in with
    user: UserName,
    /// A name to show beside it
    display_name: Option<String>,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl AddUser {
    pub async fn run(self) -> Result {
        let (controller, user) = (self.controller.open()?, self.user);
        let invitation = Invitation::new(&controller, user.clone()).await?;
        let (display_name, code) = (self.display_name.unwrap_or_default(), invitation.digest());
        controller.call(&calls::AddUser { user: user.clone(), display_name, code }).await?;
        ui::note(format!("User \"{user}\" added"));
        invitation.print()?;
        ui::note(
            "They have no model or cloud until `coven grant` or `coven grant-cloud` gives one.",
        );
        Ok(())
    }
}

/// Change a password, and log its user out of their other clients
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven change-user-password\n  coven change-user-password bob --reset"
)]
pub struct ChangeUserPassword {
    /// The user [default: you]
    user: Option<UserName>,
    /// Remove the password, and print a new command to register with. Only a superuser can
    #[arg(long, requires = "user", conflicts_with = "no_prompt")]
    reset: bool,
    /// Never ask at a terminal: the password must come on stdin
    #[arg(long)]
    no_prompt: bool,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl ChangeUserPassword {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let user = self.user.unwrap_or_else(|| controller.account.user.clone());
        if self.reset {
            let invitation = Invitation::new(&controller, user.clone()).await?;
            let code = invitation.digest();
            controller.call(&calls::ResetPassword { user: user.clone(), code }).await?;
            ui::note(format!("The password of user \"{user}\" is reset"));
            return invitation.print();
        }
        // So that nobody types a password in vain.
        controller.call(&calls::ShowUser { user: user.clone() }).await?;
        password::refuse_terminal(self.no_prompt)?;
        let password = password::choose()?;
        controller.call(&calls::SetPassword { user: user.clone(), password }).await?;
        ui::note(format!("The password of user \"{user}\" is changed"));
        Ok(())
    }
}

/// Lock a user out at once. Their models run on
#[derive(Args)]
#[command(after_help = "Example:\n  coven disable-user bob")]
pub struct DisableUser {
    /// The user
    user: UserName,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl DisableUser {
    pub async fn run(self) -> Result {
        let call = calls::SetUserDisabled { user: self.user, disabled: true };
        self.controller.open()?.call(&call).await?;
        ui::note(format!("User \"{}\" disabled", call.user));
        Ok(())
    }
}

/// Let a disabled user in again, with the access that they had
#[derive(Args)]
#[command(after_help = "Example:\n  coven enable-user bob")]
pub struct EnableUser {
    /// The user
    user: UserName,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl EnableUser {
    pub async fn run(self) -> Result {
        let call = calls::SetUserDisabled { user: self.user, disabled: false };
        self.controller.open()?.call(&call).await?;
        ui::note(format!("User \"{}\" enabled", call.user));
        Ok(())
    }
}

/// Remove a user for good, with their credentials and their access
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-user bob")]
pub struct RemoveUser {
    /// The user
    user: UserName,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl RemoveUser {
    pub async fn run(self) -> Result {
        let (controller, user) = (self.controller.open()?, self.user);
        controller.call(&calls::ShowUser { user: user.clone() }).await?;
        let warning =
            format!("This removes user \"{user}\" and their credentials. The name is not reused.");
        self.confirm.by_name(&warning, "user", user.as_str())?;
        controller.call(&calls::RemoveUser { user: user.clone() }).await?;
        ui::note(format!("User \"{user}\" removed"));
        Ok(())
    }
}
