//! Kinds of credential, and how the host signs a request with each.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Template, check_name, check_unique};
use crate::{Refusal, cloud::Credential, text};

/// The longest value of an attribute, in bytes.
const MAX_VALUE: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct AuthType {
    #[serde(rename = "type")]
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// In the order in which to ask for them.
    #[serde(default)]
    pub attributes: Vec<Attribute>,
    /// Groups of optional attributes. A credential needs at least one from each.
    #[serde(default)]
    pub one_of: Vec<Vec<String>>,
    #[serde(default)]
    pub signing: Signing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Attribute {
    pub name: String,
    pub description: String,
    /// The plugin never sees it.
    pub secret: bool,
    pub optional: bool,
    /// The user may give the path of a file, whose text the CLI sends instead.
    pub file: bool,
    /// The environment variables in which `autoload-credentials` looks, in order.
    pub env: Vec<String>,
}

/// A `String` here is the name of an attribute, unless it says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "scheme", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
#[serde(deny_unknown_fields)]
pub enum Signing {
    #[default]
    None,
    Headers {
        headers: BTreeMap<String, Template>,
    },
    Basic {
        username: String,
        password: String,
    },
    /// OAuth 1 PLAINTEXT, from a key written `consumer:token:secret`.
    Oauth1 {
        key: String,
    },
    Sigv4 {
        /// The name of the service, as it stands.
        service: String,
        access_key: String,
        secret_key: String,
        session_token: Option<String>,
    },
    ClientCertificate {
        certificate: String,
        key: String,
        /// The one certificate, or its SHA-256 fingerprint, that the server may present.
        server_certificate: Option<String>,
    },
    /// Only good for enrolling a new client certificate.
    Enrolment {
        /// Holds JSON in base64.
        token: String,
        /// A JSON pointer to the fingerprint of the server's certificate in the token.
        fingerprint: String,
    },
    Login(Box<Login>),
}

/// A POST that trades the credential for a token, which the host keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Login {
    /// Added to the endpoint's path, unless that already ends in it.
    pub prefix: Option<String>,
    /// Under the identity endpoint if the cloud has one, or else under its endpoint.
    pub path: Template,
    /// Each string in it is a template.
    pub json: Option<Value>,
    pub form: Option<BTreeMap<String, Template>>,
    pub token_header: Option<String>,
    /// This and the next three are JSON pointers into the reply.
    pub token_pointer: Option<String>,
    /// To a time in RFC 3339.
    pub expires_at: Option<String>,
    /// To a number of seconds.
    pub expires_in: Option<String>,
    /// To URLs whose origins get signed requests too. A `*` stands for every item.
    #[serde(default)]
    pub origins: Vec<String>,
    /// What signs a request, with `{@token}` in it.
    pub headers: BTreeMap<String, Template>,
}

impl AuthType {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn is_secret(&self, name: &str) -> bool {
        self.attribute(name).is_some_and(|attribute| attribute.secret)
    }

    /// Whether such a credential must be traded for another, by `enrol`, before it is of use.
    pub fn needs_enrolment(&self) -> bool {
        matches!(self.signing, Signing::Enrolment { .. })
    }

