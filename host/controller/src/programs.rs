//! How a controller replaces its own program.
//!
//! Once it has been upgraded, its program is `bin/coven` in its data directory, and whichever
//! `coven` is told to serve that directory hands over to it. So neither the service's definition nor
//! the user's own `coven` is touched. A new program waits as `bin/coven.next`. The old one restarts,
//! has it come up once as a child, and only then gives it its place.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Stdio,
    sync::OnceLock,
    time::Duration,
};

use coven_api::calls::Program;
use coven_model::{Arch, Digest, Hasher, Refusal, text, upgrade::Version};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use crate::data_dir::io_refusal;

/// This process's program, even if its file has been replaced since.
const OWN: &str = "/proc/self/exe";

const CURRENT: &str = "coven";
const NEXT: &str = "coven.next";
const PREVIOUS: &str = "coven.previous";
const DRAFT: &str = "coven.draft";
const FAILURE: &str = "failure";

/// Lets a reply leave before the restart.
pub const FAREWELL: Duration = Duration::from_millis(300);

/// How long a new program has to read the records, and then to come up.
const PATIENCE: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Programs {
    data: PathBuf,
}

pub fn own_version() -> Result<Version, Refusal> {
    let version = env!("CARGO_PKG_VERSION").parse();
    version.map_err(|_| Refusal::unavailable("this coven has no version"))
}

/// `what` reads like "the new controller".
pub fn require_arch(what: &str, path: &Path, wanted: Arch) -> Result<(), Refusal> {
    let mut header = Vec::new();
    let read = File::open(path).and_then(|file| file.take(Arch::HEADER).read_to_end(&mut header));
    read.map_err(|error| io_refusal("read", path, &error))?;
    match Arch::of_program(&header) {
        Some(arch) if arch == wanted => Ok(()),
        Some(arch) => Err(Refusal::invalid(format!("{what} is built for {arch}, not {wanted}"))),
        None => Err(Refusal::invalid(format!("{what} is not a 64-bit Linux program"))),
    }
}

impl Programs {
    pub fn of(data: &Path) -> Self {
        Self { data: data.into() }
    }

    fn at(&self, name: &str) -> PathBuf {
        self.data.join("bin").join(name)
    }

    /// It blocks.
    pub fn describe(&self) -> Result<Program, Refusal> {
        static DIGEST: OnceLock<Option<Digest>> = OnceLock::new();
        let digest = DIGEST.get_or_init(|| {
            let mut hasher = Hasher::default();
            let mut own = io::BufReader::with_capacity(crate::http::CHUNK, File::open(OWN).ok()?);
            io::copy(&mut own, &mut hasher).ok().map(|_| hasher.finish())
        });
        Ok(Program {
            version: own_version()?,
            digest: digest.ok_or_else(|| Refusal::unavailable(format!("cannot read {OWN}")))?,
            arch: Arch::NATIVE,
            upgrading: self.at(NEXT).exists(),
            failure: fs::read_to_string(self.at(FAILURE)).ok(),
        })
    }

    /// Has an uploaded program read the controller's records, and gives its version.
    pub async fn vet(&self, blob: &Path, records: &[u8]) -> Result<Version, Refusal> {
        require_arch("the new controller", blob, Arch::NATIVE)?;
        let runnable = fs::set_permissions(blob, Permissions::from_mode(0o700));
        runnable.map_err(|error| io_refusal("change", blob, &error))?;
        let said = run(blob, &["read-records".as_ref()], records).await.map_err(|why| {
            Refusal::invalid(format!("the new controller cannot read this one's records: {why}"))
                .hint("give a `coven` that runs on the controller's machine; nothing was changed")
        })?;
        let version = said.trim().parse();
        version.map_err(|_| Refusal::invalid("the new controller does not say which coven it is"))
    }

    /// Leaves a program for the next start to try. It blocks.
    pub fn stage(&self, blob: &Path) -> Result<(), Refusal> {
        let stage = || {
            fs::create_dir_all(self.at(""))?;
            if !self.is_current() {
                self.put(CURRENT, |draft| {
                    fs::copy(OWN, draft).and_then(|_| File::open(draft)?.sync_all())
                })?;
            }
            let _ = fs::remove_file(self.at(FAILURE));
            self.put(NEXT, |draft| fs::hard_link(blob, draft))
        };
        stage().map_err(|error| io_refusal("write in", &self.at(""), &error))
    }

    fn put(&self, name: &str, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let draft = self.at(DRAFT);
        let _ = fs::remove_file(&draft);
        let made = make(&draft).and_then(|()| fs::rename(&draft, self.at(name)));
        made.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        File::open(self.at(""))?.sync_all()
    }

    fn is_current(&self) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        identity(&self.at(CURRENT)).is_some_and(|it| Some(it) == identity(Path::new(OWN)))
    }

    /// Becomes the directory's program, with the same process id. It returns only if it cannot.
    pub fn restart(&self) {
        let error =
            std::process::Command::new(self.at(CURRENT)).arg("serve").arg(&self.data).exec();
        self.give_up(&format!("cannot run {}: {error}", self.at(CURRENT).display()));
    }

    /// Starts the running program afresh, with the same process id.
    pub fn start_over(&self) -> io::Error {
        let own = std::env::current_exe().ok().filter(|path| path.exists());
        std::process::Command::new(own.unwrap_or(OWN.into())).arg("serve").arg(&self.data).exec()
    }

    fn give_up(&self, why: &str) {
        tracing::error!("the controller keeps its present program: {why}");
        // On a full disk the log may be all that says why.
        let _ = fs::write(self.at(FAILURE), why);
        let _ = fs::remove_file(self.at(NEXT));
    }

    /// Returns if this process is the one to serve the directory.
    pub async fn hand_over(&self) {
        if self.at(CURRENT).exists() && !self.is_current() {
            return self.restart();
        }
        // A second start waits here, rather than take the store from under the trial.
        let turn = File::open(self.at("")).and_then(|dir| dir.lock().map(|()| dir));
        if turn.is_err() || !self.at(NEXT).exists() {
            return;
        }
        match self.try_next().await {
            Ok(()) => self.restart(),
            Err(why) => self.give_up(&why),
        }
    }

    async fn try_next(&self) -> Result<(), String> {
        tracing::info!("trying the controller's new program");
        run(&self.at(NEXT), &["try-serving".as_ref(), self.data.as_os_str()], &[]).await?;
        let promote = || {
            self.put(PREVIOUS, |draft| fs::hard_link(self.at(CURRENT), draft))?;
            self.put(CURRENT, |draft| fs::rename(self.at(NEXT), draft))
        };
        promote().map_err(|error| format!("cannot put it in place: {error}"))
    }
}

/// Gives what a program printed, or else its last words.
async fn run(program: &Path, arguments: &[&OsStr], input: &[u8]) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.kill_on_drop(true).spawn().map_err(|error| format!("it does not run: {error}"))?;
    let stdin = child.stdin.take();
    // If it stops reading, its exit status says why.
    let feed = async move { stdin?.write_all(input).await.ok() };
    let ended = timeout(PATIENCE, async { tokio::join!(feed, child.wait_with_output()).1 }).await;
    let output = ended.map_err(|_| format!("it was still silent after {PATIENCE:?}"))?;
    let output = output.map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let last = said.lines().rfind(|line| !line.starts_with("hint: "));
    let last = last.map(|line| text::shorten(line.trim_start_matches("ERROR "), 1000).into());
    Err(last.unwrap_or_else(|| format!("it ended with {}", output.status)))
}
