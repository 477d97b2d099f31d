//! Every tool: its flags, its help, and the call that its arguments make.

use std::{collections::BTreeMap, fs::File, io::Read};

use coven_model::{
    agent::MAX_DATA,
    log::Level,
    state::{Edits, WorkloadState},
    text::shorten,
};

use super::{
    args::{Args, Flag},
    call::{Call, Detail, Error, Selector},
};

pub struct Tool {
    pub name: &'static str,
    pub operands: &'static str,
    pub purpose: &'static str,
    pub flags: &'static [Flag],
    pub call: fn(&mut Args) -> Result<Call, Error>,
}

const fn switch(names: &'static [&'static str]) -> Flag {
    Flag { names, value: None }
}

const fn valued(names: &'static [&'static str], value: &'static str) -> Flag {
    Flag { names, value: Some(value) }
}

const FORMAT: Flag = valued(&["format"], "smart|json|yaml");
const OUTPUT: Flag = valued(&["output", "o"], "FILE");
const RELATION: Flag = valued(&["relation", "r"], "ID");
const FILE: Flag = valued(&["file"], "FILE|-");
const ENDPOINTS: Flag = valued(&["endpoints"], "A,B");
const APP: Flag = switch(&["app"]);
const APPLICATION: Flag = switch(&["application"]);

