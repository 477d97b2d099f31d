//! Describes the routes in OpenAPI 3.1, from the types that they read and write.

use std::collections::BTreeMap;

use axum::http::{Method, StatusCode};
use coven_api::{REQUEST_ID, SERVER_NAME};
use coven_model::{Arch, Digest, ModelUuid, Refusal, RefusalKind, RequestId, access::Need};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::routes::status_of;

pub const JSON: &str = "application/json";
pub const BYTES: &str = "application/octet-stream";

const ABOUT: &str = "A call is JSON, posted to its path. A request may hold no unknown field, \
                     but a later release may add fields to a reply, and cases to its enums.";

/// What a route reads and writes.
#[derive(Clone, Copy)]
pub enum Shape {
    Call {
        /// Of the request and the reply.
        schemas: fn(&mut SchemaGenerator) -> [Schema; 2],
        /// Whether its token is one that controllers give each other.
        between_controllers: bool,
    },
    Other {
        summary: &'static str,
        /// Media types.
        takes: Option<&'static str>,
        gives: (StatusCode, Option<&'static str>),
    },
}

impl Shape {
    pub fn call<C: JsonSchema, R: JsonSchema>() -> Self {
        Self::Call { schemas: schemas::<C, R>, between_controllers: false }
    }

    pub fn between_controllers<C: JsonSchema, R: JsonSchema>() -> Self {
        Self::Call { schemas: schemas::<C, R>, between_controllers: true }
    }

    pub fn giving(media: &'static str, summary: &'static str) -> Self {
        Self::Other { summary, takes: None, gives: (StatusCode::OK, Some(media)) }
    }

    pub fn empty(status: StatusCode, summary: &'static str) -> Self {
        Self::Other { summary, takes: None, gives: (status, None) }
    }

    pub fn upload(summary: &'static str) -> Self {
        Self::Other { summary, takes: Some(BYTES), gives: (StatusCode::NO_CONTENT, None) }
    }
}

fn schemas<C: JsonSchema, R: JsonSchema>(known: &mut SchemaGenerator) -> [Schema; 2] {
    [known.subschema_for::<C>(), known.subschema_for::<R>()]
}

#[derive(Clone)]
pub struct Listed {
    pub method: Method,
    pub path: String,
    pub need: Need,
    pub only_reads: bool,
    pub shape: Shape,
}

pub fn document(routes: &[Listed]) -> Value {
    let settings = SchemaSettings::draft2020_12();
    let settings = settings.with(|it| it.definitions_path = "/components/schemas".into());
    let (mut known, mut paths) = (settings.into_generator(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for route in routes {
        let (method, operation) =
            (route.method.as_str().to_lowercase(), route.describe(&mut known));
        paths.entry(&route.path).or_default().insert(method, operation);
    }
    let refusal = content(JSON, known.subschema_for::<Refusal>().into());
    let bearer = |about: &str| json!({"type": "http", "scheme": "bearer", "description": about});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "coven", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT},
        "servers": [{"url": format!("https://{SERVER_NAME}")}],
        "paths": paths,
        "components": {
            "schemas": known.take_definitions(true),
            "responses": {"Refusal": {"description": "Nothing was changed, unless the status is 503", "content": refusal}},
            "securitySchemes": {
                "user": bearer("The token of a login"),
                "machine": bearer("A machine's name and join token, with its certificate in TLS"),
                "controller": bearer("A node's token, or the ticket of an offer or a migration"),
            },
        },
    })
}

fn content(media: &str, schema: Value) -> Value {
    json!({media: {"schema": schema}})
}

fn opaque(media: &str) -> Value {
    let schema = match media {
        JSON => json!({}),
        BYTES => json!({"type": "string", "format": "binary"}),
        _ => json!({"type": "string"}),
    };
    content(media, schema)
}

impl Listed {
    fn describe(&self, known: &mut SchemaGenerator) -> Value {
        let (summary, request, status, reply) = match self.shape {
            Shape::Call { schemas, .. } => {
                let [request, reply] = schemas(known).map(|it| Some(content(JSON, it.into())));
                (None, request, StatusCode::OK, reply)
            }
            Shape::Other { summary, takes, gives: (status, media) } => {
                (Some(summary), takes.map(opaque), status, media.map(opaque))
            }
        };
        let refusal = json!({"$ref": "#/components/responses/Refusal"});
        let refusals = RefusalKind::ALL.iter().map(|kind| (status_of(*kind), refusal.clone()));
        let done = without_nulls(json!({"description": "Done", "content": reply}));
        let responses = refusals.chain([(status, done)]).map(|(status, it)| (status.as_u16(), it));
        let caller = self.caller();
        without_nulls(json!({
            "operationId": self.name(),
            "summary": summary,
            "tags": [caller.unwrap_or("anyone")],
            "security": Vec::from_iter(caller.map(|caller| json!({caller: []}))),
            "x-access": (caller == Some("user")).then_some(self.need),
            "parameters": self.parameters(known),
            "requestBody": request.map(|content| json!({"required": true, "content": content})),
            "responses": BTreeMap::from_iter(responses),
        }))
    }

