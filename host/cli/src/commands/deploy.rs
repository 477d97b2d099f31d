use std::path::Path;

use clap::Args;
use coven_api::calls;
use coven_model::{AppName, Base, Digest, Refusal, placement::Placement};
use tempfile::NamedTempFile;

use crate::{
    arguments,
    binaries::measure,
    error::{Result, cannot},
    session::{Controller, ModelFlag},
    ui::{self, Progress},
};

/// Charms smaller than this upload too quickly to be worth a word.
const LARGE: u64 = 8 << 20;

/// Deploy a charm as a new application
#[derive(Args)]
#[command(after_help = "Examples:
  coven deploy ./db.charm
  coven deploy ./web site -n 3 --config title=Hello --constraints mem=4G
  coven deploy ./web --to 0")]
pub struct Deploy {
    /// The path of a .charm file or of a charm's directory, starting with . or /, or the name of a
    /// charm that `airgap import` loaded
    charm: String,
    /// The application's name [default: the charm's]
    application: Option<AppName>,
    /// How many units to add
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    num_units: u32,
    /// Where to put each unit: a machine's number, zone=NAME, or a host that the cloud knows
    #[arg(long, value_name = "PLACE,...", value_delimiter = ',')]
    to: Vec<Placement>,
    /// The operating system, such as ubuntu@24.04
    #[arg(long)]
    base: Option<Base>,
    /// An option as KEY=VALUE or KEY=@FILE, or a YAML file of options. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    config: Vec<String>,
    /// What its machines must offer, such as "mem=4G cores=2"
    #[arg(long)]
    constraints: Vec<String>,
    /// Allow a base that the charm does not list
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl Deploy {
    pub async fn run(self) -> Result {
        let constraints = arguments::constraints(&self.constraints)?;
        if !constraints.is_empty() && self.to.iter().any(|to| matches!(to, Placement::Machine(_))) {
            ui::warn("--constraints applies to new machines, and not to those that --to names");
        }
        let source = local_charm(&self.charm)?;
        let model = self.model.open().await?;
        let settings = |name: &AppName| arguments::settings(&self.config, Some(name.as_str()));

        let (name, config, archive) = if let Some(source) = source {
            let packed;
            let file = if source.is_dir() {
                packed = NamedTempFile::new().map_err(cannot("make", "a temporary file"))?;
                coven_formats::charm::pack(source, packed.path())?;
                packed.path()
            } else {
                source
            };
            let charm = coven_formats::charm::read(file).map_err(|refusal| {
                let named = refusal.message.contains(&self.charm);
                if named { refusal } else { refusal.at(&self.charm) }
            })?;
            let name = self.application.unwrap_or(charm.name);
            let config = settings(&name)?;
            (name, config, upload(&model.controller, file, &self.charm).await?)
        } else {
            let (charm, archive) = imported_charm(&model.controller, &self.charm).await?;
            let name = self.application.unwrap_or(charm);
            let config = settings(&name)?;
            (name, config, archive)
        };

        let request = calls::Deploy {
            archive,
            application: Some(name),
            base: self.base,
            config,
            constraints,
            units: self.num_units,
            placement: self.to,
            force: self.force,
        };
        let calls::Deployed { application, charm, base, .. } = model.call(&request).await?;
        ui::note(format!(
            "Deployed \"{application}\" from local charm \"{}\", revision {} on {base}",
            charm.name, charm.revision
        ));
        Ok(())
    }
}

async fn upload(controller: &Controller, file: &Path, given: &str) -> Result<Digest> {
    let (archive, size) = measure(file).map_err(cannot("read", given))?;
    let mut progress = Progress::new();
    let meter = (size >= LARGE).then(|| progress.transfer(format!("Uploading {given}"), size));
    let report = move |sent| meter.iter().for_each(|meter| meter(sent));
    let uploaded = controller.client.upload(&archive, file, report).await;
    uploaded.map(|()| archive).map_err(|error| controller.explain(error))
}

async fn imported_charm(controller: &Controller, given: &str) -> Result<(AppName, Digest)> {
    let charms = controller.call(&calls::ListCharms {}).await?;
    if let Some((name, archive)) = charms.iter().find(|(name, _)| name.as_str() == given) {
        return Ok((name.clone(), *archive));
    }
    let refusal = match Path::new(given).exists() {
        true => Refusal::invalid(format!("{given:?} could be a path or a charm on Charmhub"))
            .hint(format!("to deploy the local one, write ./{given}")),
        false => Refusal::unsupported(format!(
            "cannot deploy {given:?}: coven does not fetch charms from Charmhub yet"
        ))
        .hint("download the charm, and give its path, starting with . or /")
        .suggest(given, charms.keys()),
    };
    Err(refusal.into())
}

/// None for a charm that is given by its name.
fn local_charm(given: &str) -> Result<Option<&Path>, Refusal> {
    if !given.starts_with(['.', '/']) {
        return Ok(None);
    }
    let path = Path::new(given);
    let found = path.metadata().map_err(cannot("read", given))?;
    let is_yaml = path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    if found.is_file() && is_yaml || path.join("bundle.yaml").exists() {
        let message = format!("cannot deploy {given:?}: coven does not deploy bundles yet");
        return Err(Refusal::unsupported(message).hint("deploy each charm, then integrate them"));
    }
    if !found.is_file() && !found.is_dir() {
        return Err(Refusal::invalid(format!("{given} is neither a file nor a directory")));
    }
    Ok(Some(path))
}
