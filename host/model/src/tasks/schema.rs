//! JSON Schema, draft 4, without `$ref` and `format`. No fault repeats a value: it may be a secret.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::Value;

use super::Values;
use crate::text::{list, shorten};

pub const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

const MAX_FAULTS: usize = 10;

/// The first few ways in which a value breaks a schema.
pub fn faults(schema: &Values, value: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    Check { schema, path: "", faults: &mut faults }.all(value);
    faults
}

pub fn fill_defaults(schema: &Values, values: &mut Values) {
    for (name, property) in entries(schema, "properties") {
        let Some(property) = property.as_object() else { continue };
        match (values.get_mut(name), property.get("default")) {
            (Some(Value::Object(inner)), _) => fill_defaults(property, inner),
            (Some(_), _) => {}
            (None, Some(default)) => drop(values.insert(name.clone(), default.clone())),
            (None, None) => {
                let mut inner = Values::new();
                fill_defaults(property, &mut inner);
                if !inner.is_empty() {
                    values.insert(name.clone(), inner.into());
                }
            }
        }
    }
}

fn entries<'a>(
    schema: &'a Values,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    schema.get(key).and_then(Value::as_object).into_iter().flatten()
}

/// The items of a list, or else the value alone.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(n) if name == "integer" => n.as_f64().is_some_and(|n| n.fract() == 0.0),
        Value::Number(_) => name == "number",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// `1` and `1.0` are the same number.
fn same(a: &Value, b: &Value) -> bool {
    a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64())
}

struct Check<'a> {
    schema: &'a Values,
    path: &'a str,
    faults: &'a mut Vec<String>,
}

