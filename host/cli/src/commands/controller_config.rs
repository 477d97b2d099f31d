use clap::Args;
use coven_api::calls::{ChangeTrust, ShowTrust};

use crate::{
    arguments::{Options, OptionsRequest, refuse_output},
    error::Result,
    session::ControllerFlag,
    ui::{self, Listing, Table},
};

/// Show or change the controller's policy on plugins and on Charmhub
#[derive(Args)]
#[command(after_help = "Options:
  required-plugin-signers  How many trusted keys must have signed a plugin
  allow-unsigned-plugins   Whether --allow-unsigned can stand in for those signatures
  blocked-plugins          The digests of plugins that never run, separated by commas
  built-in-plugins         Whether the plugins that come with coven run
  charmhub                 Whether coven may call Charmhub, or any mirror of it

Examples:
  coven controller-config
  coven controller-config required-plugin-signers=2 allow-unsigned-plugins=false")]
pub struct ControllerConfig {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl ControllerConfig {
    pub async fn run(self) -> Result {
        let request = self.options.read(None)?;
        let controller = self.controller.open()?;
        match request {
            OptionsRequest::Change { set, reset } => {
                refuse_output(self.listing.output.is_some())?;
                let change = ChangeTrust { set, reset, ..Default::default() };
                controller.call(&change).await?.iter().for_each(ui::warn);
                Ok(())
            }
            OptionsRequest::Show(key) => {
                let policy = controller.call(&ShowTrust {}).await?.policy;
                let value = policy.get(&key)?;
                self.listing.show(&serde_json::json!(policy).get(&key), || format!("{value}\n"))
            }
            OptionsRequest::ShowAll => {
                let policy = controller.call(&ShowTrust {}).await?.policy;
                let mut table = Table::new(&["Attribute", "Value"]);
                for (key, value) in policy.settings() {
                    table.row([key.into(), value.into()]);
                }
                self.listing.show(&policy, || table.to_string())
            }
        }
    }
}
