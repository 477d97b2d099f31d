//! The variables that a hook starts with.

use std::ffi::OsString;

use coven_model::{
    JUJU_VERSION,
    state::Life,
    uniter::{Hook, RelationEvent},
};

use crate::tools::{CONTEXT_VARIABLE, Context, SOCKET_VARIABLE};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Some libraries tell an empty variable from an unset one.
const CONSTANTS: [(&str, &str); 10] = [
    ("APT_LISTCHANGES_FRONTEND", "none"),
    ("CLOUD_API_VERSION", ""),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("JUJU_AGENT_SOCKET_NETWORK", "unix"),
    ("JUJU_METER_INFO", ""),
    ("JUJU_METER_STATUS", ""),
    ("JUJU_SLA", "unsupported"),
    ("JUJU_VERSION", JUJU_VERSION),
    ("LANG", "C.UTF-8"),
    ("TERM", "tmux-256color"),
];

pub fn system_path() -> OsString {
    std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into())
}

pub fn of(context: &Context) -> Vec<(&'static str, OsString)> {
    let Context { machine, unit, hook, shown, .. } = context;
    let layout = &machine.layout;
    let mut path = layout.tools(unit).into_os_string();
    path.push(":");
    path.push(system_path());

    let mut texts = vec![
        (CONTEXT_VARIABLE, context.id.clone()),
        ("JUJU_API_ADDRESSES", shown.surroundings.addresses.join(" ")),
        ("JUJU_AVAILABILITY_ZONE", shown.view.zone.clone().unwrap_or_default()),
        ("JUJU_MACHINE_ID", machine.id.to_string()),
        ("JUJU_MODEL_NAME", shown.view.model.name.to_string()),
        ("JUJU_MODEL_UUID", shown.view.model.uuid.to_string()),
        ("JUJU_PRINCIPAL_UNIT", context.view.principal.iter().map(ToString::to_string).collect()),
        ("JUJU_UNIT_NAME", unit.to_string()),
    ];
    if let Some(hook) = hook {
        texts.push(("JUJU_DISPATCH_PATH", format!("hooks/{hook}")));
        texts.push(("JUJU_HOOK_NAME", hook.to_string()));
    }
    if let Some(Hook::PreSeriesUpgrade(base)) = hook {
        texts.push(("JUJU_TARGET_BASE", base.to_string()));
        texts.push(("JUJU_TARGET_SERIES", base.series().unwrap_or_default().into()));
    }
    if let Some(Hook::Secret(hook)) = hook {
        texts.extend(hook.variables());
    }
    if let Some(hook @ Hook::Relation { id, endpoint, event }) = hook {
        let remote_app = context.relations.get(id).map(|known| known.remote_app.to_string());
        texts.extend([
            ("JUJU_RELATION", endpoint.to_string()),
            ("JUJU_RELATION_ID", format!("{endpoint}:{id}")),
            ("JUJU_REMOTE_APP", remote_app.unwrap_or_default()),
            ("JUJU_REMOTE_UNIT", hook.remote_unit().map(ToString::to_string).unwrap_or_default()),
        ]);
        if let RelationEvent::Departed(remote) = event {
            let leaver = if context.view.life == Life::Dying { unit } else { remote };
            texts.push(("JUJU_DEPARTING_UNIT", leaver.to_string()));
        }
    }

    texts.extend(context.storage_variables());

    let mut all = vec![
        ("PATH", path),
        ("CHARM_DIR", layout.charm(unit).into()),
        ("JUJU_CHARM_DIR", layout.charm(unit).into()),
        (SOCKET_VARIABLE, layout.socket(unit).into()),
    ];
    all.extend(layout.guest_root().map(|root| ("COVEN_ROOT", root.into())));
    all.extend(
        crate::guest::python_path(layout, machine.id).map(|path| ("PYTHONPATH", path.into())),
    );
    all.extend(shown.view.model.proxies.hook_variables().map(|(name, value)| (name, value.into())));
    all.extend(CONSTANTS.map(|(name, value)| (name, value.into())));
    all.extend(texts.into_iter().map(|(name, value)| (name, value.into())));
    all
}
