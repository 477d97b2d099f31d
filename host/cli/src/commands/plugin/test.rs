use std::{
    io::Write,
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use clap::Args;
use coven_conformance::{Cast, Kit, Recording, Rule, Setup, Verdict};
use coven_model::{
    Base, CredentialName, Refusal,
    cloud::{Cloud, Credential},
    manifest::Manifest,
    model_config, text,
};
use coven_sandbox::{Grants, Sandbox};
use tempfile::NamedTempFile;

use crate::{
    arguments::{self, CloudRegion},
    clouds::{self, local},
    error::{Result, cannot},
    files,
    interrupt::interruption,
    plugin_file::{PluginFile, read_over},
    ui,
};

/// Check that a plugin keeps the provider contract
///
/// It needs no controller. It starts three real instances, one at a time, and removes them.
#[derive(Args)]
#[command(after_help = "Examples:
  coven plugin test acme.wasm --cloud lab -f clouds.yaml
  coven plugin test acme.wasm --cloud lab/north --credential ci --record lab.json
  coven plugin test acme.wasm --replay lab.json")]
pub struct Test {
    /// The plugin
    #[arg(value_name = "FILE")]
    plugin: PathBuf,
    /// The cloud to test it on
    #[arg(long, value_name = "CLOUD[/REGION]", required_unless_present = "replay")]
    cloud: Option<CloudRegion>,
    /// Read the cloud from this file, and not from this client's clouds
    #[arg(short, long, value_name = "FILE", requires = "cloud")]
    file: Option<String>,
    /// Which of this client's credentials to use
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// A model option, as KEY=VALUE or a YAML file. May be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE", conflicts_with = "replay")]
    config: Vec<String>,
    /// What the instances must offer, such as "mem=2G"
    #[arg(long, conflicts_with = "replay")]
    constraints: Vec<String>,
    /// Their operating system [default: ubuntu@24.04]
    #[arg(long, conflicts_with = "replay")]
    base: Option<Base>,
    /// How long to wait for any one thing [default: 20m]
    #[arg(long, value_parser = arguments::duration, conflicts_with = "replay")]
    timeout: Option<Duration>,
    /// Save the exchanges with the cloud, less the credential's secrets
    #[arg(long, value_name = "FILE", conflicts_with = "replay")]
    record: Option<PathBuf>,
    /// Answer from a recording, and call no cloud
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
}

impl Test {
    pub async fn run(self) -> Result {
        let PluginFile { component, inspection, .. } =
            PluginFile::without_signatures(&self.plugin)?;
        let manifest = inspection.manifest;
        let cache = coven_controller::compile_cache(&files::data_dir()?);
        let plugin = Sandbox::new(cache, Vec::new())?.load(component, Grants::all(&manifest))?;
        let kit = match (&self.replay, &self.cloud) {
            (Some(path), _) => Kit::replaying(&plugin, self.recording(path, &manifest)?)?,
            (None, Some(place)) => {
                Kit::live(&plugin, self.setup(place, &manifest)?, self.record.is_some())?
            }
            (None, None) => return Err(Refusal::invalid("give --cloud or --replay").into()),
        };
        // Made now, so that a bad path costs no run.
        let draft = self.record.as_deref().map(draft_of).transpose()?;
        plugin.compile().await?;

        let mut broken = Vec::new();
        let trial = async {
            let finished = kit.run(|rule, verdict| show(rule, verdict, &mut broken)).await;
            let recording = kit.recording().filter(|_| finished);
            (finished, recording, kit.tidy().await)
        };
        let (finished, recording, tidied) = to_the_end(&kit, trial).await?;
        if let Err(refusal) = &tidied {
            ui::warn(refusal);
        }
        if let (Some(recording), Some(mut draft), Some(path)) = (recording, draft, &self.record) {
            draft.write_all(&recording.to_json()?).map_err(cannot("write", path.display()))?;
            draft.persist(path).map_err(|it| it.error).map_err(cannot("write", path.display()))?;
        }
        if !finished {
            return Err(Refusal::unavailable("the test was interrupted").into());
        }
        if !broken.is_empty() {
            let (count, names) = (ui::count(broken.len(), "rule"), broken.join(", "));
            return Err(Refusal::invalid(format!("{plugin} broke {count}: {names}")).into());
        }
        tidied.map_err(|why| Refusal { message: format!("{plugin} did not clean up"), ..why })?;
        ui::print(format_args!("{plugin} broke no rule"))
    }

    fn cloud(&self, place: &CloudRegion, manifest: &Manifest) -> Result<Cloud, Refusal> {
        let name = &place.cloud;
        let (mut all, source) = match &self.file {
            Some(path) => {
                let (file, bytes) = arguments::file_or_stdin(path)?;
                (coven_formats::clouds::read(file, &bytes)?, file)
            }
            None => {
                let mut all = manifest.clouds();
                for it in local::clouds()? {
                    if !it.built_in || !all.contains_key(&it.name) {
                        all.insert(it.name, it.cloud);
                    }
                }
                (all, "this client")
            }
        };
        let Some(cloud) = all.remove(name) else {
            return Err(Refusal::not_found(format!("cloud \"{name}\""))
                .hint(format!("{source} has {}; -f names a file of clouds", text::list(all.keys())))
                .suggest(name.as_str(), all.keys()));
        };
        let at = format!("cloud \"{name}\"");
        let (cloud, warnings) = manifest.admit_cloud(cloud).map_err(|why| why.at(&at))?;
        warnings.iter().for_each(ui::warn);
        let has_sockets = manifest.known_cloud_at(None).is_some_and(|it| !it.sockets.is_empty());
        if cloud.endpoints_in(cloud.region(place.region.as_deref())?).api.is_none() && !has_sockets
        {
            return Err(Refusal::invalid(format!("{at} has no endpoint"))
                .hint("describe it in a file, and name that with -f"));
        }
        Ok(cloud)
    }

    fn setup(&self, place: &CloudRegion, manifest: &Manifest) -> Result<Setup> {
        let cloud = self.cloud(place, manifest)?;
        let preferred = local::stored_credentials()?.remove(&place.cloud).unwrap_or_default();
        let region = place.region.clone().or(preferred.default_region);
        let chosen = local::choose_credential(&place.cloud, self.credential.as_ref())?;
        let (credential_name, credential) = match chosen {
            Some((name, credential)) => {
                let admitted = clouds::admit(manifest, &cloud, &name, credential)?;
                (Some(name), admitted)
            }
            None if cloud.auth_types.contains(&Credential::empty().auth_type) => {
                (None, Credential::empty())
            }
            None => {
                let message =
                    format!("this client has no credential for cloud \"{}\"", place.cloud);
                let hint = "add the cloud and then one with `coven add-cloud` and `coven add-credential`, \
                            each with --local --plugin FILE";
                return Err(Refusal::conflict(message).hint(hint).into());
            }
        };
        for name in manifest.reveal.iter().filter(|it| credential.attributes.contains_key(*it)) {
            ui::warn(format!("the plugin may read the secret {name:?}, as its manifest asks"));
        }

        let given = arguments::settings(&self.config, None)?;
        for (key, value) in &given {
            model_config::parse(key, value, &manifest.config)?;
        }
        let mut config = cloud.config.clone();
        config
            .extend(cloud.region(region.as_deref())?.into_iter().flat_map(|it| it.config.clone()));
        config.extend(given);
        let constraints = arguments::constraints(&self.constraints)?;
        manifest.check_constraints(&constraints)?;
        Ok(Setup {
            cloud_name: place.cloud.clone(),
            cloud,
            region,
            credential_name,
            credential,
            config,
            base: self.base.clone().unwrap_or_default(),
            at_least: constraints.hardware(),
            constraints: constraints.others(),
            zones: constraints.zones().to_vec(),
            timeout: self.timeout.unwrap_or(Duration::from_secs(20 * 60)),
            cast: Cast::random(),
        })
    }

    /// A cloud or credential that is named as well must be the one that was recorded.
    fn recording(&self, path: &Path, manifest: &Manifest) -> Result<Recording, Refusal> {
        let bytes = read(path, Recording::MAX_SIZE)?;
        let recording = Recording::from_json(&bytes).map_err(|why| why.at(path.display()))?;
        let setup = &recording.setup;
        let mut differs = self.credential.is_some() && self.credential != setup.credential_name;
        if let Some(place) = &self.cloud {
            let region = setup.cloud.region(setup.region.as_deref())?.map(|it| &it.name);
            differs |= place.cloud != setup.cloud_name
                || (place.region.is_some() && place.region.as_ref() != region)
                || (self.file.is_some() && self.cloud(place, manifest)? != setup.cloud);
        }
        if differs {
            let message = format!("{} is of another cloud or credential", path.display());
            return Err(Refusal::invalid(message).hint("leave out --cloud, -f and --credential"));
        }
        Ok(recording)
    }
}

/// The first interruption ends the rules, and the second the clearing up.
async fn to_the_end<T>(kit: &Kit, trial: impl Future<Output = T>) -> Result<T, Refusal> {
    let (first, mut trial) = (interruption("the test")?, pin!(trial));
    tokio::select! {
        outcome = &mut trial => return Ok(outcome),
        _ = first => kit.interrupter().interrupt(),
    }
    let second = interruption("the test")?;
    ui::note("Cleaning up. Interrupt again to leave at once");
    tokio::select! {
        outcome = trial => Ok(outcome),
        _ = second => {
            let [own, stranger] = kit.setup().cast.models();
            let message = format!("the cloud may still hold parts of models {own} and {stranger}");
            Err(Refusal::unavailable(message).hint("remove what bears those marks, by hand"))
        }
    }
}

fn show(rule: Rule, verdict: Verdict, broken: &mut Vec<&'static str>) {
    let (word, words) = match &verdict {
        Verdict::Holds => (console::style("ok").green(), rule.demand().to_owned()),
        Verdict::Skipped(why) => (console::style("skipped").yellow(), why.clone()),
        Verdict::Broken(why) => {
            broken.push(rule.name());
            (console::style("BROKEN").red(), format!("{}\n{:21}but {why}", rule.demand(), ""))
        }
    };
    // A closed pipe must not keep the run from clearing up.
    _ = ui::print_raw(&format!("{word:7} {:12} {}\n", rule.name(), text::printable(&words)));
}

fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Refusal> {
    let bytes = read_over(path, limit)?;
    if bytes.len() > limit {
        return Err(Refusal::invalid(format!("{} is over {} MiB", path.display(), limit >> 20)));
    }
    Ok(bytes)
}

fn draft_of(path: &Path) -> Result<NamedTempFile, Refusal> {
    if path.is_dir() {
        return Err(Refusal::invalid(format!("{} is a directory", path.display())));
    }
    let directory = path.parent().filter(|it| !it.as_os_str().is_empty());
    NamedTempFile::new_in(directory.unwrap_or(Path::new(".")))
        .map_err(|error| cannot("write", path.display())(error.kind().into()))
}
