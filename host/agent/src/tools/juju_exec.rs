//! The process of `juju-exec`, which runs outside any hook.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    process::ExitCode,
};

use coven_model::{UnitName, tasks::MAX_OUTPUT};

use super::{
    CONTEXT_VARIABLE,
    args::{Args, Flag},
    call::Error,
    socket::by_short_path,
    table::{RELATION, switch, valued},
};
use crate::{
    layout::Layout,
    task::local::{Reply, Request},
};

const FLAGS: &[Flag] = &[
    valued(&["unit", "u"], "UNIT"),
    switch(&["no-context"]),
    RELATION,
    valued(&["remote-unit"], "UNIT"),
    switch(&["force-remote-unit"]),
];

const HELP: &str = "\
Usage: juju-exec [OPTIONS] [-u] UNIT COMMAND
       juju-exec --no-context COMMAND

Runs a shell command with a unit's hook tools, once no hook is running on this machine.

  -r, --relation ID      Run it as if in a hook of this relation
  --remote-unit UNIT     ...about this unit
  --force-remote-unit    ...even if that is not in the relation
  --no-context           Run it with no unit and no hook tools
";

pub fn run(words: &[OsString]) -> ExitCode {
    match invoke(words) {
        Ok(code) => code.into(),
        Err(Error::Usage(message)) => crate::fail(2, message),
        Err(Error::Failed(message)) => crate::fail(1, message),
    }
}

fn invoke(words: &[OsString]) -> Result<u8, Error> {
    let words: Option<_> = words.iter().map(|word| word.to_str().map(String::from)).collect();
    let words = words.ok_or_else(|| Error::usage("an argument is not valid UTF-8"))?;
    let args = Args::parse(FLAGS, words)?;
    if args.on("help") {
        return io::stdout().write_all(HELP.as_bytes()).map(|()| 0).map_err(Error::failed);
    }
    let request = request(args)?;
    // It would wait for ever for the lock that the hook holds.
    if std::env::var_os(CONTEXT_VARIABLE).is_some_and(|id| !id.is_empty()) {
        return Err(Error::failed("juju-exec cannot be called from within a hook"));
    }
    let reply = ask(&request)?;
    let print = || {
        io::stdout().write_all(&reply.stdout.bytes()).and_then(|()| io::stdout().flush())?;
        io::stderr().write_all(&reply.stderr.bytes())?;
        if reply.stdout.cut || reply.stderr.cut {
            writeln!(io::stderr(), "WARNING the output was cut at {} MiB", MAX_OUTPUT >> 20)?;
        }
        io::Result::Ok(reply.code)
    };
    print().map_err(Error::failed)
}

/// Reads `db/0` or `unit-db-0`.
fn unit_name(text: &str) -> Result<UnitName, Error> {
    let tagged = text.strip_prefix("unit-").and_then(|rest| rest.rsplit_once('-'));
    match tagged.filter(|_| !text.contains('/')) {
        Some((app, number)) => format!("{app}/{number}").parse().map_err(Error::usage),
        None => text.parse().map_err(Error::usage),
    }
}

fn request(mut args: Args) -> Result<Request, Error> {
    let unit = match (args.value("unit"), args.on("no-context")) {
        (None, true) => None,
        (Some(_), true) => return Err(Error::usage("--no-context takes no unit")),
        (Some(unit), false) => Some(unit_name(&unit)?),
        (None, false) => Some(unit_name(&args.required("unit")?)?),
    };
    let request = Request {
        unit,
        command: args.required("command")?,
        relation: args.value("relation"),
        remote_unit: args.value("remote-unit").as_deref().map(unit_name).transpose()?,
        force_remote_unit: args.on("force-remote-unit"),
    };
    args.finish()?;
    if request.relation.is_some() && request.unit.is_none() {
        return Err(Error::usage("--no-context takes no relation"));
    }
    if request.remote_unit.is_some() && request.relation.is_none() {
        return Err(Error::usage("--remote-unit needs --relation"));
    }
    Ok(request)
}

fn ask(request: &Request) -> Result<Reply, Error> {
    let path = Layout::from_environment().map_err(Error::failed)?.exec_socket();
    let exchange = || {
        let mut stream = by_short_path(&path, |path| UnixStream::connect(path))?;
        stream.write_all(&[serde_json::to_vec(request)?, vec![b'\n']].concat())?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        io::Result::Ok(serde_json::from_slice::<Result<Reply, String>>(&reply)?)
    };
    let reply = exchange().map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => Error::failed("only root may run juju-exec"),
        io::ErrorKind::UnexpectedEof => Error::failed("the agent stopped before the command ended"),
        _ => Error::Failed(format!("cannot reach the agent at {}: {error}", path.display())),
    })?;
    reply.map_err(Error::Failed)
}
