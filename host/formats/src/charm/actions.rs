//! `actions.yaml`.

use std::collections::BTreeMap;

use coven_model::{
    ActionName, Refusal,
    tasks::{ActionSpec, Locks, TYPES, Values},
    text,
};
use serde_json::{Value, json};

use crate::yaml::Node;

/// A charm's actions are kept in the controller's memory.
const MAX_SCHEMAS: usize = 1 << 20;

pub fn read(root: &Node) -> Result<BTreeMap<ActionName, ActionSpec>, Refusal> {
    let (mut actions, mut size) = (BTreeMap::new(), 0);
    for (name, node) in root.map()? {
        if name == "juju" || name.starts_with("juju-") {
            return Err(node.refuse("this name is reserved").hint("rename the action"));
        }
        let spec = action(name, &node)?;
        size += json!(spec.schema).to_string().len();
        if size > MAX_SCHEMAS {
            return Err(node.refuse(format_args!("the actions are over {} MiB", MAX_SCHEMAS >> 20)));
        }
        actions.insert(node.parse_key(name)?, spec);
    }
    Ok(actions)
}

fn action(name: &str, node: &Node) -> Result<ActionSpec, Refusal> {
    let map = node.map()?;
    let description = map.text("description")?.unwrap_or("No description").to_owned();
    let locks = Locks {
        parallel: map.get("parallel").map_or(Ok(false), Node::boolean)?,
        group: map.text("execution-group")?.filter(|group| !group.is_empty()).map(String::from),
    };
    let mut schema = Values::from_iter([
        ("title".to_owned(), json!(name)),
        ("description".to_owned(), json!(description)),
        ("type".to_owned(), json!("object")),
        ("properties".to_owned(), json!({})),
        ("additionalProperties".to_owned(), json!(true)),
    ]);
    for (key, value) in map.iter().filter(|(_, value)| !value.is_null()) {
        let key = match key {
            "description" | "parallel" | "execution-group" => continue,
            "params" => "properties",
            other => other,
        };
        schema.insert(key.into(), keyword(key, value)?);
    }
    Ok(ActionSpec { description, schema, locks })
}

fn schema(node: &Node) -> Result<Value, Refusal> {
    let map = node.map()?;
    let is_string = map.get("type").is_some_and(|kind| kind.text().is_ok_and(|t| t == "string"));
    // In a string's `default` and `enum`, `1.10` and `no` keep their text.
    let literal = |node: &Node| match node.text() {
        Ok(text) if is_string => Ok(json!(text)),
        _ => node.deserialize::<Value>(),
    };
    let mut schema = Values::new();
    for (key, value) in map.iter().filter(|(_, value)| !value.is_null()) {
        let value = match key {
            "default" => literal(value)?,
            "enum" => value.list()?.iter().map(literal).collect::<Result<Value, _>>()?,
            _ => keyword(key, value)?,
        };
        schema.insert(key.into(), value);
    }
    Ok(schema.into())
}

fn keyword(key: &str, node: &Node) -> Result<Value, Refusal> {
    let each = |read: fn(&Node) -> Result<Value, Refusal>| -> Result<Value, Refusal> {
        node.list()?.iter().map(read).collect()
    };
    match key {
        "$ref" | "$schema" => Err(node
            .refuse("an action's schema cannot refer to another")
            .hint("write it out, or use a YAML alias")),
        "type" if node.is_list() => each(type_name),
        "type" => type_name(node),
        "properties" | "patternProperties" => {
            let map = node.map()?;
            map.iter().map(|(name, node)| schema(node).map(|schema| (name, schema))).collect()
        }
        "required" if node.is_list() => each(|name| name.text().map(Value::from)),
        "allOf" | "anyOf" | "oneOf" | "items" if node.is_list() => each(schema),
        "items" | "not" | "additionalItems" | "additionalProperties" if node.is_map() => {
            schema(node)
        }
        "additionalItems" | "additionalProperties" => node.boolean().map(Value::from),
        "pattern" => node.text().map(Value::from),
        _ => node.deserialize(),
    }
}

fn type_name(node: &Node) -> Result<Value, Refusal> {
    match if node.is_null() { "null" } else { node.text()? } {
        name if TYPES.contains(&name) => Ok(json!(name)),
        name => Err(node
            .refuse("unknown type")
            .hint(format!("use one of {}", text::list(TYPES)))
            .suggest(name, TYPES)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::Document;

    fn parse(text: &str) -> Result<BTreeMap<ActionName, ActionSpec>, Refusal> {
        read(&Document::parse("actions.yaml", text.as_bytes())?.root())
    }

    #[test]
    fn an_action_becomes_a_schema_and_its_locks() {
        let text = "bare:\nfull:\n  description: Does it.\n  parallel: yes\n  execution-group: g\n  \
                    required: [on]\n  additionalProperties: false\n  params:\n    \
                    on: {type: string, default: 1.10, enum: [1.10, no]}\n    n: {default: 010}";
        let actions = parse(text).unwrap();
        let [bare, full] = actions.values().collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!((&*bare.description, &bare.locks), ("No description", &Locks::default()));
        assert_eq!(bare.schema["additionalProperties"], true);
        assert_eq!(full.locks, Locks { parallel: true, group: Some("g".into()) });
        let on = json!({"type": "string", "default": "1.10", "enum": ["1.10", "no"]});
        let expected = json!({
            "title": "full", "description": "Does it.", "type": "object", "required": ["on"],
            "additionalProperties": false, "properties": {"on": on, "n": {"default": 8}},
        });
        assert_eq!(json!(full.schema), expected);
    }

    #[test]
    fn a_mistake_is_refused_with_its_place() {
        for (text, expected) in [
            ("Backup:", "line 1: Backup: \"Backup\" is not a valid action name"),
            ("juju-exec:", "line 1: juju-exec: this name is reserved"),
            ("a:\n  params: [x]", "line 2: a.params: expected a map, not a list"),
            ("a:\n  params:\n    x: {type: str}", "line 3: a.params.x.type: unknown type"),
            ("a:\n  params:\n    x: {$ref: y}", "line 3: a.params.x.$ref: an action's schema"),
            ("a:\n  parallel: maybe", "line 2: a.parallel: expected true or false"),
        ] {
            let message = parse(text).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }
}
