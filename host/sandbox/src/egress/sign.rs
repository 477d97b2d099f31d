//! Signs a request as the manifest says. No secret goes into text that the plugin chose.

use std::{collections::BTreeMap, time::SystemTime};

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use base64::{Engine, prelude::BASE64_STANDARD};
use coven_model::{
    Refusal,
    manifest::{Signing, Template},
    provider::{CloudError, ErrorKind},
};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Outgoing, Scrubber, Site, login::Session};

pub enum Signer {
    /// The same for every request. There are none if TLS or a login does the work.
    Headers(HeaderMap),
    /// The fields that do not change.
    Oauth1(String),
    Sigv4 {
        credentials: aws_credential_types::Credentials,
        region: String,
        service: String,
    },
}

impl Signer {
    /// Tells `scrubber` of the secrets that it derives.
    pub fn new(site: &Site, scrubber: &Scrubber) -> Result<Self, Refusal> {
        Ok(match &site.auth.signing {
            Signing::None
            | Signing::ClientCertificate { .. }
            | Signing::Enrolment { .. }
            | Signing::Login(_) => Self::Headers(HeaderMap::new()),
            Signing::Headers { headers } => Self::Headers(fill(headers, |name| site.value(name))?),
            Signing::Basic { username, password } => {
                let pair = format!("{}:{}", site.required(username)?, site.required(password)?);
                let encoded = BASE64_STANDARD.encode(pair);
                scrubber.add(&encoded);
                let value = sensitive(&format!("Basic {encoded}"))?;
                Self::Headers(HeaderMap::from_iter([(AUTHORIZATION, value)]))
            }
            Signing::Oauth1 { key } => {
                let parts = site.required(key)?.trim().split(':').inspect(|it| scrubber.add(it));
                let [consumer, token, secret] = &parts.map(escape).collect::<Vec<_>>()[..] else {
                    return Err(Refusal::invalid(format!("attribute {key:?} is not a whole key")));
                };
                // The signature is escaped once as it is made, and again for the header.
                let signature = escape(&format!("&{secret}"));
                Self::Oauth1(format!(
                    "OAuth oauth_version=\"1.0\", oauth_signature_method=\"PLAINTEXT\", \
                     oauth_consumer_key=\"{consumer}\", oauth_token=\"{token}\", \
                     oauth_signature=\"{signature}\""
                ))
            }
            Signing::Sigv4 { service, access_key, secret_key, session_token } => Self::Sigv4 {
                credentials: aws_credential_types::Credentials::new(
                    site.required(access_key)?.trim(),
                    site.required(secret_key)?.trim(),
                    session_token.as_ref().and_then(|it| Some(site.attribute(it)?.trim().into())),
                    None,
                    "coven",
                ),
                region: site.region.clone().ok_or_else(|| {
                    Refusal::invalid("the cloud has no region, and its signatures must name one")
                        .hint("add a region to the cloud's definition")
                })?,
                service: service.clone(),
            },
        })
    }

    /// The host's headers replace any of the same name that the plugin set.
    pub(super) fn sign(
        &self,
        mut request: Outgoing,
        session: Option<&Session>,
        now: SystemTime,
    ) -> Result<Outgoing, CloudError> {
        let signature = self.signature(&request, now).map_err(|why| {
            CloudError::new(ErrorKind::Invalid, format!("cannot sign the request: {why}"))
        })?;
        request.headers.extend(signature);
        request.headers.extend(session.map(|session| session.headers.clone()).unwrap_or_default());
        Ok(request)
    }

    fn signature(
        &self,
        request: &Outgoing,
        now: SystemTime,
    ) -> Result<HeaderMap, Box<dyn std::error::Error>> {
        match self {
            Self::Headers(headers) => Ok(headers.clone()),
            Self::Oauth1(fixed) => {
                let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
                let nonce = hex::encode(random.map_err(|_| "no entropy")?.expose());
                let time = now.duration_since(SystemTime::UNIX_EPOCH)?.as_secs();
                let value = format!("{fixed}, oauth_nonce=\"{nonce}\", oauth_timestamp=\"{time}\"");
                Ok(HeaderMap::from_iter([(AUTHORIZATION, sensitive(&value)?)]))
            }
            Self::Sigv4 { credentials, region, service } => {
                let identity = credentials.clone().into();
                let params = aws_sigv4::sign::v4::SigningParams::builder()
                    .identity(&identity)
                    .region(region)
                    .name(service)
                    .time(now)
                    .settings(SigningSettings::default())
                    .build()?;
                let headers = request.headers.iter().map(|(k, v)| Ok((k.as_str(), v.to_str()?)));
                let headers = headers.collect::<Result<Vec<_>, http::header::ToStrError>>()?;
                let signable = SignableRequest::new(
                    request.method.as_str(),
                    request.url.as_str(),
                    headers.into_iter(),
                    SignableBody::Bytes(&request.body),
                )?;
                let signed = aws_sigv4::http_request::sign(signable, &params.into())?;
                let added = signed.output().headers();
                added.map(|(name, value)| Ok((name.parse()?, sensitive(value)?))).collect()
            }
        }
    }
}

/// Leaves out each header whose template has no value.
pub fn fill<'a>(
    templates: &BTreeMap<String, Template>,
    value: impl Fn(&str) -> Option<&'a str>,
) -> Result<HeaderMap, Refusal> {
    let mut headers = HeaderMap::new();
    for (name, template) in templates {
        let Some(text) = template.fill(|name| value(name).map(str::trim)) else { continue };
        let name =
            HeaderName::try_from(name).map_err(|error| Refusal::invalid(error.to_string()))?;
        headers.insert(name, sensitive(&text)?);
    }
    Ok(headers)
}

fn sensitive(text: &str) -> Result<HeaderValue, Refusal> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Refusal::invalid("the credential holds a line break or control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Percent-encodes all but what RFC 3986 calls unreserved.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The example of a signed request in AWS's General Reference.
    #[test]
    fn sigv4_gives_the_published_signature() {
        let secret = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY";
        let signer = Signer::Sigv4 {
            credentials: aws_credential_types::Credentials::new(
                "AKIDEXAMPLE",
                secret,
                None,
                None,
                "",
            ),
            region: "us-east-1".into(),
            service: "iam".into(),
        };
        let form = "application/x-www-form-urlencoded; charset=utf-8";
        let request = Outgoing::parse(&crate::Request {
            method: "GET".into(),
            url: "https://iam.amazonaws.com/?Action=ListUsers&Version=2010-05-08".into(),
            headers: vec![("Content-Type".into(), form.into())],
            body: Vec::new(),
        });
        let then = SystemTime::UNIX_EPOCH + Duration::from_secs(1_440_938_160);
        let signed = signer.sign(request.unwrap(), None, then).unwrap();
        assert_eq!(
            signed.headers[AUTHORIZATION].to_str().unwrap(),
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/iam/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date, \
             Signature=5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7"
        );
    }
}
