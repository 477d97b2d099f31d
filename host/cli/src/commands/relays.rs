use clap::Args;
use console::Style;
use coven_api::calls::{ListRelays, RelaySummary, ShowController};
use coven_model::{CloudName, text};

use crate::{
    error::Result,
    relay,
    session::ControllerFlag,
    ui::{self, Cell, Listing, Table, count, prompt::Confirm},
};

/// List the relays, and whether the controller is connected to each
#[derive(Args)]
#[command(alias = "list-relays", after_help = "Example:\n  coven relays --format json")]
pub struct Relays {
    #[command(flatten)]
    output: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl Relays {
    pub async fn run(self) -> Result {
        let relays = self.controller.open()?.call(&ListRelays {}).await?;
        if relays.is_empty() {
            ui::note("There are no relays. `coven add-relay` adds one.");
        }
        self.output.show(&relays, || table(&relays))
    }
}

fn table(relays: &[RelaySummary]) -> String {
    let mut table = Table::new(&["Cloud", "State", "Address", "Runs on", "Machines", "Message"]);
    for relay in relays {
        let state = match relay.connected {
            true => Cell::styled("connected", Style::new().green()),
            false => Cell::styled("down", Style::new().red()),
        };
        let host = relay.host.as_ref().map(|host| format!("ssh:{host}"));
        let model = relay.model.as_ref().map(|model| format!("model {}", model.name));
        let owner = relay.borrowed_from.as_ref().map(|owner| format!("controller {owner}"));
        table.row([
            (&relay.cloud).into(),
            state,
            text::list(&relay.addresses).into(),
            host.or(model).or(owner).unwrap_or_default().into(),
            relay.machines.to_string().into(),
            relay.trouble.clone().unwrap_or_default().into(),
        ]);
    }
    table.to_string()
}

/// Remove a cloud's relay, and the machine that was started for it
#[derive(Args)]
#[command(after_help = "Example:\n  coven remove-relay lab")]
pub struct RemoveRelay {
    /// The cloud [default: the one that was bootstrapped]
    cloud: Option<CloudName>,
    /// Forget a relay that does not answer, or destroy what else is in its model
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl RemoveRelay {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let cloud = match self.cloud {
            Some(cloud) => cloud,
            None => controller.call(&ShowController {}).await?.default_cloud,
        };
        let carried = relay::find(&controller, &cloud).await?.machines;
        if carried > 0 {
            self.confirm.at_terminal(&format!(
                "The relay carries {}. Any with no other way to the controller will lose it.",
                count(carried, "machine")
            ))?;
        }
        relay::remove(&controller, cloud.clone(), self.force, None).await?;
        ui::note(format!("Removed the relay of cloud \"{cloud}\""));
        Ok(())
    }
}
