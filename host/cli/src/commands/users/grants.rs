use clap::Args;
use coven_api::calls::{AccessChange, ChangeCloudAccess, ChangeOfferAccess, ListClouds, ShowOffer};
use coven_model::{
    CloudName, Refusal, UserName,
    access::{CloudAccess, ControllerAccess, ModelAccess},
    offers::OfferUrl,
};

use crate::{
    error::Result,
    session::{Controller, ControllerFlag, ModelRef},
    ui,
};

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Change {
    /// The user
    user: UserName,
    /// Of the controller: login or superuser. Of a model: read, write or admin. Of an offer: read,
    /// consume or admin
    level: String,
    /// Models as [OWNER/]NAME, or offers by URL. With none, the level is of the controller
    #[arg(value_name = "MODEL|OFFER")]
    targets: Vec<String>,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Change {
    async fn make(self, revoke: bool) -> Result {
        // An owner's or a controller's name may have a dot, but a model's has none.
        let is_offer =
            |target: &String| target.rsplit(['/', ':']).take(1).any(|it| it.contains('.'));
        if self.targets.iter().any(is_offer) {
            return self.on_offers(revoke).await;
        }
        if !self.targets.is_empty() {
            return self.on_models(revoke).await;
        }
        let access = self.level.parse::<ControllerAccess>().map_err(|why| {
            match self.level.parse::<ModelAccess>() {
                Ok(_) => why.hint("name a model after the level"),
                Err(_) => why,
            }
        })?;
        self.controller.open()?.call(&AccessChange { user: self.user, access, revoke }).await
    }

    async fn on_offers(self, revoke: bool) -> Result {
        let level = self.level.parse()?;
        let mut offers = Vec::new();
        for target in &self.targets {
            let url: OfferUrl = target.parse()?;
            let controller = url.controller.as_ref().or(self.controller.controller.as_ref());
            let controller = Controller::open(controller)?;
            controller.call(&ShowOffer { url: url.clone() }).await?;
            offers.push((controller, url));
        }
        for (controller, url) in offers {
            let user = self.user.clone();
            controller.call(&ChangeOfferAccess { url, user, level, revoke }).await?;
        }
        Ok(())
    }

    async fn on_models(self, revoke: bool) -> Result {
        let access: ModelAccess = self.level.parse()?;
        // All are found first, so that a slip in one name changes none.
        let mut models = Vec::new();
        for target in &self.targets {
            let ModelRef { controller, model } = target.parse()?;
            let controller = controller.as_ref().or(self.controller.controller.as_ref());
            models.push(Controller::open(controller)?.model(model.as_ref()).await?);
        }
        let change = AccessChange { user: self.user, access, revoke };
        for model in models {
            model.call(&change).await?.into_iter().for_each(ui::warn);
        }
        Ok(())
    }
}

/// Give a user access to the controller, to models or to offers
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven grant bob write staging\n  coven grant bob consume staging.db\n  coven grant bob superuser"
)]
pub struct Grant {
    #[command(flatten)]
    change: Change,
}

impl Grant {
    pub async fn run(self) -> Result {
        self.change.make(false).await
    }
}

/// Take a level of access from a user at once, and leave them the one below
#[derive(Args)]
#[command(after_help = "Examples:\n  coven revoke bob write staging\n  coven revoke bob superuser")]
pub struct Revoke {
    #[command(flatten)]
    change: Change,
}

impl Revoke {
    pub async fn run(self) -> Result {
        self.change.make(true).await
    }
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct CloudChange {
    /// The user
    user: UserName,
    /// add-model or admin
    level: CloudAccess,
    /// The clouds
    #[arg(required = true, value_name = "CLOUD")]
    clouds: Vec<CloudName>,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl CloudChange {
    async fn make(self, revoke: bool) -> Result {
        let controller = self.controller.open()?;
        let known: Vec<_> =
            controller.call(&ListClouds {}).await?.into_iter().map(|cloud| cloud.name).collect();
        if let Some(cloud) = self.clouds.iter().find(|cloud| !known.contains(cloud)) {
            return Err(Refusal::not_found(format!("cloud \"{cloud}\""))
                .hint("`coven clouds` lists those that you have access to")
                .suggest(cloud.as_str(), &known)
                .into());
        }
        for cloud in self.clouds {
            let change = AccessChange { user: self.user.clone(), access: self.level, revoke };
            let warnings = controller.call(&ChangeCloudAccess { cloud, change }).await?;
            warnings.into_iter().for_each(ui::warn);
        }
        Ok(())
    }
}

/// Give a user access to clouds
#[derive(Args)]
#[command(after_help = "Example:\n  coven grant-cloud bob add-model aws")]
pub struct GrantCloud {
    #[command(flatten)]
    change: CloudChange,
}

impl GrantCloud {
    pub async fn run(self) -> Result {
        self.change.make(false).await
    }
}

/// Take a level of access to clouds from a user. The models that they have stay theirs
#[derive(Args)]
#[command(after_help = "Example:\n  coven revoke-cloud bob add-model aws")]
pub struct RevokeCloud {
    #[command(flatten)]
    change: CloudChange,
}

impl RevokeCloud {
    pub async fn run(self) -> Result {
        self.change.make(true).await
    }
}
