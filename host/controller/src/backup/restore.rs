//! Making a controller's data directory from a backup.

use std::{
    fs::{self, DirBuilder, File},
    io::Read,
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use coven_model::{CloudName, Refusal, Timestamp};
use coven_store::{Owner, Shelf};
use serde::{Deserialize, Serialize};

use super::Contents;
use crate::{
    Initialised,
    data_dir::{DataDir, io_refusal},
    owner, random, running_pid,
    setup::{advertised, free_address},
};

/// Where a restored controller, or a new node, is to be found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub listen: SocketAddr,
    /// With none, the addresses that it listens on.
    pub advertise: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Restored {
    /// Its token is a new one, for the user who took the backup.
    pub made: Initialised,
    /// The clouds that had addresses of their own for the old controller.
    pub no_longer_advertised: Vec<CloudName>,
    /// Where the directory that was in the way has been put.
    pub set_aside: Option<PathBuf>,
}

/// Prepares `dir` for [`crate::serve`], whole or not at all. It blocks, and calls no cloud.
pub async fn restore(dir: &Path, from: &mut dyn Read, site: Site) -> Result<Restored, Refusal> {
    let parent = dir.parent().unwrap_or(dir);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(parent);
    let lock =
        made.and_then(|()| File::open(parent)).map_err(|e| io_refusal("make", parent, &e))?;
    if lock.try_lock().is_err() || running_pid(dir).is_some() {
        let message = format!("a controller or another restore is using {}", dir.display());
        return Err(Refusal::conflict(message).hint("stop that first"));
    }
    let draft = dir.with_added_extension("restoring");
    // If what an interrupted restore left cannot be removed, the next step says so.
    let _ = fs::remove_dir_all(&draft);
    fs::create_dir(&draft).map_err(|error| io_refusal("make", &draft, &error))?;
    let outcome = fill(&DataDir::new(&draft), from, site).await.and_then(|restored| {
        let set_aside = put_in_place(&draft, dir, &lock);
        Ok(Restored { set_aside: set_aside.map_err(|e| io_refusal("make", dir, &e))?, ..restored })
    });
    outcome.inspect_err(|_| drop(fs::remove_dir_all(&draft)))
}

fn put_in_place(draft: &Path, dir: &Path, parent: &File) -> std::io::Result<Option<PathBuf>> {
    let aside = format!("replaced-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let aside = dir.exists().then(|| dir.with_added_extension(aside));
    aside.iter().try_for_each(|aside| fs::rename(dir, aside))?;
    fs::rename(draft, dir)?;
    parent.sync_all().map(|()| aside)
}

async fn fill(data: &DataDir, from: &mut dyn Read, site: Site) -> Result<Restored, Refusal> {
    let listen = free_address(site.listen)?;
    let addresses = advertised(listen, &site.advertise)?;
    let (store, blobs) = (data.open_store()?, data.open_blobs()?);
    let contents = Contents::unpack(from, Some(&blobs)).await?;
    let ((mut registry, models), about, now) =
        (contents.verify()?, contents.about, Timestamp::now());

    let was_alone = registry.nodes.is_empty();
    let epoch = registry.restored(about.taken, now);
    let in_place = was_alone
        && listen == about.listen
        && !listen.ip().is_unspecified()
        && site.advertise.is_empty();
    let mut no_longer_advertised = Vec::new();
    if !in_place {
        registry.info.addresses = addresses;
        no_longer_advertised.extend(registry.advertised.keys().cloned());
        registry.advertised.retain(|_, _| false);
    }
    let admin_token = random::token()?;
    registry.open_session(&about.user, &admin_token, now)?;

    for mut model in models {
        model.restored(epoch, now)?;
        owner::create(&Shelf::Local(store.clone(), Owner::Model(model.info.uuid)), model).await?;
    }
    let info = &owner::create(&Shelf::Local(store, Owner::Registry), registry).await?.info;
    data.set_listen_address(listen)?;
    let (ca_certificate, addresses) = (info.ca_certificate.clone(), info.addresses.clone());
    let made = Initialised { uuid: info.uuid, ca_certificate, addresses, listen, admin_token };
    Ok(Restored { made, no_longer_advertised, set_aside: None })
}
