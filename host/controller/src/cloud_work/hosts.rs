//! Reaching a host of containers as if it were a cloud.

use std::sync::Arc;

use coven_model::{
    CloudType, MachineId, Refusal,
    cloud::{Cloud, Credential},
};

use super::carrier::{Carrier, ENDPOINT};
use crate::{
    clouds::{Access, Basis},
    controller::Controller,
    live_model::LiveModel,
};

/// The type of cloud whose plugin starts a host's containers.
pub fn cloud_type(live: &LiveModel, host: MachineId) -> Result<CloudType, Refusal> {
    let kind = live.state.read().hosts.get(&host).map(|host| host.kind.into());
    kind.ok_or_else(|| Refusal::not_found(format!("machine {host}")))
}

impl Controller {
    /// `earlier` is used again unless the plugin has changed.
    pub(super) fn host_access(
        &self,
        live: &Arc<LiveModel>,
        host: MachineId,
        earlier: Option<&Access>,
    ) -> Result<Access, Refusal> {
        let mut cloud = Cloud::new(cloud_type(live, host)?);
        let plugin = self.plugins.get(&cloud.kind)?;
        if let Some(earlier) = earlier.filter(|it| it.plugin.digest() == plugin.digest()) {
            return Ok(earlier.clone());
        }
        cloud.endpoints.api = Some(ENDPOINT.into());
        let credential = Credential::empty();
        let carrier = Arc::new(Carrier { live: live.clone(), host });
        let connection = plugin.connect(&cloud, None, &credential)?.intercepted(carrier);
        let provider = self.provider(&connection, live, Default::default());
        let basis = Arc::new(Basis { plugin: plugin.digest(), cloud, credential });
        Ok(Access { provider, plugin, basis, connection })
    }

    /// Records whether a new host may bridge its containers, which its agent waits to hear.
    pub(super) async fn decide_bridging(
        &self,
        live: &LiveModel,
        host: MachineId,
    ) -> Result<(), Refusal> {
        let bridges = self.manifest_for(&live.state.read().info.cloud)?.bridge_containers;
        live.state.record(move |model| model.decide_bridging(host, bridges)).await
    }
}
