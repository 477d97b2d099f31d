//! The tools that reach beyond the unit: `credential-get` and `juju-reboot`.

use coven_model::{
    agent::{Answer, Request},
    trust::CloudSpec,
};
use serde_json::{Value, json};

use super::{
    Context,
    call::{Call, Error, Reply},
    context::unexpected,
    table::{FORMAT, OUTPUT, Tool, switch},
};
use crate::reboot::{Switch, Wish};

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "credential-get",
        operands: "",
        purpose: "Prints the model's cloud and its credential, if the application is trusted.",
        flags: &[FORMAT, OUTPUT],
        call: |_| Ok(Call::CredentialGet),
    },
    Tool {
        name: "juju-reboot",
        operands: "",
        purpose: "Reboots the machine if the hook succeeds or, with --now, at once, and then runs the hook again.",
        flags: &[switch(&["now"])],
        call: |args| Ok(Call::Reboot { now: args.on("now") }),
    },
];

impl Context<'_> {
    pub(super) async fn credential_get(&self) -> Reply {
        match self.machine.link.request(Request::CloudSpec(self.unit.clone())).await? {
            Answer::CloudSpec(spec) => Ok(describe(&spec)),
            _ => Err(unexpected()),
        }
    }

    pub(super) async fn reboot(&self, now: bool) -> Reply {
        if self.hook.is_none() || self.pretending {
            return Err(Error::failed("juju-reboot is not supported when running an action"));
        }
        Switch::of(&self.machine.layout).map_err(Error::failed)?;
        self.machine.reboot.wish(if now { Wish::Now } else { Wish::AfterHook });
        if now {
            // The hook must not get any further before it is killed.
            std::future::pending::<()>().await;
        }
        Ok(Value::Null)
    }
}

/// In Juju's shape, which leaves out whatever is empty.
fn describe(spec: &CloudSpec) -> Value {
    let mut credential = json!({"auth-type": spec.credential.auth_type});
    if !spec.credential.attributes.is_empty() {
        credential["attrs"] = json!(spec.credential.attributes);
    }
    let fields = [
        ("type", json!(spec.kind)),
        ("name", json!(spec.name)),
        ("region", json!(spec.region)),
        ("endpoint", json!(spec.endpoints.api)),
        ("identity-endpoint", json!(spec.endpoints.identity)),
        ("storage-endpoint", json!(spec.endpoints.storage)),
        ("credential", credential),
        ("cacertificates", json!(spec.ca_certificates)),
        ("skip-tls-verify", json!(spec.skip_tls_verify)),
        ("is-controller-cloud", json!(spec.is_controller_cloud)),
    ];
    let empty = [Value::Null, json!(false), json!([])];
    fields.into_iter().filter(|(_, value)| !empty.contains(value)).collect()
}
