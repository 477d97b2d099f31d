//! The agent as a whole: one task for each unit that the controller shows it.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use coven_model::{
    MachineId, UnitName,
    agent::Request,
    boot::{ENROLMENT_PATH, Enrolment},
    log::Level,
    proxy::Proxies,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Mutex, watch},
    task::JoinSet,
    time::timeout,
};

use crate::{
    VERSION, disk, layout::Layout, link::Link, logs::Logs, settings::Settings, task, uninstall,
    unit,
};

/// How long a hook may go on after the agent is asked to stop.
const GRACE: Duration = Duration::from_secs(30);

/// As a shell reports SIGTERM. Status 0 would mean that the machine was removed.
const TERMINATED: u8 = 143;

const BOOT_MARK: &str = "boot.json";

/// What the units of a machine share.
pub struct Machine {
    pub id: MachineId,
    pub layout: Layout,
    pub logs: Arc<Logs>,
    pub link: Arc<Link>,
    /// Differs after each reboot.
    pub boot: String,
    /// Held while a hook runs. Units get it in the order in which they asked.
    pub hook_lock: Mutex<()>,
    pub reboot: crate::reboot::Reboot,
    pub groups: task::Groups,
    pub inboxes: task::local::Inboxes,
    /// For each unit with a task, the number of the view for which it has nothing to do, or 0.
    pub rested: watch::Sender<BTreeMap<UnitName, u64>>,
}

fn enrolment(layout: &Layout) -> Result<Enrolment> {
    let path = layout.at(ENROLMENT_PATH);
    let enrolment = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
    enrolment().with_context(|| {
        format!("cannot read {}, which the first-boot script writes", path.display())
    })
}

/// Reads what [`run`] would, and changes nothing.
pub fn check() -> Result<()> {
    let layout = Layout::from_environment()?;
    enrolment(&layout)?;
    check_records(&layout)
}

/// An upgrade has no way back, so this must cover each record that the agent cannot do without.
fn check_records(layout: &Layout) -> Result<()> {
    disk::load::<u64>(&layout.runtime().join(BOOT_MARK))?;
    crate::link::check(layout)?;
    crate::inventory::units(layout)?.keys().try_for_each(|unit| crate::charm::check(layout, unit))
}

pub fn run() -> Result<ExitCode> {
    let layout = Layout::from_environment()?;
    let enrolment = enrolment(&layout)?;
    let _lock = lock(&layout)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(serve(layout, enrolment));
    runtime.shutdown_background();
    status
}

fn lock(layout: &Layout) -> Result<File> {
    let path = layout.own("agent.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!("another agent holds {}", path.display()),
        Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
    }
}

/// A container restarts under the same kernel, so the mark is a file that a reboot deletes.
async fn boot_mark(layout: &Layout) -> Result<String> {
    let directory = layout.runtime();
    fs::create_dir_all(layout.at("run"))
        .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&directory))
        .with_context(|| format!("cannot make {}", directory.display()))?;
    let path = directory.join(BOOT_MARK);
    let saved = disk::load(&path)?;
    let mark = saved.unwrap_or_else(|| fastrand::u64(..));
    if saved.is_none() {
        disk::save(&path, &mark).await?;
    }
    let kernel = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Ok(format!("{}/{mark:x}", kernel.trim()))
}

async fn serve(layout: Layout, enrolment: Enrolment) -> Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (id, logs) = (enrolment.machine, Arc::new(Logs::new(enrolment.machine)));
    logs.say(Level::Info, format!("coven-agent {VERSION} started on machine {id}"));
    disk::link_all(&layout.machine_tools(id), ["jujud"], &layout.binary)?;
    crate::guest::prepare(&layout, id)?;
    let machine = Arc::new(Machine {
        id,
        boot: boot_mark(&layout).await?,
        link: Link::start(layout.clone(), logs.clone(), enrolment).await?,
        layout,
        logs,
        hook_lock: Mutex::default(),
        reboot: Default::default(),
        groups: task::Groups::default(),
        inboxes: task::local::Inboxes::default(),
        rested: watch::Sender::default(),
    });
    tokio::spawn(task::tend(machine.clone()));
    tokio::spawn(task::local::serve(machine.clone()));
    tokio::spawn(crate::containers::run(machine.clone()));
    tokio::spawn(crate::inventory::tend(machine.clone()));
    tokio::spawn(crate::upgrade::tend(machine.clone()));
    let mut units = JoinSet::new();
    tokio::select! {
        retired = machine.until_retired(&mut units) => retired.map(|()| ExitCode::SUCCESS),
        never = crate::storage::tend(&machine) => match never {},
        _ = terminate.recv() => {
            // The lock is never given back, so that no other hook starts.
            if !machine.reboot.is_under_way() {
                std::mem::forget(timeout(GRACE, machine.hook_lock.lock()).await);
            }
            Ok(ExitCode::from(TERMINATED))
        }
    }
}