    /// An empty value counts as none. No message repeats a value.
    pub(super) fn check(&self, credential: &Credential) -> Result<(), Refusal> {
        let names = || self.attributes.iter().map(|attribute| &attribute.name);
        for (name, value) in &credential.attributes {
            if self.attribute(name).is_none() {
                let hint = match self.attributes.is_empty() {
                    true => "it takes none".to_owned(),
                    false => format!("it takes {}", text::list(names())),
                };
                let message = format!("auth type {:?} has no attribute {name:?}", self.name);
                return Err(Refusal::invalid(message).hint(hint).suggest(name, names()));
            }
            if value.expose().len() > MAX_VALUE {
                return Err(Refusal::invalid(format!("attribute {name:?} is over 64 KiB")));
            }
        }

        let value = |name: &str| {
            credential.attributes.get(name).map(|v| v.expose()).filter(|v| !v.is_empty())
        };
        let required = self.attributes.iter().filter(|attribute| !attribute.optional);
        let groups = required.map(|attribute| std::slice::from_ref(&attribute.name));
        for group in groups.chain(self.one_of.iter().map(Vec::as_slice)) {
            if !group.iter().any(|name| value(name).is_some()) {
                let wanted = group.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>();
                return Err(Refusal::invalid(format!(
                    "a credential of auth type {:?} needs {}",
                    self.name,
                    wanted.join(" or ")
                )));
            }
        }
        match &self.signing {
            Signing::Oauth1 { key } if value(key).is_none_or(|v| v.split(':').count() != 3) => {
                Err(Refusal::invalid(format!("attribute {key:?} is not a whole API key"))
                    .hint("a key has three parts, with colons between"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn validate(&self) -> Result<(), Refusal> {
        check_name("auth type", &self.name)?;
        check_unique("attribute", self.attributes.iter().map(|it| it.name.as_str()))?;
        for attribute in &self.attributes {
            check_name("attribute name", &attribute.name)?;
        }
        let used = self.signing.attributes()?;
        let grouped = self.one_of.iter().flatten();
        if let Some(name) = used.iter().chain(grouped).find(|name| self.attribute(name).is_none()) {
            return Err(Refusal::invalid(format!("there is no attribute {name:?}"))
                .suggest(name, self.attributes.iter().map(|attribute| &attribute.name)));
        }
        if let Some(name) = self.signing.keys().into_iter().find(|name| !self.is_secret(name)) {
            return Err(Refusal::invalid(format!("attribute {name:?} must be marked secret")));
        }
        match &self.signing {
            Signing::Headers { headers } => check_headers(headers),
            Signing::Login(login) => login.validate(self),
            _ => Ok(()),
        }
    }
}

impl Signing {
    /// The value of `scheme` in the manifest.
    pub fn scheme(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Headers { .. } => "headers",
            Self::Basic { .. } => "basic",
            Self::Oauth1 { .. } => "oauth1",
            Self::Sigv4 { .. } => "sigv4",
            Self::ClientCertificate { .. } => "client-certificate",
            Self::Enrolment { .. } => "enrolment",
            Self::Login(_) => "login",
        }
    }

    /// The attributes that are secret by the nature of the scheme.
    fn keys(&self) -> Vec<&String> {
        match self {
            Self::None | Self::Headers { .. } | Self::Login(_) => Vec::new(),
            Self::Basic { password: key, .. }
            | Self::Oauth1 { key }
            | Self::ClientCertificate { key, .. }
            | Self::Enrolment { token: key, .. } => vec![key],
            Self::Sigv4 { secret_key, session_token, .. } => {
                session_token.iter().chain([secret_key]).collect()
            }
        }
    }

    /// Every attribute that it uses.
    pub fn attributes(&self) -> Result<BTreeSet<String>, Refusal> {
        let mut names: BTreeSet<String> = self.keys().into_iter().cloned().collect();
        let mut templates = Vec::new();
        match self {
            Self::None | Self::Oauth1 { .. } | Self::Enrolment { .. } => {}
            Self::Basic { username: name, .. } | Self::Sigv4 { access_key: name, .. } => {
                names.insert(name.clone());
            }
            Self::ClientCertificate { certificate, server_certificate, .. } => {
                names.extend(server_certificate.iter().chain([certificate]).cloned());
            }
            Self::Headers { headers } => templates.extend(headers.values().cloned()),
            Self::Login(login) => {
                templates.push(login.path.clone());
                templates.extend(login.form.iter().flat_map(BTreeMap::values).cloned());
                login.json.iter().try_for_each(|json| templates_in(json, &mut templates))?;
                let signed = login.headers.values().flat_map(Template::names);
                names.extend(signed.filter(|name| *name != "@token").map(String::from));
            }
        }
        names.extend(templates.iter().flat_map(Template::names).map(String::from));
        names.retain(|name| name != "@endpoint" && name != "@region");
        Ok(names)
    }
}

impl Login {
    fn validate(&self, auth: &AuthType) -> Result<(), Refusal> {
        if self.json.is_some() == self.form.is_some() {
            return Err(Refusal::invalid("a login needs either json or form"));
        }
        if self.token_header.is_some() == self.token_pointer.is_some() {
            return Err(Refusal::invalid("a login needs either token-header or token-pointer"));
        }
        let single = [&self.token_pointer, &self.expires_at, &self.expires_in];
        let mut pointers = single.into_iter().flatten().chain(&self.origins);
        if let Some(bad) = pointers.find(|pointer| !pointer.starts_with('/')) {
            return Err(Refusal::invalid(format!("{bad:?} is not a JSON pointer"))
                .hint("write it like /token/expires_at"));
        }
        if let Some(name) = self.path.names().find(|name| auth.is_secret(name)) {
            return Err(Refusal::invalid(format!("the secret {name:?} may not be in a path")));
        }
        check_headers(&self.headers)
    }
}

fn templates_in(json: &Value, found: &mut Vec<Template>) -> Result<(), Refusal> {
    match json {
        Value::String(text) => text.parse().map(|template| found.push(template)),
        Value::Array(items) => items.iter().try_for_each(|item| templates_in(item, found)),
        Value::Object(map) => map.values().try_for_each(|item| templates_in(item, found)),
        _ => Ok(()),
    }
}

/// Whether a header decides where a request goes or where it ends, which only the host may do.
pub fn is_reserved_header(name: &str) -> bool {
    const RESERVED: [&str; 9] = [
        "connection",
        "content-length",
        "expect",
        "host",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    RESERVED.iter().any(|reserved| name.eq_ignore_ascii_case(reserved))
}

fn check_headers(headers: &BTreeMap<String, Template>) -> Result<(), Refusal> {
    let plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match headers.keys().find(|name| name.is_empty() || !plain(name) || is_reserved_header(name)) {
        Some(name) => Err(Refusal::invalid(format!("a request cannot be signed in {name:?}"))),
        None => Ok(()),
    }
}
