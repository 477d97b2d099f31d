//! Trades a credential for a token, which only the host sees.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use coven_model::{
    Refusal, Timestamp,
    manifest::{self, Template},
    provider::{CloudError, ErrorKind},
};
use http::{HeaderMap, HeaderValue, Method, header};
use serde_json::Value;
use url::{Origin, Url};

use super::{Incoming, Outgoing, Scrubber, Site, scrub, sign};

/// For a token whose reply doesn't say. A 401 corrects a wrong guess.
const USUAL_LIFE: Duration = Duration::from_mins(30);
/// A clock that is wrong must not cause a login for every request.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);
const LONGEST_LIFE: Duration = Duration::from_hours(24);

/// OAuth 2 may send these along, and each is a credential.
const OTHER_TOKENS: [&str; 2] = ["refresh_token", "id_token"];

pub struct Login {
    pub request: Outgoing,
    /// Locked throughout a login, so that calls in parallel share one.
    pub current: tokio::sync::Mutex<Option<Arc<Session>>>,
    rules: manifest::Login,
    /// What the headers' templates need besides the token.
    values: BTreeMap<String, String>,
    /// However short they are, since a refusal is only shown and never parsed.
    secrets: Vec<String>,
}

pub struct Session {
    pub headers: HeaderMap,
    pub origins: Vec<Origin>,
    /// With no token in it.
    pub reply: Vec<u8>,
    renew_at: Instant,
}

impl Session {
    pub fn is_due(&self) -> bool {
        self.renew_at <= Instant::now()
    }
}

impl Login {
    pub fn new(rules: &manifest::Login, site: &Site) -> Result<Self, Refusal> {
        let (kind, body) = match &rules.json {
            Some(json) => {
                ("application/json", fill_json(json, site).unwrap_or_default().to_string())
            }
            None => ("application/x-www-form-urlencoded", fill_form(rules, site)),
        };
        let headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static(kind)),
            (header::ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        let names = rules.headers.values().flat_map(Template::names);
        Ok(Self {
            request: Outgoing {
                method: Method::POST,
                url: url(rules, site)?,
                headers,
                body: body.into(),
            },
            current: tokio::sync::Mutex::default(),
            rules: rules.clone(),
            values: names.filter_map(|it| Some((it.into(), site.value(it)?.into()))).collect(),
            secrets: site.secrets().flat_map(scrub::spellings).collect(),
        })
    }

    pub fn accept(&self, reply: Incoming, scrubber: &Scrubber) -> Result<Session, CloudError> {
        if !reply.status.is_success() {
            return Err(self.refusal(&reply));
        }
        let mut json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let token = match (&self.rules.token_header, &self.rules.token_pointer) {
            (Some(name), _) => {
                reply.headers.get(name).and_then(|it| Some(it.to_str().ok()?.into()))
            }
            (_, Some(pointer)) => json.pointer_mut(pointer).map(Value::take),
            (None, None) => None,
        };
        let token = token.as_ref().and_then(Value::as_str).filter(|token| !token.is_empty());
        let value = |name: &str| match name {
            "@token" => token,
            _ => self.values.get(name).map(String::as_str),
        };
        let (Some(token), Ok(headers)) = (token, sign::fill(&self.rules.headers, value)) else {
            let message = format!("the reply to the login at {} has no token", self.request.url);
            return Err(self.misplaced(message));
        };
        scrubber.add_token(token);
        if let Some(members) = json.as_object_mut() {
            members.retain(|name, _| !OTHER_TOKENS.contains(&name.as_str()));
        }

        let urls = self.rules.origins.iter().flat_map(|pointer| select(&json, pointer));
        let origins = urls.filter_map(|url| Some(Url::parse(url.as_str()?).ok()?.origin()));
        let life = life(&self.rules, &json, Timestamp::now());
        Ok(Session {
            headers,
            origins: origins.collect(),
            reply: scrubber.bytes(json.to_string().into()),
            renew_at: Instant::now() + life.mul_f32(0.9),
        })
    }

