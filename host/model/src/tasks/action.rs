//! An action as its charm declares it, and its parameters.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Locks, Values, schema};
use crate::Refusal;

/// The most that a task's parameters, or its command, may hold.
pub const MAX_PARAMETERS: usize = 1 << 20;

const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ActionSpec {
    pub description: String,
    /// A JSON Schema, of draft 4, for its parameters.
    pub schema: Values,
    pub locks: Locks,
}

impl ActionSpec {
    /// Checks parameters, and then fills in their defaults.
    pub fn admit(&self, given: &Values) -> Result<Values, Refusal> {
        let faults = schema::faults(&self.schema, &Value::Object(given.clone()));
        if !faults.is_empty() {
            return Err(Refusal::invalid(format!("validation failed: {}", faults.join("; "))));
        }
        let mut parameters = given.clone();
        schema::fill_defaults(&self.schema, &mut parameters);
        check_values(&parameters, "parameters", MAX_PARAMETERS).map(|_| parameters)
    }
}

/// Gives the size of some values as JSON, if they are within the limits.
pub(super) fn check_values(values: &Values, what: &str, limit: usize) -> Result<usize, Refusal> {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(map) => levels > 0 && map.values().all(|item| fits(item, levels - 1)),
            _ => true,
        }
    }
    if !values.values().all(|value| fits(value, MAX_DEPTH - 1)) {
        return Err(Refusal::invalid(format!("the {what} are over {MAX_DEPTH} levels deep")));
    }
    let size = serde_json::to_vec(values).map_or(usize::MAX, |json| json.len());
    match size > limit {
        true => Err(Refusal::invalid(format!("the {what} are over {} MiB", limit >> 20))),
        false => Ok(size),
    }
}

/// Sets a key such as `a.b`, and replaces whatever is in its way.
pub fn set_nested(mut values: &mut Values, key: &str, value: Value) -> Result<(), Refusal> {
    if key.split('.').count() > MAX_DEPTH || key.split('.').any(str::is_empty) {
        let refusal = Refusal::invalid(format!("{:?} is not a key", crate::text::shorten(key, 80)));
        return Err(refusal.hint(format!("a key is up to {MAX_DEPTH} names, with dots between")));
    }
    let mut parts = key.split('.');
    let last = parts.next_back().unwrap_or(key);
    for part in parts {
        let slot = values.entry(part).or_insert(Value::Null);
        if !slot.is_object() {
            *slot = Values::new().into();
        }
        values = slot.as_object_mut().ok_or_else(|| Refusal::invalid("a key is not a map"))?;
    }
    values.insert(last.into(), value);
    Ok(())
}
