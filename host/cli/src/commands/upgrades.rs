use std::{
    path::{self, Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use clap::Args;
use coven_api::calls::{self, Program, ShowProgram, UpgradeAgents};
use coven_model::{
    Arch, Digest, Refusal,
    upgrade::{Agents, Version, build},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    binaries,
    error::{Error, Result, cannot},
    session::{Controller, ControllerFlag, ModelFlag},
    ui::{self, Progress, count},
};

/// How long an agent has to say which it is.
const PATIENCE: Duration = Duration::from_secs(60);

/// Longer than a controller gives its new program to come up.
const RESTART: Duration = Duration::from_mins(7);

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Common {
    /// A new coven-agent, one for each architecture [default: those beside this coven]
    #[arg(long, value_name = "FILE")]
    agent: Vec<PathBuf>,
    /// Go on even if it is a downgrade
    #[arg(long)]
    force: bool,
    /// Upload and check the programs, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Common {
    /// Checks the agents, and uploads them. Their version is known if one of them runs here.
    async fn agents(
        &self,
        to: &Controller,
        progress: &mut Progress,
    ) -> Result<(Agents, Option<Version>)> {
        let mut files = self.agent.clone();
        if files.is_empty() {
            files.extend(binaries::agents()?.into_iter().map(|(_, path)| path));
        }
        let (mut agents, mut version) = (Agents::new(), None);
        for file in files {
            let arch = binaries::architecture(&file)?;
            if agents.contains_key(&arch) {
                return Err(Error::usage(format!("two agents are for {arch}"), "give only one"));
            }
            if arch == Arch::NATIVE {
                version = Some(agent_version(&file).await?);
            }
            agents.insert(arch, upload(to, &file, None, progress).await?);
        }
        Ok((agents, version))
    }
}

async fn agent_version(file: &Path) -> Result<Version, Refusal> {
    let unrunnable = cannot("run", file.display());
    let mut agent = tokio::process::Command::new(path::absolute(file).map_err(&unrunnable)?);
    agent.arg("--version").stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(PATIENCE, agent.output()).await.ok().transpose().map_err(&unrunnable)?;
    let said = output.and_then(|output| String::from_utf8(output.stdout).ok());
    let version = said.and_then(|said| said.trim().strip_prefix("coven-agent ")?.parse().ok());
    version.ok_or_else(|| {
        Refusal::invalid(format!("{} is not a coven-agent that runs", file.display()))
            .hint("give a coven-agent that `make build` made")
    })
}

/// Sends a file, unless it is the one that the controller is known to have.
async fn upload(
    controller: &Controller,
    file: &Path,
    had: Option<Digest>,
    progress: &mut Progress,
) -> Result<Digest> {
    let (digest, size) = binaries::measure(file).map_err(cannot("read", file.display()))?;
    if had != Some(digest) {
        let sent = progress.transfer(format!("Uploading {}", file.display()), size);
        controller.upload(&digest, file, sent).await?;
    }
    Ok(digest)
}

/// Replace a controller's program, its relays', and the agent that new models get
///
/// If the new program does not come up, the controller goes on with the old one.
#[derive(Args)]
#[command(after_help = "Examples:
  coven upgrade-controller
  coven upgrade-controller --binary ./coven --agent ./coven-agent --dry-run")]
pub struct UpgradeController {
    /// The new coven [default: this one]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    controller: ControllerFlag,
}

impl UpgradeController {
    pub async fn run(self) -> Result {
        let (controller, mut progress) = (self.controller.open()?, Progress::new());
        self.binary.iter().try_for_each(|binary| binaries::architecture(binary).map(drop))?;
        let (name, nodes) = (&controller.name, crate::cluster::each_node(&controller).await?);
        let (agents, version) = self.common.agents(&controller, &mut progress).await?;
        let mut new = String::new();
        for node in &nodes {
            new = self.replace(node, &agents, version.clone(), &mut progress).await?;
        }
        if self.common.dry_run {
            progress.note(format!("Controller \"{name}\" can be upgraded to {new}"));
            return Ok(());
        }
        let relays = controller.call(&UpgradeAgents { agents }).await?;
        drop(progress);
        ui::note(format!("Controller \"{name}\" runs {new}"));
        let mut failed = 0;
        for calls::RelayUpgrade { cloud, replaced, failure } in relays {
            if let Some(why) = failure {
                ui::warn(format!("cannot upgrade the relay of cloud \"{cloud}\": {why}"));
                failed += 1;
            } else if replaced {
                ui::note(format!("Upgraded the relay of cloud \"{cloud}\""));
            }
        }
        ui::note("Its models keep their agents until `coven upgrade-model`");
        match failed {
            0 => Ok(()),
            _ => Err(Refusal::unavailable(format!("{} not upgraded", count(failed, "relay")))
                .hint("mend that, and run this again")
                .into()),
        }
    }

    /// Replaces the program of one process, and says with which.
    async fn replace(
        &self,
        controller: &Controller,
        agents: &Agents,
        version: Option<Version>,
        progress: &mut Progress,
    ) -> Result<String> {
        let old = controller.call(&ShowProgram {}).await?;
        let binary = self.binary.clone().map_or_else(|| binaries::find("coven", old.arch), Ok)?;
        let program = upload(controller, &binary, Some(old.digest), progress).await?;
        if agents.values().any(|agent| *agent == program) {
            let message = format!("{} is a coven-agent", binary.display());
            return Err(Error::usage(message, "give it with --agent, and a coven with --binary"));
        }

        progress.step("Checking the new controller");
        let Common { force, dry_run, .. } = self.common;
        let call = calls::UpgradeController { program, version, force, dry_run };
        let new = format!("{} ({})", controller.call(&call).await?, build(program));
        if !dry_run && program != old.digest {
            progress.step("Restarting the controller");
            let running = await_restart(controller).await?;
            if running.digest != program {
                let why = running.failure.unwrap_or_else(|| "its log says why".into());
                return Err(Refusal::unavailable(format!(
                    "the new controller did not come up: {why}"
                ))
                .hint("the old one is running again, and nothing was changed")
                .into());
            }
        }
        Ok(new)
    }
}

async fn await_restart(controller: &Controller) -> Result<Program> {
    let deadline = Instant::now() + RESTART;
    loop {
        sleep(POLL).await;
        match controller.call(&ShowProgram {}).await {
            Ok(program) if !program.upgrading => return Ok(program),
            _ if Instant::now() < deadline => {}
            Ok(_) => return Err(Refusal::unavailable("the controller has not restarted").into()),
            Err(error) => return Err(error),
        }
    }
}

/// Have a model's agents replace themselves, between hooks. Workloads run on
#[derive(Args)]
#[command(after_help = "Examples:
  coven upgrade-model
  coven upgrade-model -m prod --agent ./coven-agent --agent ./coven-agent-arm64")]
pub struct UpgradeModel {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    model: ModelFlag,
}

impl UpgradeModel {
    pub async fn run(self) -> Result {
        let (model, mut progress) = (self.model.open().await?, Progress::new());
        let (agents, version) = self.common.agents(&model.controller, &mut progress).await?;
        drop(progress);
        // An agent that cannot be run here is taken to be of this release, and checks that itself.
        let version = version.map_or_else(coven_controller::own_version, Ok)?;
        let Common { force, dry_run, .. } = self.common;
        let call = calls::UpgradeModel { version: version.clone(), agents, force, dry_run };
        let (due, name) = (model.call(&call).await?.due, &model.summary.name);
        let agents = count(due, "agent");
        ui::note(match due {
            0 => format!("Model \"{name}\" has no agent to upgrade to {version}"),
            _ if dry_run => format!("{agents} of model \"{name}\" can be upgraded to {version}"),
            _ => format!(
                "Upgrading {agents} of model \"{name}\" to {version}; `coven wait` waits for that"
            ),
        });
        Ok(())
    }
}