    fn refusal(&self, reply: &Incoming) -> CloudError {
        let body = String::from_utf8_lossy(&reply.body).trim().to_owned();
        let words = self.secrets.iter().fold(body, |body, it| body.replace(it, scrub::REDACTED));
        let words = Scrubber::plain_line(words, 2000);
        let message = format!("the login at {} got {}: {words}", self.request.url, reply.status);
        match reply.status.as_u16() {
            // Services differ on which of these means an unknown user or a wrong secret.
            400 | 401 | 403 | 404 => CloudError::new(ErrorKind::Unauthorized, message),
            408 | 429 | 500.. => CloudError {
                retry_after_ms: retry_after(&reply.headers),
                ..CloudError::new(ErrorKind::Transient, message)
            },
            _ => self.misplaced(message),
        }
    }

    /// Not `Invalid`, since the request that needed the login may be fine.
    fn misplaced(&self, message: String) -> CloudError {
        let hint = Some("check that the cloud's endpoint is that of its login service".into());
        CloudError { hint, ..CloudError::new(ErrorKind::Unreachable, message) }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<u32> {
    headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse::<u32>().ok()?.checked_mul(1000)
}

fn url(rules: &manifest::Login, site: &Site) -> Result<Url, Refusal> {
    let path = rules.path.fill(|name| site.value(name).map(sign::escape)).ok_or_else(|| {
        Refusal::invalid(format!("the credential lacks a part of the path {}", rules.path))
    })?;
    let mut url = site.identity.as_ref().unwrap_or(&site.api).clone();
    let mut base = url.path().trim_end_matches('/').to_owned();
    if let Some(prefix) = rules.prefix.as_ref().map(|it| format!("/{}", it.trim_matches('/')))
        && !base.ends_with(&prefix)
    {
        base += &prefix;
    }
    url.set_path(&format!("{base}/{}", path.trim_start_matches('/')));
    Ok(url)
}

fn fill_form(rules: &manifest::Login, site: &Site) -> String {
    let fields = rules.form.iter().flatten();
    let filled = fields.filter_map(|(key, it)| Some((key, it.fill(|name| site.value(name))?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish()
}

/// Leaves out each string that has no value, and each object that this empties.
fn fill_json(template: &Value, site: &Site) -> Option<Value> {
    match template {
        Value::String(text) => {
            text.parse::<Template>().ok()?.fill(|name| site.value(name)).map(Value::from)
        }
        Value::Array(items) => Some(items.iter().filter_map(|it| fill_json(it, site)).collect()),
        Value::Object(members) if !members.is_empty() => {
            let filled = members.iter().filter_map(|(k, v)| Some((k.clone(), fill_json(v, site)?)));
            Some(filled.collect::<serde_json::Map<_, _>>())
                .filter(|it| !it.is_empty())
                .map(Value::from)
        }
        fixed => Some(fixed.clone()),
    }
}

/// Follows a JSON pointer in which `*` stands for every item or member.
fn select<'a>(json: &'a Value, pointer: &str) -> Vec<&'a Value> {
    let Some((before, after)) = pointer.split_once("/*") else {
        return json.pointer(pointer).into_iter().collect();
    };
    match json.pointer(before) {
        Some(Value::Array(items)) => items.iter().flat_map(|it| select(it, after)).collect(),
        Some(Value::Object(members)) => members.values().flat_map(|it| select(it, after)).collect(),
        _ => Vec::new(),
    }
}

fn life(rules: &manifest::Login, reply: &Value, now: Timestamp) -> Duration {
    let find = |pointer: &Option<String>| reply.pointer(pointer.as_ref()?);
    let until = find(&rules.expires_at).and_then(|at| at.as_str()?.parse::<Timestamp>().ok());
    let seconds =
        find(&rules.expires_in).and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
    let left = until.map(|until| until.duration_since(now).try_into().unwrap_or_default());
    left.or(seconds.map(Duration::from_secs))
        .unwrap_or(USUAL_LIFE)
        .clamp(SHORTEST_LIFE, LONGEST_LIFE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_lasts_as_long_as_its_reply_says_within_reason() {
        let rules = json!({"path": "", "headers": {}, "expires-at": "/at", "expires-in": "/in"});
        let rules = serde_json::from_value(rules).unwrap();
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        for (reply, seconds) in [
            (json!({"at": "2030-01-01T01:00:00.000000Z"}), 3600),
            (json!({"in": 3599}), 3599),
            (json!({"in": "3599"}), 3599),
            (json!({"at": "2001-01-01T00:00:00Z"}), 10),
            (json!({"in": u64::MAX}), 86400),
            (json!({"at": 7}), 1800),
        ] {
            assert_eq!(life(&rules, &reply, now).as_secs(), seconds, "{reply}");
        }
    }
}
