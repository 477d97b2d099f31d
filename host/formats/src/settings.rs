//! Files of options and their values, as `--config` and `--file` take them.

use std::collections::BTreeMap;

use coven_model::Refusal;

use crate::yaml::{Document, Node};

/// Each option's text as it was written, or none to reset it.
pub type Changes = BTreeMap<String, Option<String>>;

/// Reads a flat map of options or, given a `name`, the map under that name. Such a file may hold
/// the options of other applications too.
pub fn read(file: &str, bytes: &[u8], name: Option<&str>) -> Result<Changes, Refusal> {
    let document = Document::parse(file, bytes)?;
    let root = document.root();
    let top = root.map()?;
    let sections: Vec<_> = top.iter().filter(|(_, node)| node.is_map()).collect();
    let Some(name) = name.filter(|_| !sections.is_empty()) else { return changes(&root) };
    if let Some((_, stray)) = top.iter().find(|(_, node)| !node.is_map() && !node.is_null()) {
        return Err(match top.get(name).is_some_and(Node::is_map) {
            true => stray.refuse("this is not under an application").hint("indent it under one"),
            false => return changes(&root),
        });
    }
    match top.iter().find(|(key, _)| *key == name) {
        Some((_, section)) => changes(section),
        None => Err(root
            .refuse(format_args!("there are no options for {name:?}"))
            .hint(format!("put them under \"{name}:\", or at the top level"))),
    }
}

/// Reads one map of options.
pub fn changes(node: &Node) -> Result<Changes, Refusal> {
    let text = |value: Node| (!value.is_null()).then(|| value.text().map(Into::into)).transpose();
    node.map()?.into_iter().map(|(key, value)| Ok((key.into(), text(value)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_for_db(text: &str) -> Result<Changes, String> {
        read("f.yaml", text.as_bytes(), Some("db")).map_err(|refusal| refusal.message)
    }

    #[test]
    fn values_keep_their_text_and_null_resets() {
        for (written, text) in [
            ("1.10", Some("1.10")),
            ("007", Some("007")),
            ("no", Some("no")),
            ("1e3", Some("1e3")),
            ("2026-01-02", Some("2026-01-02")),
            ("''", Some("")),
            ("'null'", Some("null")),
            ("!!str ~", Some("~")),
            ("|\r\n    a\r\n\r\n     b\r\n", Some("a\n\n b\n")),
            ("", None),
            ("~", None),
            ("null", None),
        ] {
            let expected = Changes::from([("key".into(), text.map(Into::into))]);
            assert_eq!(read_for_db(&format!("key: {written}")).unwrap(), expected);
            let nested = format!("web: {{other: 1}}\ndb:\n  key: {written}");
            assert_eq!(read_for_db(&nested).unwrap(), expected);
        }
    }

    #[test]
    fn an_option_may_share_its_applications_name() {
        assert_eq!(read_for_db("db: main").unwrap()["db"].as_deref(), Some("main"));
    }

    #[test]
    fn nothing_is_silently_left_out() {
        for (text, message) in [
            ("web: {a: 1}", "line 1: there are no options for \"db\""),
            ("db:\n  a: 1\nb: 2", "line 3: b: this is not under an application"),
            ("db:\n  a: [1]", "line 2: db.a: expected text, not a list"),
            ("a: 1\nb: {c: 2}", "line 2: b: expected text, not a map"),
            ("a=1", "line 1: expected a map"),
        ] {
            assert_eq!(read_for_db(text).unwrap_err(), format!("f.yaml: {message}"));
        }
    }
}
