//! A child's standard output or error.

use std::{io, os::fd::OwnedFd};

use anyhow::{Context, Result};
use tokio::{io::AsyncReadExt, net::unix::pipe};

const CHUNK: usize = 8 << 10;

/// The most that a pipe holds, by the kernel's default limit.
const PIPE_CAPACITY: usize = 1 << 20;

pub trait Sink: Send + 'static {
    fn take(&mut self, bytes: &[u8]);

    /// Nothing more has come, for now.
    fn pause(&mut self) {}
}

pub struct Pipe<S> {
    reader: pipe::Receiver,
    pub sink: S,
}

impl<S: Sink> Pipe<S> {
    pub fn new(fd: Option<io::Result<OwnedFd>>, sink: S) -> Result<Self> {
        let fd = fd.context("the process has no pipe")??;
        Ok(Self { reader: pipe::Receiver::from_owned_fd(fd)?, sink })
    }

    /// Reads until every writer has closed the pipe.
    pub async fn pump(&mut self) {
        let mut chunk = vec![0; CHUNK];
        while let Ok(length @ 1..) = self.reader.read(&mut chunk).await {
            self.sink.take(&chunk[..length]);
            // A flood must not hold up the pings that keep a leader in office.
            tokio::task::yield_now().await;
        }
        self.sink.pause();
    }

    /// Reads what the child left in the pipe, and then looks at the sink. A daemon may still hold
    /// the pipe, and would die of SIGPIPE if it were closed, so the rest is read in the background.
    pub fn finish<T>(mut self, look: impl FnOnce(&mut S) -> T) -> T {
        let mut chunk = vec![0; CHUNK];
        for _ in 0..PIPE_CAPACITY / CHUNK {
            let Ok(length @ 1..) = rustix::io::read(&self.reader, &mut chunk[..]) else { break };
            self.sink.take(&chunk[..length]);
        }
        let found = look(&mut self.sink);
        tokio::spawn(async move { self.pump().await });
        found
    }
}