impl Machine {
    async fn until_retired(self: &Arc<Self>, units: &mut JoinSet<UnitName>) -> Result<()> {
        // The controller forgets a machine as it answers. Should the answer be lost, this mark
        // tells its refusals from those of a controller that is merely mistaken.
        let mark = self.layout.own("retiring.json");
        loop {
            if !mark.exists() {
                self.tend(units).await?;
                disk::save(&mark, &true).await?;
            }
            let refusal = tokio::select! {
                answer = self.link.request(Request::Retire) => answer.err(),
                () = self.link.disowned() => None,
            };
            let Some(refusal) = refusal else { break };
            self.logs.say(Level::Warning, format!("cannot leave the model: {refusal}"));
            disk::remove(&mark)?;
        }
        self.logs.say(Level::Info, "the machine has been removed, so the agent uninstalls itself");
        Settings::default().follow(self, &[], &Proxies::default()).await;
        let (layout, id) = (self.layout.clone(), self.id);
        disk::run(move || uninstall::run(&layout, id)).await
    }

    /// Returns when the machine is to retire, and has no unit left.
    async fn tend(self: &Arc<Self>, units: &mut JoinSet<UnitName>) -> Result<()> {
        let mut rested = self.rested.subscribe();
        let mut settings = Settings::default();
        loop {
            let shown = self.link.view(0).await;
            let view = &shown.view;
            settings.follow(self, &view.model.ssh_keys, &view.model.proxies).await;
            for name in view.units.keys().chain(&view.evicted) {
                if !self.rested.borrow().contains_key(name) {
                    self.note_rest(name, 0);
                    units.spawn(unit::run(self.clone(), name.clone()));
                }
            }
            if rested.borrow_and_update().values().all(|number| *number == shown.number) {
                if view.retire {
                    if view.host.is_some() {
                        crate::containers::leave(self, view.model.uuid).await;
                    }
                    return Ok(());
                }
                self.link.idle(&shown);
            }
            tokio::select! {
                _ = self.link.view(shown.number) => {}
                _ = rested.changed() => {}
                () = settings.retry(self) => {}
                Some(ended) = units.join_next() => {
                    let name = ended.context("a unit's task crashed")?;
                    self.rested.send_modify(|rested| {
                        rested.remove(&name);
                    });
                }
            }
        }
    }

    pub fn note_rest(&self, unit: &UnitName, view: u64) {
        self.rested.send_if_modified(|rested| rested.insert(unit.clone(), view) != Some(view));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_check_fails_on_any_record_that_cannot_be_read() {
        let root = tempfile::tempdir().unwrap();
        let (layout, unit) = (Layout::under(root.path()), "db/0".parse::<UnitName>().unwrap());
        for directory in [layout.own(""), layout.runtime(), layout.home(&unit)] {
            fs::create_dir_all(directory).unwrap();
        }
        fs::write(layout.record(&unit), r#"{"format":1,"data":{"seen":{},"boot":""}}"#).unwrap();
        for path in [
            layout.own("controller.json"),
            layout.own("identity.json"),
            layout.own("learnt.json"),
            layout.runtime().join("boot.json"),
            layout.home(&unit).join("charm-files.json"),
            layout.record(&unit),
        ] {
            check_records(&layout).unwrap();
            fs::write(&path, r#"{"format":999,"data":null}"#).unwrap();
            let why = check_records(&layout).unwrap_err().to_string();
            assert_eq!(why, format!("cannot read {}", path.display()));
            fs::remove_file(path).unwrap();
        }
    }
}
