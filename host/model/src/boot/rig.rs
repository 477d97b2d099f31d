//! A controller on loopback and a machine in a directory, for running the script in tests.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    os::{
        fd::OwnedFd,
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::net::{AddressFamily, SocketType};
use rustls::{ServerConfig, ServerConnection, StreamOwned, crypto::ring};
use tempfile::TempDir;

use super::{BootReport, SERVER_NAME};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// Answers every request alike, and keeps the head of each.
pub struct Server {
    pub address: String,
    pub reply: Arc<Mutex<(u16, Vec<u8>)>>,
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn serve(&self, status: u16, body: &[u8]) -> Server {
        self.serve_from(2000, status, body)
    }

    /// With a certificate that becomes valid in `year`.
    pub fn serve_from(&self, year: i32, status: u16, body: &[u8]) -> Server {
        let mut params = CertificateParams::new([SERVER_NAME.into()]).unwrap();
        params.not_before = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let chain = vec![params.signed_by(&key, &self.0).unwrap().into()];
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let config = ServerConfig::builder_with_provider(ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key.into()).unwrap());

        let reply = Arc::new(Mutex::new((status, body.to_vec())));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let shared = (reply.clone(), requests.clone());
        let address = listen(move |socket| {
            let mut tls = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            let lines = BufReader::new(&mut tls).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            if head.is_empty() {
                return;
            }
            let (status, body) = shared.0.lock().unwrap().clone();
            shared.1.lock().unwrap().push(head.join("\n"));
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = tls.write_all(&[head.as_bytes(), &body].concat());
        });
        Server { address, reply, requests }
    }
}

pub fn listen(handle: impl Fn(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || listener.incoming().flatten().for_each(handle));
    address
}

/// Holds a port without listening on it, so that nothing else can.
pub fn closed_port() -> (OwnedFd, String) {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&socket, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address = std::net::SocketAddr::try_from(rustix::net::getsockname(&socket).unwrap());
    (socket, address.unwrap().to_string())
}

/// What it runs ends with the test: commands by their process group, and the agent's keeper once
/// the directory has gone.
pub struct Machine {
    root: TempDir,
    commands: Vec<Child>,
}

impl Machine {
    pub fn new() -> Self {
        let root = TempDir::with_prefix("a machine's root ").unwrap();
        Self { root, commands: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Through a child, since a file that this process has open for writing while another
        // test forks cannot be run.
        let mut write = Command::new("sh");
        write.args(["-c", r#"printf %s "$1" >"$2""#, "sh", text]).arg(&path);
        assert!(write.status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    }

    /// Starts a line of shell. Its output, and then `exit STATUS`, go to the file `console`.
    pub fn run(&mut self, line: &str) {
        let supervised = r#"{ sh -c "$1"; echo "exit $?"; } >>console 2>&1 & read -r _; kill -9 0"#;
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", supervised, "sh", line]).current_dir(&self.root);
        command.env("COVEN_ROOT", self.root.path()).env("PATH", path);
        // Neither may be used.
        command.env("https_proxy", "http://127.0.0.1:0").env("CURL_HOME", self.root.path());
        self.write(".curlrc", "insecure\n");
        self.commands.push(command.stdin(Stdio::piped()).process_group(0).spawn().unwrap());
    }

    pub fn report(&self) -> BootReport {
        BootReport::parse(&self.read("console"))
    }

    pub fn wait_until(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !holds(self) {
            assert!(began.elapsed().as_secs() < 180, "never {what}:\n{}", self.read("console"));
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // Waiting closes their standard input first.
        self.commands.iter_mut().for_each(|command| drop(command.wait()));
    }
}
