//! Floating IPs. One outlives its server, so its description says whose it is.

use coven_sdk::{Error, Progress, Result, json, mark};
use serde::Deserialize;

use crate::api::{self, Call};
use crate::{BATCH, OpenStack};

#[derive(Deserialize)]
struct FloatingIp {
    id: String,
    description: Option<String>,
}

impl OpenStack {
    /// The start of the description of each of the model's addresses. A key and a server follow.
    fn floating_prefix(&self) -> String {
        format!("{}={} {}=", mark::MODEL, self.target.model_uuid, mark::KEY)
    }

    pub(crate) fn ensure_floating_ip(
        &self,
        key: &str,
        server: &str,
        external_network: &str,
        networks: &[String],
    ) -> Result<()> {
        let ports = self.ports(Some(server))?;
        let Some(port) = ports.iter().find(|port| networks.first() == Some(&port.network_id))
        else {
            return Err(Error::transient(format!("server {server} has no port yet")));
        };
        let request = self.catalog.network("GET", "floatingips").query("port_id", &port.id);
        if !request.list::<FloatingIp>("floatingips")?.is_empty() {
            return Ok(());
        }
        // Neutron gives a port only one, so a repeat of this cannot leak an address.
        let address = json!({"floatingip": {
            "floating_network_id": external_network,
            "port_id": port.id,
            "description": format!("{}{key} server={server}", self.floating_prefix()),
        }});
        api::success(self.catalog.network("POST", "floatingips").json(&address).send()?).map(drop)
    }

    /// Releases those of the model's addresses whose key and server are `doomed`.
    pub(crate) fn release_floating_ips(
        &self,
        doomed: impl Fn(&str, &str) -> bool,
    ) -> Result<Progress> {
        let request = self.catalog.network("GET", "floatingips");
        let all = request.query("project_id", &self.catalog.project).list("floatingips");
        let mut addresses: Vec<FloatingIp> = match all {
            // A cloud of provider networks alone has no such resource.
            Err(error) if error.has_code("HTTPNotFound") => return Ok(Progress::Done),
            other => other?,
        };
        let prefix = self.floating_prefix();
        addresses.retain(|address| {
            let marks = address.description.as_deref().and_then(|text| text.strip_prefix(&prefix));
            let marks = marks.and_then(|marks| marks.split_once(" server="));
            marks.is_some_and(|(key, server)| doomed(key, server))
        });
        for address in addresses.iter().take(BATCH) {
            self.catalog.network("DELETE", "floatingips").segment(&address.id).unless_gone()?;
        }
        Ok(Progress::after_batch("releasing floating IPs", addresses.len(), BATCH))
    }
}
