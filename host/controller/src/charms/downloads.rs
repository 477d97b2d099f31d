//! Fetches each blob from the store once, however many requests want it at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use coven_api::calls::Download;
use coven_charmhub::{Charmhub, File};
use coven_model::{Digest, ModelUuid, Refusal, model_config::ModelConfig};
use coven_store::Error;
use parking_lot::Mutex;

use crate::http::ModelCaller;

pub struct Downloads {
    /// Where this controller listens, which no store may send it to.
    own_api: Vec<SocketAddr>,
    /// A transfer lasts as long as a request waits for it.
    transfers: Mutex<BTreeMap<Digest, Weak<Transfer>>>,
}

struct Transfer {
    file: File,
    models: Mutex<BTreeSet<ModelUuid>>,
    received: AtomicU64,
    /// Held by the request that is fetching. If that fails, the next one tries its own store.
    turn: tokio::sync::Mutex<()>,
}

impl Downloads {
    pub fn new(own_api: Vec<SocketAddr>) -> Self {
        Self { own_api, transfers: Mutex::default() }
    }

    pub fn client(&self, config: &ModelConfig) -> Result<Charmhub, Refusal> {
        Charmhub::new(config.charmhub_url(), config.ca_certificates(), self.own_api.clone())
    }

    pub fn list(&self, model: ModelUuid) -> Vec<Download> {
        let transfers = self.transfers.lock();
        let wanted = transfers.values().filter_map(Weak::upgrade);
        let describe = |it: Arc<Transfer>| Download {
            what: it.file.what.clone(),
            size: it.file.size(),
            received: it.received.load(Ordering::Relaxed),
        };
        wanted.filter(|transfer| transfer.models.lock().contains(&model)).map(describe).collect()
    }

    fn join(&self, file: &File, model: ModelUuid) -> Arc<Transfer> {
        let mut transfers = self.transfers.lock();
        transfers.retain(|_, transfer| transfer.strong_count() > 0);
        let transfer = transfers.get(&file.digest()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (models, received, turn) = Default::default();
            Arc::new(Transfer { file: file.clone(), models, received, turn })
        });
        transfers.insert(file.digest(), Arc::downgrade(&transfer));
        transfer.models.lock().insert(model);
        transfer
    }
}

/// Afterwards, the controller holds the file as a blob.
pub async fn fetch(request: &ModelCaller, store: &Charmhub, file: &File) -> Result<(), Refusal> {
    let controller = &request.caller.controller;
    let transfer = controller.downloads.join(file, request.live.uuid);
    let _turn = transfer.turn.lock().await;
    // A store of the user's choosing could name any digest, and must show that it has the content.
    if controller.blob(file.digest()).is_ok()
        && request.caller.require_own_blob(file.digest()).is_ok()
    {
        return Ok(());
    }
    let (download, received) = (store.download(file).await?, &transfer.received);
    let chunks = futures_util::stream::try_unfold(download, move |mut download| async move {
        let chunk = download.chunk().await?;
        received.store(download.received(), Ordering::Relaxed);
        Ok::<_, Refusal>(chunk.map(|chunk| (chunk, download)))
    });
    match controller.blobs.put(chunks, file.size(), Some(file.digest())).await {
        Ok(_) => request.caller.note_upload(file.digest()).await,
        Err(Error::WrongDigest { found, .. }) => Err(file.mismatch(found)),
        Err(Error::Interrupted(why)) => Err(file.failed(why)),
        Err(other) => Err(other.into()),
    }
}