/// The tools of features that coven lacks, which say so rather than go missing.
pub const UNSUPPORTED: [(&str, &[&str]); 6] = [
    ("actions", &["action-fail", "action-get", "action-log", "action-set"]),
    ("cloud credentials for charms", &["credential-get"]),
    ("reboots", &["juju-reboot"]),
    ("resources", &["resource-get"]),
    ("storage", &["storage-add", "storage-get", "storage-list"]),
    (
        "secrets",
        &[
            "secret-add",
            "secret-get",
            "secret-grant",
            "secret-ids",
            "secret-info-get",
            "secret-remove",
            "secret-revoke",
            "secret-set",
        ],
    ),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    let unsupported = UNSUPPORTED.iter().flat_map(|(_, names)| names.iter().copied());
    TOOLS.iter().map(|tool| tool.name).chain(unsupported)
}

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "application-version-set",
        operands: "VERSION",
        purpose: "Says which version of its workload this unit runs.",
        flags: &[],
        call: |args| Ok(Call::ApplicationVersionSet { version: args.required("version")? }),
    },
    Tool {
        name: "close-port",
        operands: "PORT[-PORT][/PROTOCOL]|icmp",
        purpose: "Closes ports, if the hook succeeds.",
        flags: &[ENDPOINTS],
        call: |args| port(args, false),
    },
    Tool {
        name: "config-get",
        operands: "[KEY]",
        purpose: "Prints the application's options, or one of them.",
        flags: &[FORMAT, OUTPUT, switch(&["all", "a"])],
        call: |args| match (args.optional(), args.on("all")) {
            (Some(_), true) => Err(Error::usage("cannot use argument --all together with a key")),
            (key, all) => Ok(Call::ConfigGet { key, all }),
        },
    },
    Tool {
        name: "goal-state",
        operands: "",
        purpose: "Prints the units that this application, and those related to it, will have.",
        flags: &[FORMAT, OUTPUT],
        call: |_| Ok(Call::GoalState),
    },
    Tool {
        name: "is-leader",
        operands: "",
        purpose: "Prints whether this unit leads its application.",
        flags: &[FORMAT, OUTPUT],
        call: |_| Ok(Call::IsLeader),
    },
    Tool {
        name: "juju-log",
        operands: "MESSAGE...",
        purpose: "Writes to the unit's log.",
        flags: &[valued(&["log-level", "l"], "LEVEL"), switch(&["debug"])],
        call: |args| {
            let named = args.value("log-level").and_then(|level| level.parse().ok());
            let level = if args.on("debug") { Level::Debug } else { named.unwrap_or(Level::Info) };
            let words = [vec![args.required("message")?], args.rest()].concat();
            Ok(Call::Log { level, message: words.join(" ") })
        },
    },
    Tool {
        name: "leader-get",
        operands: "[KEY|-]",
        purpose: "Prints the leader's settings, or one of them.",
        flags: &[FORMAT, OUTPUT],
        call: |args| Ok(Call::LeaderGet { key: args.key() }),
    },
    Tool {
        name: "leader-set",
        operands: "KEY=VALUE...",
        purpose: "Changes the leader's settings at once. An empty value deletes its key.",
        flags: &[],
        call: |args| Ok(Call::LeaderSet { edits: edits(args)? }),
    },
    Tool {
        name: "network-get",
        operands: "BINDING",
        purpose: "Prints the addresses to listen on, and to give to others.",
        flags: &[
            FORMAT,
            OUTPUT,
            RELATION,
            switch(&["bind-address"]),
            switch(&["ingress-address"]),
            switch(&["egress-subnets"]),
            switch(&["primary-address"]),
        ],
        call: |args| {
            let selected = Selector::ALL.into_iter().filter(|part| args.on(part.flag())).collect();
            let (binding, relation) = (args.required("binding")?, args.value("relation"));
            Ok(Call::NetworkGet { binding, relation, selected })
        },
    },
    Tool {
        name: "open-port",
        operands: "PORT[-PORT][/PROTOCOL]|icmp",
        purpose: "Opens ports, if the hook succeeds.",
        flags: &[ENDPOINTS],
        call: |args| port(args, true),
    },
    Tool {
        name: "opened-ports",
        operands: "",
        purpose: "Prints this unit's open ports.",
        flags: &[FORMAT, OUTPUT, switch(&["endpoints"])],
        call: |args| Ok(Call::OpenedPorts { endpoints: args.on("endpoints") }),
    },
    Tool {
        name: "relation-get",
        operands: "[KEY|-] [UNIT|APPLICATION]",
        purpose: "Prints a unit's or an application's data in a relation.",
        flags: &[FORMAT, OUTPUT, RELATION, APP],
        call: |args| {
            let (relation, app) = (args.value("relation"), args.on("app"));
            Ok(Call::RelationGet { relation, app, key: args.key(), of: args.optional() })
        },
    },
    Tool {
        name: "relation-ids",
        operands: "[ENDPOINT]",
        purpose: "Lists the relations of an endpoint.",
        flags: &[FORMAT, OUTPUT],
        call: |args| Ok(Call::RelationIds { endpoint: args.optional() }),
    },
    Tool {
        name: "relation-list",
        operands: "",
        purpose: "Lists the remote units of a relation, or names their application.",
        flags: &[FORMAT, OUTPUT, RELATION, APP],
        call: |args| {
            Ok(Call::RelationList { relation: args.value("relation"), app: args.on("app") })
        },
    },
    Tool {
        name: "relation-model-get",
        operands: "",
        purpose: "Prints which model the other side of a relation is in.",
        flags: &[FORMAT, OUTPUT, RELATION],
        call: |args| Ok(Call::RelationModelGet { relation: args.value("relation") }),
    },
    Tool {
        name: "relation-set",
        operands: "[KEY=VALUE...]",
        purpose: "Changes data in a relation, if the hook succeeds. An empty value deletes its key.",
        flags: &[RELATION, APP, FILE],
        call: |args| {
            let (relation, app) = (args.value("relation"), args.on("app"));
            Ok(Call::RelationSet { relation, app, edits: edits(args)? })
        },
    },
    Tool {
        name: "state-delete",
        operands: "KEY",
        purpose: "Deletes a value that this unit keeps on the controller, if the hook succeeds.",
        flags: &[],
        call: |args| Ok(Call::StateEdit { edits: [(args.required("key")?, None)].into() }),
    },
    Tool {
        name: "state-get",
        operands: "[KEY|-]",
        purpose: "Prints the values that this unit keeps on the controller, or one of them.",
        flags: &[FORMAT, OUTPUT, switch(&["strict"])],
        call: |args| Ok(Call::StateGet { key: args.key(), strict: args.on("strict") }),
    },
    Tool {
        name: "state-set",
        operands: "[KEY=VALUE...]",
        purpose: "Keeps values for this unit on the controller, if the hook succeeds.",
        flags: &[FILE],
        call: |args| {
            let edits = edits(args)?.into_iter().map(|(key, value)| (key, Some(value)));
            Ok(Call::StateEdit { edits: edits.collect() })
        },
    },
    Tool {
        name: "status-get",
        operands: "",
        purpose: "Prints the status of this unit or, for the leader, of its application.",
        flags: &[FORMAT, OUTPUT, APPLICATION, switch(&["include-data"])],
        call: |args| {
            let detail = match args.value("format").as_deref() {
                _ if args.on("include-data") => Detail::Everything,
                None | Some("smart") => Detail::Word,
                Some(_) => Detail::State,
            };
            Ok(Call::StatusGet { app: args.on("application"), detail })
        },
    },
    Tool {
        name: "status-set",
        operands: "maintenance|blocked|waiting|active [MESSAGE]",
        purpose: "Sets the status of this unit or, for the leader, of its application.",
        flags: &[APPLICATION],
        call: |args| {
            use WorkloadState::{Active, Blocked, Maintenance, Waiting};
            let word = args.required("status")?;
            let mut settable = [Maintenance, Blocked, Waiting, Active].into_iter();
            let state = settable.find(|state| state.to_string() == word).ok_or_else(|| {
                Error::Usage(format!(
                    "invalid status {word:?}, expected one of [maintenance blocked waiting active]"
                ))
            })?;
            let (app, message) = (args.on("application"), args.optional().unwrap_or_default());
            Ok(Call::StatusSet { app, state, message })
        },
    },
    Tool {
        name: "unit-get",
        operands: "private-address|public-address",
        purpose: "Prints an address of this unit's machine.",
        flags: &[FORMAT, OUTPUT],
        call: |args| match args.required("setting")?.as_str() {
            "private-address" => Ok(Call::UnitGet { public: false }),
            "public-address" => Ok(Call::UnitGet { public: true }),
            other => Err(Error::Usage(format!("unknown setting {other:?}"))),
        },
    },
];

