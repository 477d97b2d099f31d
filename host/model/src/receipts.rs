//! The answers to recent requests, committed with their changes so that a retry is harmless.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Refusal, RequestId, SignedDuration, Timestamp, records::Table};

/// Far longer than a client goes on retrying.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);

/// How many old receipts one request clears away, so that none pays for them all.
const SWEEP: usize = 4;

pub type Receipts = Table<RequestId, Receipt>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    at: Timestamp,
    reply: serde_json::Value,
}

/// State that keeps receipts.
pub trait Receipted {
    fn receipts(&mut self) -> &mut Receipts;

    /// Makes a change, unless the same request has made it already; then it gives the same reply.
    fn once<R: Serialize + DeserializeOwned>(
        &mut self,
        id: RequestId,
        now: Timestamp,
        change: impl FnOnce(&mut Self) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        let reused = |_| Refusal::conflict(format!("request id {id} was used for another request"));
        if let Some(receipt) = self.receipts().get(&id) {
            return R::deserialize(&receipt.reply).map_err(reused);
        }
        let reply = change(self)?;
        let receipts = self.receipts();
        // Ids are random, so those that follow this one are a fair sample.
        let sample = receipts.range(id..).chain(receipts.range(..id)).take(SWEEP);
        let old = sample.filter(|(_, receipt)| now.duration_since(receipt.at) > KEPT_FOR);
        for id in old.map(|(id, _)| *id).collect::<Vec<_>>() {
            receipts.remove(&id);
        }
        receipts
            .insert(id, Receipt { at: now, reply: serde_json::to_value(&reply).map_err(reused)? });
        Ok(reply)
    }
}

impl Receipted for crate::Model {
    fn receipts(&mut self) -> &mut Receipts {
        &mut self.receipts
    }
}

impl Receipted for crate::registry::Registry {
    fn receipts(&mut self) -> &mut Receipts {
        &mut self.receipts
    }
}
