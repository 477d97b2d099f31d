//! A child's standard output or error.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::{io::AsyncReadExt, net::unix::pipe};

const CHUNK: usize = 8 << 10;

/// The most that a pipe holds, by the kernel's default limit.
const PIPE_CAPACITY: usize = 1 << 20;

/// The pipes that daemons still hold, after the hooks that started them have ended.
static LINGERING: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

/// Gives each of those a reader that outlasts this program, and throws away what it reads.
pub fn hand_over_pipes() -> Result<()> {
    for fd in LINGERING.lock().iter() {
        // Opened anew, so that it blocks.
        let pipe = File::open(format!("/proc/self/fd/{fd}"))?;
        let mut shell = Command::new("sh");
        shell.args(["-c", "exec 3<&0; cat <&3 &"]).stdin(pipe);
        let status = shell.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        ensure!(status.success(), "`sh` ended with {status}");
    }
    Ok(())
}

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
        let fd = self.reader.as_raw_fd();
        LINGERING.lock().insert(fd);
        tokio::spawn(async move {
            self.pump().await;
            LINGERING.lock().remove(&fd);
        });
        found
    }
}
