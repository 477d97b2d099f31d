//! First boot as cloud-init takes it.

use serde_json::json;

use super::FirstBoot;

const SCRIPT_PATH: &str = "/var/lib/coven/first-boot";

/// Points snapd at the proxy in `$1`, whose assertions name the store that it serves.
const USE_SNAP_PROXY: &str = r#"set -e
assertions=$(curl -fsSL --max-time 30 --url "${1%/}/v2/auth/store/assertions")
printf '%s\n' "$assertions" | snap ack /dev/stdin
snap set system proxy.store="$(printf '%s\n' "$assertions" | sed -n 's/^store: //p')""#;

impl FirstBoot {
    /// A `#cloud-config` document that runs [`Self::script`]. After its first line it is JSON.
    pub fn user_data(&self) -> String {
        let mut config = json!({
            "write_files": [{"path": SCRIPT_PATH, "permissions": "0700", "content": self.script()}],
            "runcmd": [format!("sh \"${{COVEN_ROOT:-}}{SCRIPT_PATH}\"")],
        });
        if !self.ssh_keys.is_empty() {
            config["ssh_authorized_keys"] = json!(self.ssh_keys);
        }
        if let Some(key) = &self.host_key {
            config["ssh_keys"] =
                json!({"ed25519_private": key.private, "ed25519_public": key.public});
        }
        if let Some(mirror) = &self.site.apt_mirror {
            let mirrors = json!([{"arches": ["default"], "uri": mirror}]);
            config["apt"] = json!({"primary": mirrors, "security": mirrors});
        }
        if let Some(proxy) = &self.site.snap_proxy {
            config["snap"] = json!({"commands": [["sh", "-c", USE_SNAP_PROXY, "sh", proxy]]});
        }
        if !self.site.ca_certificates.is_empty() {
            config["ca_certs"] = json!({"trusted": self.site.ca_certificates});
        }
        format!("#cloud-config\n{}\n", escape_for_yaml(&config.to_string()))
    }
}

/// JSON allows some characters in a string that YAML refuses, or takes for line breaks.
fn escape_for_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(c));
            }
            _ => yaml.push(c),
        }
    }
    yaml
}
