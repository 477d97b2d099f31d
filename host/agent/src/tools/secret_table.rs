//! The arguments of the `secret-*` tools. No error here quotes content.

use std::str::FromStr;

use coven_model::{
    Refusal, Timestamp,
    secrets::{Content, Fields, SecretUri, Which, expiry},
};

use super::{
    args::{Args, Flag},
    call::{Call, Error},
    secrets::{Name, SecretCall},
    table::{FILE, FORMAT, OUTPUT, RELATION, Tool, switch, valued},
};

const LABEL: Flag = valued(&["label"], "LABEL");
const UNIT: Flag = valued(&["unit"], "UNIT");

const UPSERT: &[Flag] = &[
    valued(&["owner"], "application|unit"),
    LABEL,
    valued(&["description"], "TEXT"),
    valued(&["expire"], "TIME|DURATION"),
    valued(&["rotate"], "never|hourly|daily|weekly|monthly|quarterly|yearly"),
    FILE,
];

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "secret-add",
        operands: "[KEY[#base64|#file]=VALUE...]",
        purpose: "Adds a secret, if the hook succeeds, and prints its URI.",
        flags: UPSERT,
        call: |args| {
            let (for_unit, fields) = (for_unit(args)?, fields(args)?);
            let content = content(args)?.ok_or_else(|| Error::usage("no content specified"))?;
            Ok(Call::Secret(SecretCall::Add { for_unit, fields, content }))
        },
    },
    Tool {
        name: "secret-get",
        operands: "[URI] [KEY[#base64]]",
        purpose: "Prints the revision of a secret that this unit is pinned to, or one key of it.",
        flags: &[FORMAT, OUTPUT, LABEL, switch(&["peek"]), switch(&["refresh"])],
        call: get,
    },
    Tool {
        name: "secret-grant",
        operands: "URI",
        purpose: "Lets the far side of a relation read a secret, if the hook succeeds.",
        flags: &[RELATION, UNIT],
        call: |args| {
            let (uri, relation, unit) = (uri(args)?, args.value("relation"), flag(args, "unit")?);
            Ok(Call::Secret(SecretCall::Grant { uri, relation, unit }))
        },
    },
    Tool {
        name: "secret-ids",
        operands: "",
        purpose: "Lists the secrets of this unit and, for the leader, of its application.",
        flags: &[FORMAT, OUTPUT],
        call: |_| Ok(Call::Secret(SecretCall::Ids)),
    },
    Tool {
        name: "secret-info-get",
        operands: "[URI]",
        purpose: "Prints the metadata of a secret that this unit manages.",
        flags: &[FORMAT, OUTPUT, LABEL],
        call: |args| {
            let name = match label(args) {
                Some(_) if args.optional().is_some() => {
                    return Err(Error::usage("specify either a secret URI or a label, not both"));
                }
                Some(label) => Name::Label(label),
                None => Name::Uri(uri(args)?, None),
            };
            Ok(Call::Secret(SecretCall::InfoGet(name)))
        },
    },
    Tool {
        name: "secret-remove",
        operands: "URI",
        purpose: "Removes a secret, or one of its revisions, if the hook succeeds.",
        flags: &[valued(&["revision"], "N")],
        call: |args| {
            let revision = args.value("revision").map(|number| number.parse::<u32>()).transpose();
            let revision = revision.map_err(|_| Error::usage("--revision takes a number"))?;
            Ok(Call::Secret(SecretCall::Remove { uri: uri(args)?, revision }))
        },
    },
    Tool {
        name: "secret-revoke",
        operands: "URI",
        purpose: "Takes back a grant, if the hook succeeds.",
        flags: &[RELATION, valued(&["app", "application"], "APPLICATION"), UNIT],
        call: |args| {
            let (uri, relation) = (uri(args)?, args.value("relation"));
            match (flag(args, "app")?, flag(args, "unit")?) {
                (Some(_), Some(_)) => Err(Error::usage("specify either --app or --unit, not both")),
                (app, unit) => Ok(Call::Secret(SecretCall::Revoke { uri, relation, app, unit })),
            }
        },
    },
    Tool {
        name: "secret-set",
        operands: "URI [KEY[#base64|#file]=VALUE...]",
        purpose: "Changes a secret, if the hook succeeds. New content replaces all of the old.",
        flags: UPSERT,
        call: |args| {
            // `ops` sends `--owner application` for every secret, so it cannot mean a new owner.
            for_unit(args)?;
            let (uri, fields, content) = (uri(args)?, fields(args)?, content(args)?);
            Ok(Call::Secret(SecretCall::Set { uri, fields, content }))
        },
    },
];

fn flag<T: FromStr<Err = Refusal>>(args: &Args, name: &str) -> Result<Option<T>, Error> {
    args.value(name).map(|text| text.parse()).transpose().map_err(Error::usage)
}

fn uri(args: &mut Args) -> Result<SecretUri, Error> {
    args.required("secret URI")?.parse().map_err(Error::usage)
}

fn label(args: &Args) -> Option<String> {
    args.value("label").filter(|label| !label.is_empty())
}

fn for_unit(args: &Args) -> Result<bool, Error> {
    match args.value("owner").as_deref() {
        None | Some("application") => Ok(false),
        Some("unit") => Ok(true),
        Some(other) => {
            Err(Error::Usage(format!("secret owner {other:?} not valid: use application or unit")))
        }
    }
}

fn fields(args: &Args) -> Result<Fields, Error> {
    let expires = args.value("expire").map(|text| expiry(&text, Timestamp::now())).transpose();
    Ok(Fields {
        label: label(args),
        description: args.value("description"),
        expires: expires.map_err(Error::usage)?,
        rotation: flag(args, "rotate")?,
        auto_prune: None,
    })
}

fn content(args: &mut Args) -> Result<Option<Content>, Error> {
    let (file, pairs) = (args.value("file"), args.rest());
    coven_formats::secrets::content(file.as_deref(), &pairs).map_err(Error::usage)
}

fn get(args: &mut Args) -> Result<Call, Error> {
    let which = match (args.on("peek"), args.on("refresh")) {
        (true, true) => return Err(Error::usage("specify either --peek or --refresh, not both")),
        (true, false) => Which::Peek,
        (false, true) => Which::Refresh,
        (false, false) => Which::Pinned,
    };
    let (name, key) = match (args.optional(), label(args)) {
        (None, None) => return Err(Error::usage("no secret URI or label specified")),
        (None, Some(label)) => (Name::Label(label), None),
        (Some(word), label) => match (word.parse::<SecretUri>(), label) {
            (Ok(uri), label) => (Name::Uri(uri, label), args.optional()),
            (Err(_), Some(label)) if !word.contains(':') => (Name::Label(label), Some(word)),
            (Err(refusal), _) => return Err(Error::usage(refusal)),
        },
    };
    Ok(Call::Secret(SecretCall::Get { name, which, key }))
}