impl Check<'_> {
    fn fault_at(&mut self, path: &str, what: impl AsRef<str>) {
        if self.faults.len() < MAX_FAULTS {
            let what = shorten(what.as_ref(), 300);
            self.faults.push(match path {
                "" => format!("the parameters {what}"),
                _ => format!("{:?} {what}", shorten(path, 80)),
            });
        }
    }

    fn require(&mut self, holds: bool, what: impl FnOnce() -> String) {
        if !holds {
            self.fault_at(self.path, what());
        }
    }

    fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    /// `false` admits nothing, and whatever else is not a schema admits anything.
    fn descend(&mut self, schema: &Value, path: &str, value: &Value) {
        match schema {
            _ if self.faults.len() >= MAX_FAULTS => {}
            Value::Object(schema) => Check { schema, path, faults: self.faults }.all(value),
            Value::Bool(false) => self.fault_at(path, "is not allowed"),
            _ => {}
        }
    }

    fn all(&mut self, value: &Value) {
        let schema = self.schema;
        if let Some(types) = schema.get("type") {
            let names: Vec<_> = each(types).iter().filter_map(Value::as_str).collect();
            let given = TYPES.into_iter().find(|name| has_type(value, name)).unwrap_or_default();
            self.require(names.iter().any(|name| has_type(value, name)), || {
                format!("must be of type {}, not {given}", names.join(" or "))
            });
        }
        if let Some(Value::Array(choices)) = schema.get("enum") {
            let chosen = choices.iter().any(|choice| same(choice, value));
            self.require(chosen, || format!("must be one of {}", list(choices)));
        }
        match value {
            Value::Number(number) => self.number(number.as_f64().unwrap_or_default()),
            Value::String(text) => self.string(text),
            Value::Array(items) => self.array(items),
            Value::Object(map) => self.object(map, value),
            Value::Null | Value::Bool(_) => {}
        }
        self.combinations(value);
    }

    fn combinations(&mut self, value: &Value) {
        let schema = self.schema;
        for part in schema.get("allOf").map(each).unwrap_or_default() {
            self.descend(part, self.path, value);
        }
        let matching = |key: &str| {
            let schemas = each(schema.get(key)?).iter().filter_map(Value::as_object);
            Some(schemas.filter(|schema| faults(schema, value).is_empty()).count())
        };
        self.require(matching("anyOf") != Some(0), || "must match a schema in anyOf".into());
        let one = matching("oneOf").is_none_or(|count| count == 1);
        self.require(one, || "must match exactly one schema in oneOf".into());
        self.require(matching("not") != Some(1), || "must not match the schema in not".into());
    }

    fn number(&mut self, number: f64) {
        let schema = self.schema;
        let limit = |key: &str| schema.get(key).and_then(Value::as_f64);
        let on = |key: &str| schema.get(key) == Some(&Value::Bool(true));
        match (limit("minimum"), on("exclusiveMinimum")) {
            (Some(min), true) => self.require(number > min, || format!("must be above {min}")),
            (Some(min), false) => self.require(number >= min, || format!("must be at least {min}")),
            (None, _) => {}
        }
        match (limit("maximum"), on("exclusiveMaximum")) {
            (Some(max), true) => self.require(number < max, || format!("must be below {max}")),
            (Some(max), false) => self.require(number <= max, || format!("must be at most {max}")),
            (None, _) => {}
        }
        if let Some(step) = limit("multipleOf").filter(|step| *step > 0.0) {
            let times = number / step;
            let whole = (times - times.round()).abs() <= 4.0 * f64::EPSILON * times.abs();
            self.require(whole, || format!("must be a multiple of {step}"));
        }
    }

    fn count(&mut self, count: usize, [least, most]: [&str; 2], noun: &str) {
        let (schema, count) = (self.schema, count as u64);
        if let Some(least) = schema.get(least).and_then(Value::as_u64) {
            self.require(count >= least, || format!("must have at least {least} {noun}"));
        }
        if let Some(most) = schema.get(most).and_then(Value::as_u64) {
            self.require(count <= most, || format!("must have at most {most} {noun}"));
        }
    }

    fn regex(&mut self, pattern: &str) -> Option<Regex> {
        let regex = Regex::new(pattern);
        if let Err(error) = &regex {
            let what = format!("cannot be checked against the pattern {pattern}: {error}");
            self.fault_at(self.path, what);
        }
        regex.ok()
    }

    fn string(&mut self, text: &str) {
        let schema = self.schema;
        self.count(text.chars().count(), ["minLength", "maxLength"], "characters");
        if let Some(pattern) = schema.get("pattern").and_then(Value::as_str)
            && let Some(regex) = self.regex(pattern)
        {
            self.require(regex.is_match(text), || format!("must match {pattern}"));
        }
    }

    fn array(&mut self, items: &[Value]) {
        let schema = self.schema;
        self.count(items.len(), ["minItems", "maxItems"], "items");
        if schema.get("uniqueItems") == Some(&Value::Bool(true)) {
            let distinct: BTreeSet<_> = items.iter().map(Value::to_string).collect();
            self.require(distinct.len() == items.len(), || "must not repeat an item".into());
        }
        for (index, item) in items.iter().enumerate() {
            let rule = match schema.get("items") {
                Some(Value::Array(rules)) => rules.get(index).or(schema.get("additionalItems")),
                rule => rule,
            };
            if let Some(rule) = rule {
                self.descend(rule, &format!("{}[{index}]", self.path), item);
            }
        }
    }

    fn needs(&mut self, names: &Value, map: &Values) {
        for name in each(names).iter().filter_map(Value::as_str) {
            if !map.contains_key(name) {
                self.fault_at(&self.path_of(name), "is required");
            }
        }
    }

    fn object(&mut self, map: &Values, whole: &Value) {
        let schema = self.schema;
        self.count(map.len(), ["minProperties", "maxProperties"], "keys");
        if let Some(names) = schema.get("required") {
            self.needs(names, map);
        }
        for (_, rule) in entries(schema, "dependencies").filter(|(key, _)| map.contains_key(*key)) {
            match rule {
                Value::Array(_) => self.needs(rule, map),
                _ => self.descend(rule, self.path, whole),
            }
        }
        let patterns: Vec<_> = entries(schema, "patternProperties")
            .filter_map(|(pattern, rule)| Some((self.regex(pattern)?, rule)))
            .collect();
        for (key, value) in map {
            let named = schema.get("properties").and_then(|properties| properties.get(key));
            let matched = patterns.iter().filter(|(regex, _)| regex.is_match(key));
            let mut rules: Vec<_> = named.into_iter().chain(matched.map(|(_, r)| *r)).collect();
            if rules.is_empty() {
                rules.extend(schema.get("additionalProperties"));
            }
            for rule in rules {
                self.descend(rule, &self.path_of(key), value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_keyword_admits_and_refuses() {
        let (string, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
        for (rule, good, bad, fault) in [
            (string.clone(), json!("1"), json!(1), "must be of type string, not integer"),
            (whole.clone(), json!(2.0), json!(2.5), "type integer, not number"),
            (json!({"type": ["null", "number"]}), json!(1), json!(true), "null or number"),
            (json!({"enum": ["a", 1]}), json!(1.0), json!("b"), r#"one of "a", 1"#),
            (json!({"minimum": 1}), json!(1), json!(0), "at least 1"),
            (json!({"minimum": 1, "exclusiveMinimum": true}), json!(2), json!(1), "above 1"),
            (json!({"maximum": 1}), json!(1), json!(1.5), "at most 1"),
            (json!({"maximum": 1, "exclusiveMaximum": true}), json!(0), json!(1), "below 1"),
            (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35), "multiple of 0.1"),
            (json!({"minLength": 2}), json!("ab"), json!("é"), "at least 2 characters"),
            (json!({"maxItems": 1}), json!([1]), json!([1, 2]), "at most 1 items"),
            (json!({"pattern": "^a+$"}), json!("aa"), json!("ab"), "must match ^a+$"),
            (json!({"pattern": "("}), json!(1), json!("a"), "cannot be checked"),
            (json!({"uniqueItems": true}), json!([1, "1"]), json!([1, 1]), "repeat"),
            (json!({"items": string}), json!(["a"]), json!(["a", 1]), r#""p[1]" must be"#),
            (
                json!({"items": [whole], "additionalItems": false}),
                json!([1]),
                json!([1, 2]),
                r#""p[1]" is not allowed"#,
            ),
            (json!({"required": ["a"]}), json!({"a": 0}), json!({}), r#""p.a" is required"#),
            (json!({"minProperties": 1}), json!({"a": 0}), json!({}), "at least 1 keys"),
            (
                json!({"patternProperties": {"^x": whole}, "additionalProperties": false}),
                json!({"xy": 1}),
                json!({"y": 1}),
                r#""p.y" is not allowed"#,
            ),
            (json!({"dependencies": {"a": ["b"]}}), json!({"b": 0}), json!({"a": 0}), "p.b"),
            (json!({"allOf": [whole, {"minimum": 2}]}), json!(2), json!(1), "at least 2"),
            (json!({"anyOf": [whole, string]}), json!("a"), json!(null), "anyOf"),
            (json!({"oneOf": [whole, {"type": "number"}]}), json!(0.5), json!(1), "oneOf"),
            (json!({"not": string}), json!(1), json!("a"), "must not match"),
        ] {
            let schema = json!({"properties": {"p": rule}});
            let check = |value| faults(schema.as_object().unwrap(), &json!({"p": value})).join(";");
            assert_eq!(check(good), "", "{schema}");
            let found = check(bad);
            assert!(found.contains(fault), "{schema}: {found}");
        }
    }

    #[test]
    fn defaults_fill_gaps_at_every_level() {
        let nested = json!({"properties": {"x": {"default": 1}, "y": {}}});
        let schema = json!({"properties": {
            "a": {"default": "a"}, "b": {"default": "b"}, "c": {}, "d": nested, "e": nested,
        }});
        let mut values = json!({"b": null, "d": {"y": 2}});
        fill_defaults(schema.as_object().unwrap(), values.as_object_mut().unwrap());
        assert_eq!(values, json!({"a": "a", "b": null, "d": {"x": 1, "y": 2}, "e": {"x": 1}}));
    }
}
