//! The little of cloud-init that a dev machine has.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Pid;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::files;
use crate::machine::{ROOT, Record, USER_DATA};

/// Exists once the user-data has been started.
const BOOTED: &str = "booted";

const LATER_BOOT: &str = r#"#!/bin/sh
for script in var/lib/cloud/scripts/per-boot/* etc/rc.local; do
    if [ -x "$script" ]; then "./$script"; elif [ -f "$script" ]; then sh "$script"; fi
done
"#;

/// Writes a line on the console. A full disk must not end the init, as `println!` would.
pub fn say(line: Arguments) {
    let _ = writeln!(std::io::stdout(), "devcloud: {line}");
}

/// Starts what this boot should run.
pub fn start(dir: &Path, record: &Record) -> Result<Pid> {
    let root = dir.join(ROOT);
    say(format_args!("booting {} at {}", record.id, record.address));
    let script =
        if dir.join(BOOTED).exists() { later_boot(&root)? } else { first_boot(dir, &root)? };
    let program = dir.join("boot-script");
    write(&program, &script, 0o700, false)?;
    File::create(dir.join(BOOTED))?;

    let mut command = match &record.netns {
        None => Command::new(&program),
        // `ip netns exec` would mount things too.
        Some(netns) => {
            let mut nsenter = Command::new("nsenter");
            nsenter
                .arg(format!("--net={}", Path::new("/run/netns").join(netns).display()))
                .arg(&program);
            nsenter
        }
    };
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
        .env("COVEN_ROOT", &root)
        .env("COVEN_ADDRESS", record.address.to_string())
        .env("COVEN_INSTANCE", &record.id);
    // In a group of its own, a script's `kill 0` spares the init.
    command.current_dir(&root).stdin(Stdio::null()).process_group(0);
    let child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok(Pid::from_child(&child))
}

/// `/run` does not outlast a boot, which is how programs tell that there was one.
fn later_boot(root: &Path) -> Result<Vec<u8>> {
    files::remove_tree(&root.join("run"))?;
    Ok(LATER_BOOT.into())
}

/// Writes the user-data's files, and returns the script that it asks for.
fn first_boot(dir: &Path, root: &Path) -> Result<Vec<u8>> {
    let user_data = fs::read(dir.join(USER_DATA))?;
    let user_data =
        user_data.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&user_data).trim_ascii_start();
    if user_data.starts_with(b"#!") {
        return Ok(user_data.to_vec());
    }
    if !user_data.is_empty() && !user_data.starts_with(b"#cloud-config") {
        bail!("the user-data starts with neither `#!` nor `#cloud-config`");
    }
    let config: Option<CloudConfig> =
        serde_saphyr::from_slice(user_data).context("cannot read the cloud-config")?;
    let config = config.unwrap_or_default();
    for key in config.skipped.keys() {
        say(format_args!("skipped cloud-config key {key:?}"));
    }
    for file in &config.write_files {
        file.write(root).with_context(|| format!("cannot write {:?}", file.path))?;
    }
    let lines = config.runcmd.into_iter().map(|command| command.into_line() + "\n");
    Ok(format!("#!/bin/sh\n{}", lines.collect::<String>()).into_bytes())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CloudConfig {
    write_files: Vec<WriteFile>,
    runcmd: Vec<RunCommand>,
    #[serde(flatten)]
    skipped: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct WriteFile {
    path: PathBuf,
    #[serde(default)]
    content: String,
    encoding: Option<String>,
    /// In octal.
    permissions: Option<String>,
    #[serde(default)]
    append: bool,
}

impl WriteFile {
    fn write(&self, root: &Path) -> Result<()> {
        let content = match self.encoding.as_deref() {
            None | Some("text/plain") => self.content.clone().into_bytes(),
            Some("b64" | "base64") => {
                BASE64_STANDARD.decode(self.content.split_whitespace().collect::<String>())?
            }
            Some(other) => bail!("a dev machine cannot decode {other:?}"),
        };
        let mode = self.permissions.as_deref().unwrap_or("644");
        let mode = u32::from_str_radix(mode.trim_start_matches("0o"), 8)
            .context("`permissions` is not octal")?;
        write(&files::place(root, &self.path)?, &content, mode, self.append)
    }
}

fn write(path: &Path, content: &[u8], mode: u32, append: bool) -> Result<()> {
    let mut file = File::options()
        .create(true)
        .write(true)
        .append(append)
        .truncate(!append)
        .mode(0o600)
        .open(path)?;
    file.write_all(content)?;
    Ok(file.set_permissions(Permissions::from_mode(mode))?)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a command: a string, or a list of strings")]
enum RunCommand {
    Shell(String),
    Words(Vec<String>),
}

impl RunCommand {
    fn into_line(self) -> String {
        match self {
            Self::Shell(line) => line,
            Self::Words(words) => {
                words.iter().map(|word| format!("'{}' ", word.replace('\'', r"'\''"))).collect()
            }
        }
    }
}
