//! A plugin, a cloud region and a credential, and what their calls share.

use std::{fmt, sync::Arc};

use coven_model::{
    ControllerUuid, ModelUuid, Refusal,
    cloud::{Cloud, Credential},
    config::Settings,
    provider::CloudError,
    text,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    ClientIdentity, Exchange, Interceptor, Level, Plugin, Provider, Response,
    egress::{Egress, Scrubber, Site},
    guest::recall::Recall,
};

/// The model that a provider acts for.
#[derive(Clone)]
pub struct Scope {
    pub controller: ControllerUuid,
    pub model: ModelUuid,
    /// The plugin sees only the options that its manifest declares.
    pub config: Settings,
    /// Gets single lines, which are safe to print.
    #[expect(clippy::type_complexity)]
    pub log: Arc<dyn Fn(Level, &str) + Send + Sync>,
}

/// Clones share their sockets, their login, what the plugin remembers, and the limit on calls.
#[derive(Clone)]
pub struct Connection {
    shared: Arc<Shared>,
    egress: Arc<Egress>,
    interceptor: Option<Arc<dyn Interceptor>>,
    pub(crate) meter: Option<Meter>,
}

/// Is told of each call that has ended: the function, how it failed if it did, and how long it took.
pub type Meter = Arc<
    dyn Fn(String, Option<coven_model::provider::ErrorKind>, std::time::Duration) + Send + Sync,
>;

struct Shared {
    plugin: Plugin,
    site: Site,
    recall: Mutex<Recall>,
    calls: Semaphore,
}

impl Connection {
    pub(crate) fn new(
        plugin: &Plugin,
        cloud: &Cloud,
        region: Option<&str>,
        credential: &Credential,
    ) -> Result<Self, Refusal> {
        let manifest = plugin.manifest();
        manifest.check_cloud(cloud)?;
        manifest.check_credential(credential)?;
        if !cloud.auth_types.is_empty() && !cloud.auth_types.contains(&credential.auth_type) {
            let message = format!("the cloud does not take auth type {:?}", credential.auth_type);
            let hint = format!("it takes {}", text::list(&cloud.auth_types));
            return Err(Refusal::invalid(message).hint(hint));
        }
        let site = Site::new(manifest, cloud, region, credential)?;
        let egress = Arc::new(Egress::new(plugin, &site, None)?);
        let calls = Semaphore::new(manifest.limits.parallel_calls as usize);
        let shared = Shared { plugin: plugin.clone(), site, recall: Mutex::default(), calls };
        Ok(Self { shared: Arc::new(shared), egress, interceptor: None, meter: None })
    }

    pub fn plugin(&self) -> &Plugin {
        &self.shared.plugin
    }

    pub fn provider(&self, scope: Scope) -> Provider {
        Provider::new(self.clone(), scope)
    }

    /// The same connection, with every exchange passing through `interceptor`.
    pub fn intercepted(&self, interceptor: Arc<dyn Interceptor>) -> Self {
        Self { interceptor: Some(interceptor), ..self.clone() }
    }

    pub fn metered(&self, meter: Meter) -> Self {
        Self { meter: Some(meter), ..self.clone() }
    }

    /// The same connection, presenting a certificate that the cloud has yet to trust.
    pub(crate) fn presenting(&self, identity: &ClientIdentity) -> Result<Self, Refusal> {
        let egress = Egress::new(self.plugin(), self.site(), Some(identity))?;
        Ok(Self { egress: Arc::new(egress), ..self.clone() })
    }

    pub(crate) async fn exchange(
        &self,
        exchange: Exchange<'_>,
        requests: &mut u32,
    ) -> Result<Response, CloudError> {
        let real = Box::pin(self.egress.exchange(exchange, requests));
        match &self.interceptor {
            Some(interceptor) => interceptor.intercept(exchange, real).await,
            None => real.await,
        }
    }

    pub(crate) fn site(&self) -> &Site {
        &self.shared.site
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        self.shared.site.attribute(name)
    }

    pub(crate) fn scrubber(&self) -> &Scrubber {
        &self.egress.scrubber
    }

    pub(crate) fn recall(&self) -> &Mutex<Recall> {
        &self.shared.recall
    }

    pub(crate) fn calls(&self) -> &Semaphore {
        &self.shared.calls
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.plugin(), self.site().endpoint)
    }
}
