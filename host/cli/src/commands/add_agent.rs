use std::path::PathBuf;

use clap::Args;
use coven_api::calls::SetAgent;

use crate::{
    binaries,
    error::{Result, cannot},
    session::ControllerFlag,
    ui::{self, Progress},
};

/// Give the controller the agent for machines of another architecture
#[derive(Args)]
#[command(after_help = "Example:\n  coven add-agent ./coven-agent-arm64")]
pub struct AddAgent {
    /// A coven-agent of the controller's version. Its architecture is read from the file
    file: PathBuf,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl AddAgent {
    pub async fn run(self) -> Result {
        let arch = binaries::architecture(&self.file)?;
        let controller = self.controller.open()?;
        let (blob, size) =
            binaries::measure(&self.file).map_err(cannot("read", self.file.display()))?;
        let mut progress = Progress::new();
        let sent = progress.transfer(format!("Uploading the agent for {arch}"), size);
        controller.upload(&blob, &self.file, sent).await?;
        drop(progress);
        let all = controller.call(&SetAgent { arch, blob }).await?;
        let all = coven_model::text::list(all);
        ui::note(format!("Controller \"{}\" has agents for {all}", controller.name));
        Ok(())
    }
}