    fn name(&self) -> String {
        let last = self.path.rsplit('/').find(|part| !part.starts_with('{')).unwrap_or_default();
        match self.method {
            Method::POST => last.into(),
            ref method => format!("{}-{last}", method.as_str().to_lowercase()).replace('.', "-"),
        }
    }

    /// Whose token it takes.
    fn caller(&self) -> Option<&'static str> {
        match (self.need, self.shape) {
            (Need::Machine, _) => Some("machine"),
            (Need::Nothing, Shape::Call { between_controllers: true, .. }) => Some("controller"),
            (Need::Nothing, Shape::Other { takes: Some(_), .. }) => Some("controller"),
            (Need::Nothing, _) => None,
            _ => Some("user"),
        }
    }

    fn parameters(&self, known: &mut SchemaGenerator) -> Vec<Value> {
        let in_path = [
            ("model", known.subschema_for::<ModelUuid>()),
            ("digest", known.subschema_for::<Digest>()),
            ("arch", known.subschema_for::<Arch>()),
        ];
        let in_path =
            in_path.into_iter().filter(|(name, _)| self.path.contains(&format!("{{{name}}}")));
        let mut all: Vec<_> = in_path
            .map(|(name, it)| json!({"name": name, "in": "path", "required": true, "schema": it}))
            .collect();
        if self.caller() == Some("user")
            && !self.only_reads
            && matches!(self.shape, Shape::Call { .. })
        {
            let schema = known.subschema_for::<RequestId>();
            all.push(json!({"name": REQUEST_ID, "in": "header", "schema": schema}));
        }
        all
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Every object in it, at any depth.
    fn objects(value: &Value) -> Vec<&serde_json::Map<String, Value>> {
        match value {
            Value::Object(map) => map.values().flat_map(objects).chain([map]).collect(),
            Value::Array(items) => items.iter().flat_map(objects).collect(),
            _ => Vec::new(),
        }
    }

    /// A second type of one name would get a number, which could change with the order of routes.
    #[test]
    fn every_type_and_operation_has_a_name_of_its_own() {
        let document = crate::openapi();
        let types = document["components"]["schemas"].as_object().unwrap().keys();
        let numbered: Vec<_> = types.filter(|name| name.ends_with(char::is_numeric)).collect();
        assert!(numbered.is_empty(), "give these `#[schemars(rename)]`: {numbered:?}");
        let (all, mut seen) = (objects(&document["paths"]), BTreeSet::new());
        for name in all.iter().filter_map(|it| it.get("operationId")?.as_str()) {
            assert!(seen.insert(name), "{name}");
        }
        assert!(seen.contains("deploy"));
    }

    #[test]
    fn fields_are_in_kebab_case_and_none_is_a_tuple() {
        let document = crate::openapi();
        let all = objects(&document);
        let fields = all.iter().filter_map(|it| it.get("properties")?.as_object()).flatten();
        let odd = fields.map(|(name, _)| name.as_str());
        let odd: BTreeSet<_> =
            odd.filter(|it| it.contains(|c: char| c == '_' || c.is_uppercase())).collect();
        // Juju's own spellings, in a bundle and in a difference between two.
        assert_eq!(odd, BTreeSet::from(["exposed_endpoints", "num_units"]));
        assert!(all.iter().all(|it| !it.contains_key("prefixItems")), "a tuple cannot grow");
    }

    #[test]
    fn a_users_call_refuses_a_field_that_it_does_not_know() {
        let document = crate::openapi();
        let follow = |schema: &Value| document.pointer(&schema["$ref"].as_str()?[1..]);
        let calls = objects(&document["paths"]).into_iter();
        let mut checked = 0;
        for call in calls.filter(|it| it.get("tags").is_some_and(|tags| tags[0] != "controller")) {
            let body = call.get("requestBody").map(|body| &body["content"][JSON]["schema"]);
            let Some(schema) = std::iter::successors(body.and_then(follow), |it| follow(it)).last()
            else {
                continue;
            };
            let is_closed = schema["additionalProperties"] == false || schema["oneOf"].is_array();
            assert!(is_closed, "{} needs `deny_unknown_fields`", call["operationId"]);
            checked += 1;
        }
        assert!(checked > 100);
    }
}
