//! A real server in a temporary directory.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Rig {
    pub dir: PathBuf,
    server: Child,
    _temporary: TempDir,
}

pub fn server(dir: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_coven-devcloud"));
    command.arg(dir).env("LEAK", "from the server");
    command
}

fn spawn(dir: &Path) -> Child {
    let child = server(dir).spawn().unwrap();
    until("the server to listen", || UnixStream::connect(coven_devcloud::socket(dir)).is_ok());
    child
}

impl Rig {
    pub fn new() -> Self {
        Self::named("cloud")
    }

    pub fn named(name: &str) -> Self {
        let temporary = TempDir::new().unwrap();
        let dir = temporary.path().join(name);
        Self { server: spawn(&dir), dir, _temporary: temporary }
    }

    pub fn server_pid(&self) -> u32 {
        self.server.id()
    }

    pub fn kill_server(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }

    pub fn start_server(&mut self) {
        self.server = spawn(&self.dir);
    }

    /// Sends `METHOD /path`. A reply that is not JSON comes back as a string.
    pub fn call(&self, request: &str, body: Value) -> (u16, Value) {
        let mut stream = UnixStream::connect(coven_devcloud::socket(&self.dir)).unwrap();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = format!("{request} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_else(|_| json!(body)))
    }

    pub fn ok(&self, request: &str, body: Value) -> Value {
        let (status, reply) = self.call(request, body);
        assert_eq!(status, 200, "{request}: {reply}");
        reply
    }

    /// Sends a request with no body to `/v1/machines/ID` + `rest`.
    pub fn on(&self, method: &str, machine: &Value, rest: &str) -> Value {
        self.ok(&format!("{method} /v1/machines/{}{rest}", text(&machine["id"])), Value::Null)
    }

    pub fn boot(&self, user_data: &str) -> Value {
        let key = fastrand::u64(..).to_string();
        self.ok(
            "POST /v1/machines",
            json!({"key": key, "user_data": BASE64_STANDARD.encode(user_data)}),
        )
    }

    /// The console, once it has `wanted` on it.
    pub fn console(&self, machine: &Value, wanted: &str) -> String {
        let console = || text(&self.on("GET", machine, "/console")).to_owned();
        until(wanted, || console().contains(wanted));
        console()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let shut_down = coven_devcloud::shut_down(&self.dir);
        let _ = self.server.kill().and_then(|()| self.server.wait());
        assert!(shut_down.is_ok() || std::thread::panicking(), "{shut_down:?}");
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub fn file(machine: &Value, path: &str) -> PathBuf {
    Path::new(text(&machine["root"])).join(path)
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_running(pid: impl std::fmt::Display) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// The pids that a machine has written to its file `pids`, once there are `count`.
pub fn pids(machine: &Value, count: usize) -> Vec<u32> {
    let read = || fs::read_to_string(file(machine, "pids")).unwrap_or_default();
    until("the machine's processes", || read().matches('\n').count() == count);
    read().lines().map(|line| line.parse().unwrap()).collect()
}