fn port(args: &mut Args, open: bool) -> Result<Call, Error> {
    let range = args.required("port or range")?.parse().map_err(Error::usage)?;
    let list = args.value("endpoints").unwrap_or_default();
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    let endpoints = names.map(str::parse).collect::<Result<_, _>>().map_err(Error::usage)?;
    Ok(Call::Port { open, range, endpoints })
}

/// The `--file`, if any, with the `KEY=VALUE` arguments laid over it.
fn edits(args: &mut Args) -> Result<Edits, Error> {
    let pair = |word: String| match word.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err(Error::Usage(format!("expected \"key=value\", got {:?}", shorten(&word, 80)))),
    };
    let pairs = args.rest().into_iter().map(pair).collect::<Result<Vec<_>, _>>()?;
    let mut edits =
        args.value("file").map(|path| read_edits(&path)).transpose()?.unwrap_or_default();
    edits.extend(pairs);
    Ok(edits)
}

fn read_edits(path: &str) -> Result<Edits, Error> {
    // Escapes make a file longer than the data in it.
    const MAX_FILE: usize = 4 * MAX_DATA;
    let unreadable = |error| Error::Failed(format!("cannot read {path}: {error}"));
    let source: Box<dyn Read> = match path {
        "-" => Box::new(std::io::stdin()),
        _ => Box::new(File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_FILE {
        return Err(Error::Failed(format!("{path} is over {} MiB", MAX_FILE >> 20)));
    }
    // JSON writes some characters as pairs of escapes that YAML does not allow.
    let map: Option<BTreeMap<String, Option<String>>> = serde_json::from_slice(&bytes)
        .or_else(|_| coven_formats::yaml::from_bytes(path, &bytes))?;
    Ok(map.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default())).collect())
}
