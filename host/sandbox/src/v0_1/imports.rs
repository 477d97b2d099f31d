//! Joins the functions that a plugin imports to the host's capabilities.

use std::time::{Instant, SystemTime};

use super::{
    Error,
    bindings::coven::provider::{host, http, types},
};
use crate::{Exchange, Level, Request, Response, guest::Guest};

impl types::Host for Guest {}

impl http::Host for Guest {
    async fn send(
        &mut self,
        http::Request { method, url, headers, body }: http::Request,
    ) -> wasmtime::Result<Result<http::Response, Error>> {
        let request = Request { method, url, headers, body };
        Ok(match self.exchange(Exchange::Send(&request)).await? {
            Ok(Response { status, headers, body }) => Ok(http::Response { status, headers, body }),
            Err(error) => Err(error.into()),
        })
    }

    async fn login_reply(&mut self) -> wasmtime::Result<Result<Vec<u8>, Error>> {
        let reply = self.exchange(Exchange::LoginReply).await?;
        Ok(reply.map(|reply| reply.body).map_err(Error::from))
    }
}

impl host::Host for Guest {
    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
        };
        Guest::log(self, level, message);
    }

    fn now(&mut self) -> u64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
    }

    fn last_words(&mut self, message: String) {
        self.set_last_words(message);
    }

    fn recall(&mut self, key: String) -> Option<Vec<u8>> {
        self.provider.connection().recall().lock().get(&key, Instant::now())
    }

    fn remember(&mut self, key: String, value: Vec<u8>, ttl_seconds: u32) {
        self.provider.connection().recall().lock().put(key, value, ttl_seconds, Instant::now());
    }

    fn reveal_secret(&mut self, attribute: String) -> Result<String, Error> {
        self.reveal(&attribute).map_err(Error::from)
    }
}
