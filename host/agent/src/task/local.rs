//! The agent's side of `juju-exec`, by which the machine's own programs borrow a unit's context.
//!
//! Each side sends one line of JSON. A caller that hangs up calls its command off.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use coven_model::{
    UnitName,
    log::Level,
    tasks::{Locks, MAX_PARAMETERS, Output},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    sync::{Notify, oneshot},
};

use super::process::{self, Ended};
use crate::{disk, layout::Layout, machine::Machine, tools};

/// `juju-run` is its name in older charms.
pub const NAMES: [&str; 2] = ["juju-exec", "juju-run"];

/// JSON may spell one byte with six.
const MAX_REQUEST: u64 = 8 * MAX_PARAMETERS as u64;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// None to run with the machine's lock, but no hook tools.
    pub unit: Option<UnitName>,
    pub command: String,
    pub relation: Option<String>,
    pub remote_unit: Option<UnitName>,
    pub force_remote_unit: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub code: u8,
    pub stdout: Output,
    pub stderr: Output,
}

pub struct Errand {
    pub request: Request,
    pub answer: oneshot::Sender<Result<Ended>>,
}

/// The errands that wait for one unit.
#[derive(Default)]
pub struct Inbox {
    errands: Mutex<VecDeque<Errand>>,
    pub bell: Notify,
}

impl Inbox {
    pub fn take(&self) -> Option<Errand> {
        self.errands.lock().pop_front()
    }
}

#[derive(Default)]
pub struct Inboxes(Mutex<BTreeMap<UnitName, Weak<Inbox>>>);

impl Inboxes {
    /// The unit takes errands for as long as it holds this.
    pub fn open(&self, unit: &UnitName) -> Arc<Inbox> {
        let (mut all, inbox) = (self.0.lock(), Arc::new(Inbox::default()));
        all.retain(|_, inbox| inbox.strong_count() > 0);
        all.insert(unit.clone(), Arc::downgrade(&inbox));
        inbox
    }

    fn post(&self, unit: &UnitName, errand: Errand) -> Option<()> {
        let inbox = self.0.lock().get(unit)?.upgrade()?;
        inbox.errands.lock().push_back(errand);
        inbox.bell.notify_one();
        Some(())
    }
}

/// A program of the same name that is not this agent's is left as it is.
fn install(layout: &Layout) -> Result<()> {
    let directory = layout.at("usr/bin");
    let free = NAMES.into_iter().filter(|name| !directory.join(name).exists());
    disk::link_all(&directory, free, &layout.binary)
}

pub fn uninstall(layout: &Layout) -> Result<()> {
    let links = NAMES.map(|name| layout.at("usr/bin").join(name));
    let mut own = links.iter().filter(|link| link.read_link().is_ok_and(|to| to == layout.binary));
    own.try_for_each(|link| disk::remove(link))
}

pub async fn serve(machine: Arc<Machine>) {
    let layout = &machine.layout;
    let listener = match install(layout).and_then(|()| tools::listen(&layout.exec_socket())) {
        Ok(listener) => listener,
        Err(error) => {
            return machine.logs.say(Level::Warning, format!("there is no juju-exec: {error:#}"));
        }
    };
    loop {
        match listener.accept().await {
            // An error here means that the caller has gone, and there is nobody to tell.
            Ok((stream, _)) => drop(tokio::spawn(answer(machine.clone(), stream))),
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(machine: Arc<Machine>, mut stream: UnixStream) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    let (mut reader, mut line) = (BufReader::new(reader.take(MAX_REQUEST)), Vec::new());
    reader.read_until(b'\n', &mut line).await?;
    let request: Request = serde_json::from_slice(&line)?;
    let (answer, answered) = oneshot::channel();
    let outcome = async {
        match request.unit.clone() {
            None => drop(tokio::spawn(without_unit(machine.clone(), Errand { request, answer }))),
            Some(unit) => {
                let posted = machine.inboxes.post(&unit, Errand { request, answer });
                posted.with_context(|| format!("unit \"{unit}\" not found on this machine"))?;
            }
        }
        answered.await.unwrap_or_else(|_| Err(anyhow!("the unit cannot run commands now")))
    };
    let ran: Result<Ended> = tokio::select! {
        ran = outcome => ran,
        _ = reader.read_u8() => return Ok(()),
    };
    let reply: Result<Reply, String> = match ran {
        Ok(ended) => Ok(Reply { code: ended.code(), stdout: ended.stdout, stderr: ended.stderr }),
        Err(error) => Err(format!("{error:#}")),
    };
    writer.write_all(&serde_json::to_vec(&reply)?).await
}

async fn without_unit(machine: Arc<Machine>, Errand { request, mut answer }: Errand) {
    let _turn = super::turn(&machine, &Locks::default()).await;
    if !answer.is_closed() {
        let ran = process::on_machine(&machine, &request.command, answer.closed()).await;
        let _ = answer.send(ran);
    }
}
