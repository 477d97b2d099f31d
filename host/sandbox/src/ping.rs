//! Times a cloud's endpoint, with no credential and without running its plugin.

use std::time::{Duration, Instant};

use coven_model::{Refusal, cloud::Cloud, provider::CloudError};

use crate::{
    Plugin, Request,
    egress::{Egress, Site},
};

/// Its requests pass the same guards and proxies as the plugin's, and reuse one connection.
pub struct Pinger {
    egress: Egress,
    request: Request,
}

impl Plugin {
    pub fn pinger(&self, cloud: &Cloud, region: Option<&str>) -> Result<Pinger, Refusal> {
        let site = Site::anonymous(self.manifest(), cloud, region)?;
        let (method, url) = ("GET".into(), site.endpoint.clone());
        let request = Request { method, url, headers: Vec::new(), body: Vec::new() };
        Ok(Pinger { egress: Egress::new(self, &site, None)?, request })
    }
}

impl Pinger {
    /// How long the endpoint takes to give any answer at all.
    pub async fn ping(&self) -> Result<Duration, CloudError> {
        let began = Instant::now();
        self.egress.touch(&self.request).await.map(|()| began.elapsed())
    }
}
