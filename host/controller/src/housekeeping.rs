//! Keeps the data directory from growing without end.

use std::{sync::Arc, time::Duration};

use crate::{blocking, controller::Controller};

/// How long a blob stays after it was last uploaded, asked for or named by a record.
const GRACE: Duration = Duration::from_hours(1);

const INTERVAL: Duration = Duration::from_mins(10);

/// Every model must have been loaded, or its blobs would look unused.
pub async fn run(controller: Arc<Controller>) {
    loop {
        let controller = controller.clone();
        let sweep = move || {
            coven_api::own_log::trim();
            let mut named = controller.registry.read().blobs();
            named.extend(controller.models().iter().flat_map(|live| live.state.read().blobs()));
            Ok(controller.blobs.collect(&named, GRACE)?)
        };
        match blocking(sweep).await {
            Ok(0) => {}
            Ok(count) => tracing::info!("deleted unused blobs: {count}"),
            Err(error) => tracing::warn!("cannot delete unused blobs: {error}"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
