//! A tool's own process. It starts no runtime, since a hook may run hundreds of them.

use std::{ffi::OsString, io::Write, process::ExitCode};

use serde_json::Value;

use super::{
    args::{Args, dashed},
    call::{Call, Error},
    socket,
    table::{self, Tool},
};

#[derive(Clone, Copy)]
enum Format {
    Smart,
    Json,
    Yaml,
}

/// Runs the tool of this name, if there is one.
pub fn run(name: &str, words: &[OsString]) -> Option<ExitCode> {
    let tool = table::all().find(|tool| tool.name == name)?;
    Some(match invoke(tool, words) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Usage(message)) => crate::fail(2, message),
        Err(Error::Failed(message)) => crate::fail(1, message),
    })
}

/// Reads a tool's arguments, and any file that they name, and gives the call as it would be sent.
pub fn check_arguments(name: &str, words: Vec<String>) -> Result<Vec<u8>, String> {
    let tool = table::all().find(|tool| tool.name == name).ok_or("there is no such tool")?;
    let call = Args::parse(tool.flags, words).and_then(|mut args| read_call(tool, &mut args));
    let call = call.map_err(|(Error::Usage(why) | Error::Failed(why))| why)?;
    serde_json::to_vec(&call).map_err(|error| error.to_string())
}

fn read_call(tool: &Tool, args: &mut Args) -> Result<Call, Error> {
    (tool.call)(args).and_then(|call| args.finish().map(|()| call))
}

fn invoke(tool: &Tool, words: &[OsString]) -> Result<(), Error> {
    let text = |word: &OsString| match word.to_str() {
        None if tool.name != "juju-log" => Err(Error::usage("an argument is not valid UTF-8")),
        _ => Ok(word.to_string_lossy().into_owned()),
    };
    let mut args = Args::parse(tool.flags, words.iter().map(text).collect::<Result<_, _>>()?)?;
    if args.on("help") {
        return print(None, &help(tool));
    }
    let format = match args.value("format").as_deref() {
        None | Some("smart") => Format::Smart,
        Some("json") => Format::Json,
        Some("yaml") => Format::Yaml,
        Some(other) => {
            return Err(Error::Usage(format!(
                "invalid value {other:?} for option --format: use smart, json or yaml"
            )));
        }
    };
    let mut value = socket::ask(read_call(tool, &mut args)?)?;
    // charmhelpers would take a line break for a part of the path.
    if let ("resource-get", Some(path)) = (tool.name, value.as_str()) {
        return print(None, path);
    }
    if tool.name == "network-get" && !matches!(format, Format::Json) {
        super::network::add_old_names(&mut value);
    }
    print(args.value("output"), &render(&value, format)?)
}

fn print(file: Option<String>, text: &str) -> Result<(), Error> {
    let written = match &file {
        Some(path) => std::fs::write(path, text),
        None => std::io::stdout().write_all(text.as_bytes()),
    };
    let place = file.as_deref().unwrap_or("the output");
    written.map_err(|error| Error::Failed(format!("cannot write {place}: {error}")))
}

fn help(tool: &Tool) -> String {
    let mut text =
        format!("Usage: {} [OPTIONS] {}\n\n{}\n\n", tool.name, tool.operands, tool.purpose);
    for flag in tool.flags {
        let names: Vec<_> = flag.names.iter().rev().map(|name| dashed(name)).collect();
        let value = flag.value.map(|value| format!(" {value}")).unwrap_or_default();
        text += &format!("  {}{value}\n", names.join(", "));
    }
    text + "  -h, --help\n"
}

fn render(value: &Value, format: Format) -> Result<String, Error> {
    let line = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
    Ok(match (format, value) {
        (Format::Json, _) => format!("{value}\n"),
        (_, Value::Null) => String::new(),
        (Format::Smart, Value::String(text)) => line(text),
        (Format::Smart, Value::Bool(yes)) => line(if *yes { "True" } else { "False" }),
        (Format::Smart, Value::Array(items)) if items.iter().all(Value::is_string) => {
            items.iter().filter_map(Value::as_str).map(line).collect()
        }
        _ => coven_formats::yaml::to_string(value)?,
    })
}

#[cfg(test)]
mod tests {
    use coven_model::state::WorkloadState;
    use serde_json::json;

    use super::*;

    fn call(line: &str) -> Result<Call, Error> {
        let mut words = line.split(' ').map(String::from);
        let name = words.next().unwrap();
        let tool = table::all().find(|tool| tool.name == name).unwrap();
        read_call(tool, &mut Args::parse(tool.flags, words.collect())?)
    }

    #[test]
    fn flags_are_read_in_every_spelling() {
        for flags in ["-r db:3", "-r=db:3", "-rdb:3", "--relation db:3", "--relation=db:3"] {
            let (relation, of) = (Some("db:3".into()), Some("b/0".into()));
            let expected = Call::RelationGet { relation, app: true, key: None, of };
            assert_eq!(call(&format!("relation-get - {flags} b/0 --app=True")), Ok(expected));
        }
        let (state, message) = (WorkloadState::Active, "--x".into());
        let expected = Call::StatusSet { app: false, state, message };
        assert_eq!(call("status-set --application=False active -- --x"), Ok(expected));
    }

    #[test]
    fn bad_arguments_are_usage_errors() {
        for line in [
            "is-leader extra",
            "is-leader --app",
            "relation-list -r",
            "relation-list --app=perhaps",
            "relation-set =v",
            "relation-set --real",
            "config-get -a key",
            "status-set error",
            "open-port 0",
            "open-port -é",
            "juju-log",
        ] {
            assert!(matches!(call(line), Err(Error::Usage(_))), "{line}");
        }
    }

    #[test]
    fn a_file_keeps_its_scalars_and_yields_to_arguments() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, expected) in [
            (
                "a: 1.10\nb: no\nc: 007\nd:\nk: x",
                json!({"a": "1.10", "b": "no", "c": "007", "d": ""}),
            ),
            (r#"{"a": "\ud83d\ude00", "b": null}"#, json!({"a": "😀", "b": ""})),
            (r#"{"a": 1e3}"#, json!({"a": "1e3"})),
            ("", json!({})),
        ] {
            std::fs::write(&file, text).unwrap();
            let line = format!("relation-set k=v=w --file {}", file.path().display());
            let Call::RelationSet { mut edits, .. } = call(&line).unwrap() else { panic!() };
            assert_eq!(edits.remove("k").unwrap(), "v=w");
            assert_eq!(json!(edits), expected);
        }
    }

    #[test]
    fn smart_output_suits_a_shell() {
        for (value, expected) in [
            (json!(null), ""),
            (json!(""), ""),
            (json!([]), ""),
            (json!("a: b"), "a: b\n"),
            (json!(true), "True\n"),
            (json!(8080), "8080\n"),
            (json!(["a/0", "a/1"]), "a/0\na/1\n"),
            (json!({"k": "v"}), "k: v\n"),
        ] {
            assert_eq!(render(&value, Format::Smart).unwrap(), expected);
        }
    }
}
