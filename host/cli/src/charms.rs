//! Charms as a command line gives them: by path, or by their name in the store.

use std::{path::Path, pin::pin, time::Duration};

use coven_api::{ModelCall, calls::ListDownloads};
use coven_model::{
    Digest, Refusal,
    charm::Charm,
    charmhub::{Channel, StoreQuery},
};
use tempfile::NamedTempFile;

use crate::{
    error::{Result, cannot},
    resources::upload_file,
    session::{Controller, Model},
    ui::Progress,
};

/// How often to ask how far a download has come.
const POLL: Duration = Duration::from_millis(300);

/// None for a charm that is given by its name.
pub fn local_path(given: &str) -> Result<Option<&Path>, Refusal> {
    if !given.starts_with(['.', '/']) {
        return Ok(None);
    }
    let path = Path::new(given);
    let found = path.metadata().map_err(cannot("read", given))?;
    if !found.is_file() && !found.is_dir() {
        return Err(Refusal::invalid(format!("{given} is neither a file nor a directory")));
    }
    Ok(Some(path))
}

/// Reads a name in the store, unless a charm or a bundle here has that name too.
pub fn store_name(given: &str) -> Result<StoreQuery, Refusal> {
    let (path, query) = (Path::new(given), given.parse());
    let is_charm = ["metadata.yaml", "bundle.yaml"].iter().any(|file| path.join(file).exists());
    if is_charm || query.is_err() && path.exists() {
        return Err(Refusal::invalid(format!("{given:?} could be a path or a charm on Charmhub"))
            .hint(format!("write ./{given} for the local one, or ch:NAME for Charmhub's")));
    }
    query
}

/// Adds `--channel` and `--revision` to a name.
pub fn narrow(
    query: StoreQuery,
    channel: Option<Channel>,
    revision: Option<u32>,
) -> Result<StoreQuery, Refusal> {
    if query.revision.is_some() && revision.is_some() {
        return Err(Refusal::invalid("the revision is given both in the name and by --revision"));
    }
    Ok(StoreQuery { channel, revision: revision.or(query.revision), ..query })
}

/// Packs a directory, checks the charm, and sends it to the controller.
pub async fn upload_local(controller: &Controller, source: &Path) -> Result<(Charm, Digest)> {
    let given = source.to_string_lossy();
    let packed;
    let file = if source.is_dir() {
        packed = NamedTempFile::new().map_err(cannot("make", "a temporary file"))?;
        coven_formats::charm::pack(source, packed.path())?;
        packed.path()
    } else {
        source
    };
    let charm = coven_formats::charm::read(file).map_err(|refusal| {
        let named = refusal.message.contains(&*given);
        if named { refusal } else { refusal.at(&given) }
    })?;
    Ok((charm, upload_file(controller, file, &given).await?))
}

/// Makes a call that may reach the store, and shows what the controller downloads meanwhile.
pub async fn fetching<C: ModelCall>(model: &Model, call: &C) -> Result<C::Reply> {
    let show = pin!(async {
        let mut progress = None;
        loop {
            tokio::time::sleep(POLL).await;
            let downloads = model.call(&ListDownloads {}).await.unwrap_or_default();
            if let Some(download) = downloads.first() {
                let progress = progress.get_or_insert_with(Progress::new);
                let what = format!("Downloading {}", download.what);
                progress.transfer(what, download.size)(download.received);
            }
        }
    });
    tokio::select! {
        reply = model.call(call) => reply,
        never = show => never,
    }
}
