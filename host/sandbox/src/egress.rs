//! The only way out of the sandbox: permit, sign, send, scrub.

mod addresses;
mod exchange;
mod login;
mod policy;
mod scrub;
mod sign;
mod site;
mod tls;
mod transport;
mod web;

use std::{sync::Arc, time::SystemTime};

use coven_model::{
    Refusal,
    manifest::Signing,
    provider::{CloudError, ErrorKind},
};
use http::{Method, StatusCode, header};

pub use self::{
    addresses::AddressGuard,
    exchange::{Exchange, Interceptor, Reply, Request, Response},
    scrub::{Scrubber, spellings},
    site::Site,
    tls::fingerprint,
    web::Web,
};
use self::{
    exchange::{Incoming, Outgoing},
    login::{Login, Session},
    policy::{Permitted, Policy, Route},
    sign::Signer,
    transport::Transport,
};
use crate::{ClientIdentity, Plugin};

const MAX_REDIRECTS: usize = 5;

pub struct Egress {
    policy: Policy,
    signer: Signer,
    login: Option<Login>,
    transport: Transport,
    pub scrubber: Scrubber,
}

impl Egress {
    /// `enrolling` is presented only if the credential is one that is traded for a certificate.
    pub fn new(
        plugin: &Plugin,
        site: &Site,
        enrolling: Option<&ClientIdentity>,
    ) -> Result<Self, Refusal> {
        let scrubber = Scrubber::default();
        site.secrets().for_each(|secret| scrubber.add(secret));
        let login = match &site.auth.signing {
            Signing::Login(login) => Some(Login::new(login, site)?),
            _ => None,
        };
        let (guard, limits) = (plugin.guard(), &plugin.manifest().limits);
        let tls = tls::Settings::new(site, enrolling)?;
        Ok(Self {
            policy: Policy::new(plugin.to_string(), site, guard.clone()),
            signer: Signer::new(site, &scrubber)?,
            login,
            transport: Transport::new(tls, site, guard.clone(), limits.response_mib),
            scrubber,
        })
    }

    /// Adds each redirect to `requests`. An error of kind `Faulty` is a broken limit.
    pub async fn exchange(
        &self,
        exchange: Exchange<'_>,
        requests: &mut u32,
    ) -> Result<Response, CloudError> {
        match exchange {
            Exchange::Send(request) => {
                Ok(self.follow(request, requests).await?.scrubbed(&self.scrubber))
            }
            Exchange::LoginReply => match self.session(None).await? {
                Some(session) => {
                    Ok(Response { status: 200, headers: Vec::new(), body: session.reply.clone() })
                }
                None => Err(CloudError::new(ErrorKind::Unsupported, "the credential has no login")),
            },
        }
    }

    /// Sends one request, and neither follows nor keeps its reply.
    pub async fn touch(&self, request: &Request) -> Result<(), CloudError> {
        let outgoing = Outgoing::parse(request).map_err(|why| self.policy.denial(why))?;
        self.send(&outgoing, self.permit(&outgoing).await?).await.map(drop)
    }

    /// Each redirect is a new request, with its own decision and its own signature.
    async fn follow(&self, request: &Request, requests: &mut u32) -> Result<Incoming, CloudError> {
        let mut outgoing = Outgoing::parse(request).map_err(|why| self.policy.denial(why))?;
        let mut permitted = self.permit(&outgoing).await?;
        let harmless = outgoing.method.is_safe();
        for _ in 0..=MAX_REDIRECTS {
            let incoming = self.send(&outgoing, permitted).await?;
            if !outgoing.redirect(&incoming) {
                return Ok(incoming);
            }
            *requests += 1;
            let next = self.permit(&outgoing).await;
            let next = next.and_then(|next| self.policy.permit_redirect(permitted, next));
            permitted = next.map_err(|error| CloudError {
                // A denial would tell the controller that the first request had no effect.
                kind: if harmless { error.kind } else { ErrorKind::Unreachable },
                message: format!("{}, after a redirect", error.message),
                ..error
            })?;
        }
        let message = format!("over {MAX_REDIRECTS} redirects, the last to {}", outgoing.origin());
        Err(CloudError::new(ErrorKind::Unreachable, message))
    }

    async fn permit(&self, outgoing: &Outgoing) -> Result<Permitted, CloudError> {
        let session = match self.policy.route(&outgoing.url, &[]) {
            Some(_) => None,
            None => self.session(None).await?,
        };
        let named = session.as_ref().map(|session| &session.origins[..]);
        self.policy.permit(&outgoing.url, named.unwrap_or_default())
    }

    async fn send(&self, outgoing: &Outgoing, to: Permitted) -> Result<Incoming, CloudError> {
        if to.route() == Route::Extra {
            return self.transport.send(to, || Ok(outgoing.clone())).await;
        }
        let attempt = async |session: Option<&Session>| {
            let sign = || self.signer.sign(outgoing.clone(), session, SystemTime::now());
            self.transport.send(to, sign).await
        };
        let session = self.session(None).await?;
        let incoming = attempt(session.as_deref()).await?;
        if incoming.status != StatusCode::UNAUTHORIZED || session.is_none() {
            return Ok(incoming);
        }
        attempt(self.session(session).await?.as_deref()).await
    }

    /// The current login, if the credential has one, and never the one that was `refused`.
    async fn session(
        &self,
        refused: Option<Arc<Session>>,
    ) -> Result<Option<Arc<Session>>, CloudError> {
        let Some(login) = &self.login else { return Ok(None) };
        let mut current = login.current.lock().await;
        let was_refused = |it: &Arc<Session>| refused.as_ref().is_some_and(|r| Arc::ptr_eq(it, r));
        current.take_if(|session| session.is_due() || was_refused(session));
        if current.is_none() {
            let permitted = self.policy.permit(&login.request.url, &[])?;
            let reply = self.transport.send(permitted, || Ok(login.request.clone())).await?;
            *current = Some(Arc::new(login.accept(reply, &self.scrubber)?));
        }
        Ok(current.clone())
    }
}

impl Outgoing {
    /// Turns this into the request that a reply redirects to, if it does.
    fn redirect(&mut self, reply: &Incoming) -> bool {
        let location = reply.headers.get(header::LOCATION).and_then(|it| it.to_str().ok());
        let Some(url) = location.and_then(|to| self.url.join(to).ok()) else { return false };
        match reply.status.as_u16() {
            307 | 308 => {}
            301..=303 if self.method.is_safe() => {}
            303 => {
                (self.method, self.body) = (Method::GET, bytes::Bytes::new());
                self.headers.remove(header::CONTENT_TYPE);
            }
            // Repeating a change as a GET, as browsers do, would pass for its success.
            _ => return false,
        }
        if url.origin() != self.url.origin() {
            self.headers.remove(header::AUTHORIZATION);
            self.headers.remove(header::COOKIE);
        }
        self.url = url;
        true
    }
}
