//! Having LXD trust a certificate, and listen where its own machines can reach it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use coven_sdk::{Access, Enrolment, Error, ErrorKind, Request, Result, base64, host, json};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Lxd;
use crate::api::{self, Server};

const DEFAULT_PORT: u16 = 8443;

#[derive(Deserialize)]
struct Trusted {
    certificate: String,
    fingerprint: String,
}

#[derive(Deserialize)]
struct Network {
    config: Option<BTreeMap<String, String>>,
}

impl Enrolment for Lxd {
    fn enrol(&self, certificate: &str, remote: bool) -> Result<Access> {
        let server = match self.target.auth_type.as_str() {
            "trust-token" => self.redeem_token()?,
            _ => self.trusting_server()?,
        };
        // Only a unix socket is served without TLS. This comes first, so that a failure leaves no
        // certificate behind.
        let endpoint = match remote && !self.target.endpoint.starts_with("https:") {
            true => format!("https://{}", self.listen(&server)?),
            false => self.target.endpoint.clone(),
        };
        if self.target.auth_type != "trust-token" && self.fingerprint(certificate)?.is_none() {
            let (uuid, der) = (&self.target.controller_uuid, base64::encode(der(certificate)?));
            let trust =
                json!({"type": "client", "name": format!("coven-{uuid}"), "certificate": der});
            api::call(self.request("POST", "certificates").json(&trust))?;
        }
        let credential = [("server-cert", server.environment.certificate.as_str())].into();
        Ok(Access::new(endpoint, "certificate", credential))
    }

    fn withdraw(&self, certificate: &str) -> Result<()> {
        // A certificate that has withdrawn itself may ask nothing more, and has nothing more to do.
        let own = self.target.credential.get("client-cert").and_then(|pem| der(pem).ok());
        if own == Some(der(certificate)?) && !self.server()?.trusts_us() {
            return Ok(());
        }
        if let Some(fingerprint) = self.fingerprint(certificate)? {
            api::find::<IgnoredAny>(self.request("DELETE", "certificates").segment(fingerprint))?;
        }
        Ok(())
    }
}

impl Lxd {
    /// A token vouches for the certificate that the host connects with. It works once, so a repeat
    /// first looks whether it already has.
    fn redeem_token(&self) -> Result<Server> {
        let server = self.server()?;
        if server.trusts_us() {
            return Ok(server);
        }
        let field = if server.has("explicit_trust_token") { "trust_token" } else { "password" };
        let token: String = host::reveal_secret("trust-token")?.split_whitespace().collect();
        let trust = json!({"type": "client", field: token});
        api::call(self.request("POST", "certificates").json(&trust)).map_err(
            |error| match error.kind {
                ErrorKind::Unauthorized => error.with_hint(
                    "a token works once, and may expire: get another with `lxc config trust add`",
                ),
                _ => error,
            },
        )?;
        self.trusting_server()
    }

    /// The name that a certificate has in the trust store, if it is there.
    fn fingerprint(&self, certificate: &str) -> Result<Option<String>> {
        let wanted = Some(der(certificate)?);
        let request = self.request("GET", "certificates").query("recursion", 1);
        let mut store = api::read::<Option<Vec<Trusted>>>(request)?.into_iter().flatten();
        Ok(store.find(|it| der(&it.certificate).ok() == wanted).map(|it| it.fingerprint))
    }

    /// Where machines can reach LXD. If HTTPS is off, this turns it on, for their bridge alone where
    /// they have one.
    fn listen(&self, server: &Server) -> Result<String> {
        let bridge = self.bridge()?;
        let set = server.config.as_ref().and_then(|config| config.https_address.clone());
        let setting = match set.filter(|it| !it.is_empty()) {
            Some(setting) => setting,
            None => {
                let any = IpAddr::from([0u16; 8]);
                let setting = SocketAddr::new(bridge.unwrap_or(any), DEFAULT_PORT).to_string();
                let request = Request::patch(&self.target.endpoint).path("1.0");
                api::call(request.json(&json!({"config": {"core.https_address": setting}})))?;
                setting
            }
        };
        let (name, port) = split_port(&setting);
        let ip = match name {
            "" => None,
            _ => match name.trim_matches(['[', ']']).parse::<IpAddr>() {
                Ok(ip) => Some(ip).filter(|ip| !ip.is_unspecified()),
                Err(_) if name == "localhost" => Some(IpAddr::from([127, 0, 0, 1])),
                Err(_) => return Ok(format!("{name}:{port}")),
            },
        };
        let reachable = match ip.or(bridge) {
            Some(ip) => {
                (Some(ip) == bridge || !ip.is_loopback()).then(|| SocketAddr::new(ip, port))
            }
            None => (self.server()?.environment.addresses.iter().flatten())
                .filter_map(|address| address.parse::<SocketAddr>().ok())
                .find(|address| !address.ip().is_loopback()),
        };
        reachable.map(|address| address.to_string()).ok_or_else(|| {
            Error::invalid(format!("LXD listens on {setting}, which its machines cannot reach"))
                .with_hint("run `lxc config unset core.https_address`, and coven will choose")
        })
    }

    /// The server's own address on the managed bridge that new machines join, if they join one.
    fn bridge(&self) -> Result<Option<IpAddr>> {
        for device in self.profile_devices()?.values() {
            let is_nic = device.get("type").is_some_and(|kind| kind == "nic");
            let Some(name) = device.get("network").or(device.get("parent")).filter(|_| is_nic)
            else {
                continue;
            };
            let network = api::find::<Network>(self.in_project("GET", "networks").segment(name))?;
            let config = network.and_then(|it| it.config).unwrap_or_default();
            // An OVN network's address is that of a virtual router, not of the server.
            let address = ["ipv4.address", "ipv6.address"]
                .iter()
                .find_map(|key| config.get(*key)?.split('/').next()?.parse().ok())
                .filter(|_| !config.contains_key("network"));
            if address.is_some() {
                return Ok(address);
            }
        }
        Ok(None)
    }
}

/// Reads `host:port`, `:port`, `[v6]:port`, or a host alone.
fn split_port(address: &str) -> (&str, u16) {
    let split =
        address.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    split
        .and_then(|(host, port)| Some((host, port.parse().ok()?)))
        .unwrap_or((address, DEFAULT_PORT))
}

fn der(pem: &str) -> Result<Vec<u8>> {
    let body =
        pem.split("-----").nth(2).ok_or_else(|| Error::invalid("a certificate is not PEM"))?;
    base64::decode(body)
}
