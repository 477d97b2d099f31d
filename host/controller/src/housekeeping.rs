//! Keeps the data directory from growing without end.

use std::{sync::Arc, time::Duration};

use coven_model::Refusal;

use crate::{blocking, cluster::Cluster, controller::Controller};

/// How long a blob stays after it was last uploaded, asked for or named by a record.
const GRACE: Duration = Duration::from_hours(1);

const INTERVAL: Duration = Duration::from_mins(10);

/// The same in S3, whose clock is not the controller's.
const BUCKET_GRACE: Duration = Duration::from_hours(24);

/// Alone, it must have loaded every model, or that one's blobs would look unused. In a cluster the
/// directory is only a cache.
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

/// For the primary of a cluster.
pub async fn tend_bucket(controller: Arc<Controller>) {
    while let Some(cluster) = controller.home.cluster() {
        if let Err(error) = sweep_bucket(cluster).await {
            tracing::warn!("cannot delete unused blobs from S3: {error}");
        }
        tokio::time::sleep(GRACE).await;
    }
}

/// What comes to be named after the records were read was renewed first.
async fn sweep_bucket(cluster: &Cluster) -> Result<(), Refusal> {
    let (registry, models) = cluster.at_one_moment().await?;
    let mut named = registry.blobs();
    named.extend(models.iter().flat_map(|model| model.blobs()));
    Ok(cluster.bucket.collect(&named, BUCKET_GRACE).await.map(drop)?)
}
