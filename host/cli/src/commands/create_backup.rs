use std::{
    fs::{self, File},
    io::Write,
    path::{self, Path, PathBuf},
    pin::pin,
};

use clap::Args;
use coven_api::calls::BACKUP_PATH;
use coven_controller::backup::{ClientFiles, Sealer};
use coven_model::{Refusal, Secret, Timestamp};

use crate::{
    backup::{self, Passphrase},
    error::{Result, cannot},
    here::Here,
    interrupt::{interruption, unless},
    session::{Controller, ControllerFlag},
    ui::{self, Progress, count},
};

/// Save all that a running controller holds in one encrypted file, and print its name
#[derive(Args)]
#[command(after_help = "Examples:
  coven create-backup
  coven create-backup --filename prod.backup --passphrase-file ~/.backup-passphrase")]
pub struct CreateBackup {
    /// A file that does not exist yet [default: CONTROLLER-DATE-TIME.backup]
    #[arg(long, value_name = "FILE")]
    filename: Option<PathBuf>,
    #[command(flatten)]
    passphrase: Passphrase,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl CreateBackup {
    pub async fn run(self) -> Result {
        let controller = self.controller.open()?;
        let path = self.filename.unwrap_or_else(|| {
            let now = Timestamp::now().strftime("%Y%m%d-%H%M%S");
            format!("{}-{now}.backup", controller.name).into()
        });
        if path.symlink_metadata().is_ok() {
            let message = format!("{} exists already", path.display());
            return Err(Refusal::conflict(message).hint("give another --filename").into());
        }
        let passphrase = self.passphrase.choose()?;
        let interrupted = interruption("the backup")?;
        let models = unless(pin!(interrupted), save(&controller, &path, &passphrase)).await?;
        let name = &controller.name;
        ui::note(format!("Backed up controller \"{name}\", with {}", count(models, "model")));
        ui::print(path.display())
    }
}

/// The file gets its name only once it is durable, and has been read back whole.
async fn save(controller: &Controller, path: &Path, passphrase: &Secret) -> Result<usize> {
    let unwritable = |error| {
        cannot("write", path.display())(error).hint("free some space, or give another --filename")
    };
    let whole = path::absolute(path).map_err(unwritable)?;
    let dir = whole.parent().unwrap_or(&whole);
    let draft = tempfile::Builder::new().prefix(".coven-backup-").tempfile_in(dir);
    let draft = draft.map_err(unwritable)?;
    let mut sealer = Sealer::new(draft.as_file(), passphrase).map_err(unwritable)?;
    client_files(controller)?.write(&mut sealer).map_err(unwritable)?;

    let mut progress = Progress::new();
    progress.step("Receiving the backup");
    let mut take = |bytes: &[u8]| sealer.write_all(bytes).map_err(unwritable);
    let received = controller.client.stream(BACKUP_PATH, &mut take).await;
    received.map_err(|error| controller.explain(error))?;
    sealer.finish().and_then(File::sync_all).map_err(unwritable)?;

    progress.step("Checking it");
    let contents = backup::read(draft.path(), passphrase).await;
    let contents = contents.map_err(|why| why.at("the backup does not read back"))?;
    draft.persist_noclobber(path).map_err(|failure| unwritable(failure.error))?;
    File::open(dir).and_then(|dir| dir.sync_all()).map_err(unwritable)?;
    Ok(contents.model_count())
}

fn client_files(controller: &Controller) -> Result<ClientFiles, Refusal> {
    let read = |key: PathBuf| fs::read_to_string(&key).map_err(cannot("read", key.display()));
    let ssh_key = Here::named(&controller.name)?.ssh_key().map(read).transpose()?;
    Ok(ClientFiles { ssh_key: ssh_key.map(Secret::new) })
}
