use clap::Args;
use coven_api::calls::{ListModels, LogIn, LogOut, ShowController};
use coven_model::{ControllerName, Refusal, RefusalKind, UserName};

use super::password;
use crate::{
    error::{Error, Result},
    files::Controllers,
    session::{Controller, ControllerFlag, QualifiedName},
    ui,
};

/// Log in to a controller that this client knows, with your password
#[derive(Args)]
#[command(after_help = "Examples:\n  coven login\n  coven login -c lab -u bob < password.txt")]
pub struct Login {
    /// The user [default: the last one on this client]
    #[arg(short, long)]
    user: Option<UserName>,
    /// Never ask at a terminal: the password must come on stdin
    #[arg(long)]
    no_prompt: bool,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Login {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let (name, last) = (&controller.name, &controller.account.user);
        let user = self.user.unwrap_or_else(|| last.clone());
        match controller.call(&ShowController {}).await {
            Ok(_) if user == *last => {
                ui::note(format!("You are logged in to \"{name}\" as {user} already"));
                return Ok(());
            }
            Ok(_) => {
                return Err(Refusal::conflict(format!(
                    "you are logged in to \"{name}\" as {last}"
                ))
                .hint("first use `coven logout`")
                .into());
            }
            Err(Error::Refused(why)) if why.kind == RefusalKind::Unauthenticated => {}
            Err(error) => return Err(error),
        }
        password::refuse_terminal(self.no_prompt)?;
        let password = password::ask(&format!("Password for {user} on {name}"))?;
        let token = super::random_token();
        controller.call(&LogIn { user: user.clone(), password, token: token.clone() }).await?;
        Controllers::update(|known| {
            if let Some(account) = known.controllers.get_mut(name) {
                account.current_model.take_if(|_| user != *last);
                (account.user, account.token) = (user.clone(), token);
            }
            known.switch(name, None)
        })?;
        ui::note(format!("Welcome, {user}. You are logged in to \"{name}\"."));
        choose_model(name).await
    }
}

/// Selects the only model that the user has, unless one is selected.
pub async fn choose_model(name: &ControllerName) -> Result {
    let controller = Controller::open(Some(name))?;
    if controller.account.current_model.is_some() {
        return Ok(());
    }
    match &controller.call(&ListModels {}).await?[..] {
        [] => ui::note("You have no models yet. Ask for access to one, or use `coven add-model`."),
        [only] => {
            let model = QualifiedName::from(only);
            ui::note(format!("The current model is \"{model}\"."));
            Controllers::update(|known| known.switch(name, Some(model)))?;
        }
        _ => ui::note("Choose a model from `coven models` with `coven switch`."),
    }
    Ok(())
}

/// End this client's login to a controller
#[derive(Args)]
#[command(after_help = "Example:\n  coven logout")]
pub struct Logout {
    /// Log out even if you have no password to log in again with
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Logout {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        controller.call(&LogOut { force: self.force }).await?;
        ui::note(format!("Logged out of \"{}\"", controller.name));
        Ok(())
    }
}
