//! A plugin's requests: counted, logged, and handed to the egress.

use std::time::Instant;

use coven_model::provider::{CloudError, ErrorKind};

use super::{Guest, limits::Breach};
use crate::{Exchange, Level, Response};

const MAX_LOGGED: usize = 500;

impl Guest {
    /// The outer error ends the call, and the inner one is for the plugin.
    pub async fn exchange(
        &mut self,
        exchange: Exchange<'_>,
    ) -> Result<Result<Response, CloudError>, Breach> {
        let limit = self.provider.limits().requests;
        self.requests += 1;
        if self.requests > limit {
            return Err(Breach(format!("made over {limit} requests")));
        }

        let connection = self.provider.connection();
        let what = connection.scrubber().line(exchange.to_string(), MAX_LOGGED);
        self.awaiting = Some(what);
        let began = Instant::now();
        let outcome = connection.exchange(exchange, &mut self.requests).await;
        let (what, ms) = (self.awaiting.take().unwrap_or_default(), began.elapsed().as_millis());

        let (level, result) = match &outcome {
            Ok(reply) => (Level::Debug, format!("{}, {} bytes", reply.status, reply.body.len())),
            Err(error) => (
                if error.kind == ErrorKind::Denied { Level::Warn } else { Level::Debug },
                connection.scrubber().line(error.message.clone(), MAX_LOGGED),
            ),
        };
        self.provider.log(level, &format!("{what}: {result} ({ms} ms)"));
        match outcome {
            Err(error) if error.kind == ErrorKind::Faulty => Err(Breach(error.message)),
            outcome => Ok(outcome),
        }
    }
}
