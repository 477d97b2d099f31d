//! Starts a server in three steps: choose, create, and wait for Nova to build it.
//!
//! Nova has no idempotent create, so each step first looks for servers with the attempt's key.

use coven_sdk::{Arch, Error, ErrorKind, Memo, Result, Spec, Started, State, base64, json, mark};
use serde::{Deserialize, Serialize};

use crate::api::{self, Call};
use crate::servers::{self, Server};
use crate::{OpenStack, flavors};

/// Nova's words for a build that another zone, or a later try, may well manage.
const NO_CAPACITY: [&str; 4] = [
    "No valid host",
    "Exceeded maximum number of retries",
    "Insufficient compute resources",
    "No more IP addresses",
];

/// The memo.
#[derive(Serialize, Deserialize)]
struct Plan {
    image: String,
    arch: Option<Arch>,
    flavor: String,
    /// The size of the root volume, if the server boots from one.
    volume_gib: Option<u64>,
    zone: Option<String>,
    networks: Vec<String>,
    groups: Vec<String>,
    /// Where its floating IP comes from, if it gets one.
    external_network: Option<String>,
    /// Set once the server is known to have been created.
    server: Option<String>,
}

impl OpenStack {
    pub(crate) fn start_step(&self, spec: &Spec, memo: &Memo) -> Result<Started> {
        let Some(mut plan) = memo.read::<Plan>()? else {
            return Started::working("creating a server", &self.plan(spec)?);
        };
        let marks = [(mark::MODEL, self.target.model_uuid.as_str()), (mark::KEY, &spec.key)];
        let mut servers = self.servers(&marks)?;
        if servers.is_empty() {
            let Some(id) = &plan.server else {
                plan.server = Some(self.create(spec, &plan)?);
                return Started::working("building the server", &plan);
            };
            // A listing leaves out the servers of a cell that is down.
            if let Some(reply) = self.catalog.compute("GET", "servers").segment(id).unless_gone()? {
                servers.push(api::member(&reply, "server")?);
            }
        }

        // When a create was repeated there are several, and the one furthest on stands for them.
        let rank = |server: &&Server| match server.state() {
            State::Running | State::Stopped => (0, plan.server.as_ref() != Some(&server.id)),
            State::Failed | State::Terminating => (2, false),
            _ => (1, plan.server.as_ref() != Some(&server.id)),
        };
        let Some(server) = servers.iter().filter(|server| !server.is_going()).min_by_key(rank)
        else {
            let id = plan.server.as_ref().or(servers.first().map(|server| &server.id));
            let id = id.map_or("", String::as_str);
            return Err(Error::invalid(format!("server {id} was created, but has been deleted"))
                .with_hint("run `coven retry-provisioning` to start another"));
        };
        match server.state() {
            State::Failed => Err(build_failure(server)),
            State::Running | State::Stopped => {
                if let Some(network) = &plan.external_network {
                    // The controller may keep any of them.
                    for server in servers.iter().filter(|server| server.state() == State::Running) {
                        self.ensure_floating_ip(&spec.key, &server.id, network, &plan.networks)?;
                    }
                }
                Ok(Started::Done(server.id.clone()))
            }
            _ => {
                plan.server = Some(server.id.clone());
                let task = server.task.as_deref().unwrap_or(&server.status);
                Started::working(format!("building the server: {task}"), &plan)
            }
        }
    }

    fn plan(&self, spec: &Spec) -> Result<Plan> {
        let zone = match spec.placement.as_deref().map(|text| (text, text.strip_prefix("zone="))) {
            None => spec.zone.clone(),
            Some((_, Some(zone))) => Some(zone.to_owned()),
            Some((text, None)) => {
                return Err(Error::invalid(format!("{text:?} is not a placement on OpenStack"))
                    .with_hint("write it like zone=az1"));
            }
        };
        let image = self.image(spec)?;
        let flavors = self.flavors()?;
        let (flavor, volume_gib) = flavors::choose(&flavors, spec, &image)?;
        let networks = self.networks()?;
        let chosen = self.model_networks(&networks)?;
        let external_network = match spec.constraints.parse("allocate-public-ip")? {
            Some(true) => Some(self.external_network(&networks)?.id.clone()),
            _ => None,
        };
        // Nova refuses security groups on a network that does not filter.
        let filtered = chosen.iter().all(|network| network.port_security_enabled != Some(false));
        Ok(Plan {
            arch: image.arch().or(spec.at_least.arch),
            image: image.id,
            flavor: flavor.id.clone(),
            volume_gib,
            zone,
            networks: chosen.iter().map(|network| network.id.clone()).collect(),
            groups: if filtered { self.group_ids(&spec.groups)? } else { Vec::new() },
            external_network,
            server: None,
        })
    }

    fn create(&self, spec: &Spec, plan: &Plan) -> Result<String> {
        let user_data = base64::encode(&spec.user_data);
        let networks: Vec<_> = plan.networks.iter().map(|id| json!({"uuid": id})).collect();
        let mut server = json!({
            "name": spec.hostname,
            "flavorRef": plan.flavor,
            "imageRef": plan.image,
            "networks": networks,
            "tags": self.target.marks(&spec.key).map(|(name, value)| servers::tag(name, value)),
            "user_data": user_data,
        });
        if let Some(arch) = plan.arch {
            server["metadata"] = json!({servers::ARCH: arch});
        }
        if let Some(zone) = &plan.zone {
            server["availability_zone"] = json!(zone);
        }
        if !plan.groups.is_empty() {
            // By id, since names need not be unique.
            server["security_groups"] = plan.groups.iter().map(|id| json!({"name": id})).collect();
        }
        if self.target.config.parse("config-drive")? == Some(true) {
            server["config_drive"] = json!(true);
        }
        if let Some(size) = plan.volume_gib {
            server["imageRef"] = json!("");
            server["block_device_mapping_v2"] = json!([{
                "boot_index": 0,
                "uuid": plan.image,
                "source_type": "image",
                "destination_type": "volume",
                "volume_size": size,
                "delete_on_termination": true,
            }]);
        }

        let request = self.catalog.compute("POST", "servers").json(&json!({"server": server}));
        let mut reply = request.send()?;
        if !reply.is_success() {
            // Nova quotes a request that does not fit its schema, and the user-data holds a token.
            reply.body = reply.text().replace(&user_data, "(user-data)").into_bytes();
            let error = api::error(&reply);
            let zone_is_down = error.message.contains("availability zone is not available");
            return Err(if zone_is_down { error.with_kind(ErrorKind::NoCapacity) } else { error });
        }
        Ok(api::member::<Server>(&reply, "server")?.id)
    }
}

/// The server stays for the controller to stop, so that a repeat of this step says the same.
fn build_failure(server: &Server) -> Error {
    let words = server.fault().unwrap_or("the server failed to build, and Nova gives no reason");
    if NO_CAPACITY.iter().any(|known| words.contains(known)) {
        Error::new(ErrorKind::NoCapacity, words)
    } else if words.contains("LimitExceeded") || words.to_lowercase().contains("quota") {
        Error::new(ErrorKind::Quota, words)
    } else {
        Error::invalid(words).with_hint("ask the cloud's operator, then `coven retry-provisioning`")
    }
}
