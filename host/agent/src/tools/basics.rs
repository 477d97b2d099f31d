//! The tools for options, status, leadership, state and the log.

use coven_model::{log::Level, state::WorkloadState};

use super::{
    args::Flag,
    call::{Call, Detail, Error},
    edits::edits,
    table::{FILE, FORMAT, OUTPUT, Tool, switch, valued},
};

const APPLICATION: Flag = switch(&["application"]);

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "application-version-set",
        operands: "VERSION",
        purpose: "Says which version of its workload this unit runs.",
        flags: &[],
        call: |args| Ok(Call::ApplicationVersionSet { version: args.required("version")? }),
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
];
