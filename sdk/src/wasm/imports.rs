use std::time::Duration;

use super::bindings::coven::provider::{host, http};
use crate::host::{Host, Level};
use crate::{Request, Response, Result};

pub(crate) fn with_host<T>(call: impl FnOnce(&Sandbox) -> T) -> T {
    call(&Sandbox)
}

pub(crate) struct Sandbox;

impl Host for Sandbox {
    fn send(&self, Request { method, url, headers, body, .. }: Request) -> Result<Response> {
        let reply = http::send(&http::Request { method, url, headers, body })?;
        let mut response = Response::new(reply.status, reply.body);
        response.headers = reply.headers;
        Ok(response)
    }

    fn now(&self) -> u64 {
        host::now()
    }

    fn login_reply(&self) -> Result<Vec<u8>> {
        Ok(http::login_reply()?)
    }

    fn log(&self, level: Level, message: &str) {
        let level = match level {
            Level::Debug => host::Level::Debug,
            Level::Info => host::Level::Info,
            Level::Warn => host::Level::Warn,
        };
        host::log(level, message);
    }

    fn recall(&self, key: &str) -> Option<Vec<u8>> {
        host::recall(key)
    }

    fn remember(&self, key: &str, value: &[u8], ttl: Duration) {
        host::remember(key, value, ttl.as_secs().try_into().unwrap_or(u32::MAX));
    }

    fn reveal_secret(&self, attribute: &str) -> Result<String> {
        Ok(host::reveal_secret(attribute)?)
    }
}
