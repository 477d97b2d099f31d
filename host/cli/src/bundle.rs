//! Reads a bundle with the files that it names, and deploys it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use clap::Args;
use coven_api::calls::{DeployBundle, PlanBundle};
use coven_formats::bundle::{FILE_NAME, Reading, Source};
use coven_model::{
    AppName, Digest, Refusal,
    bundle::{Bundle, Change, CharmRef, Faults, MachineMap, Outcome, Place, Supply},
    charmhub::{StoreBundle, StoreQuery},
    offers::Ticket,
    resource::Wanted,
};
use tempfile::{NamedTempFile, TempDir};

use crate::{
    binaries::measure,
    charms,
    error::{self, Error, Result, cannot},
    resources::upload_file,
    session::{Controller, Model},
    ui,
};

/// The most faults that are printed.
const SHOWN: usize = 200;

/// The flags of `deploy` that are for a bundle.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// A file to merge over a bundle. May be repeated
    #[arg(long, value_name = "FILE")]
    overlay: Vec<PathBuf>,
    /// Use the model's machines for a bundle's: each of the same number, or those paired
    #[arg(long, value_name = "existing|BUNDLE=MODEL,...")]
    map_machines: Option<MachineMap>,
    /// Check a bundle, and print what deploying it would do
    #[arg(long)]
    dry_run: bool,
}

pub enum Given<'a> {
    Path(&'a Path),
    Store(StoreBundle),
}

/// What the operator allows a bundle.
pub struct Consent {
    pub trust: bool,
    pub force: bool,
}

/// Whether a path is a bundle's, as against a charm's, which is never a file of text.
pub fn is_at(path: &Path) -> bool {
    match path.is_dir() {
        true => path.join(FILE_NAME).exists() && !path.join("metadata.yaml").exists(),
        false => coven_formats::bundle::is_archive(path) || !is_packed(path),
    }
}

/// A name such as `bundle.yaml` cannot be one on Charmhub, so it needs no `./` before it.
pub fn bare_path(given: &str) -> Option<&Path> {
    let is_path = |path: &&Path| path.exists() && given.parse::<StoreQuery>().is_err();
    Some(Path::new(given)).filter(is_path).filter(|path| is_at(path))
}

fn is_packed(path: &Path) -> bool {
    let endings = ["bundle", "charm", "zip"];
    let mut start = [0; 2];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == *b"PK"
        || path.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

impl Flags {
    pub fn refuse_for_a_charm(&self) -> Result {
        let given = [
            ("--overlay", !self.overlay.is_empty()),
            ("--map-machines", self.map_machines.is_some()),
            ("--dry-run", self.dry_run),
        ];
        match given.into_iter().find(|(_, given)| *given) {
            Some((flag, _)) => Err(Error::usage(
                format!("{flag} is for a bundle, and this is a charm"),
                "nothing was deployed; without it, the command deploys the charm",
            )),
            None => Ok(()),
        }
    }

    pub async fn deploy(&self, given: Given<'_>, model: &Model, consent: Consent) -> Result {
        let controller = &model.controller;
        let mut loaded = Loaded::read(given, &self.overlay)?;
        loaded
            .supply_charms(async |path| Ok(charms::upload_local(controller, path).await?.1))
            .await;
        let (Consent { trust, force }, machines) =
            (consent, self.map_machines.clone().unwrap_or_default());
        let tickets = loaded.tickets(controller, self.dry_run).await;
        let request = |bundle: &Bundle| DeployBundle {
            bundle: bundle.clone(),
            machines: machines.clone(),
            tickets: tickets.clone(),
            trust,
            force,
        };
        if self.dry_run {
            loaded.supply_resources(async |path| Ok(digest_of(path)?)).await;
        }
        // Files may be large, so they are sent only for a bundle that has passed its checks.
        if self.dry_run || !loaded.faults.is_empty() || loaded.has_files() {
            let planned = charms::fetching(model, &PlanBundle(request(&loaded.bundle))).await?;
            let changes = loaded.changes(planned)?;
            if self.dry_run {
                return show("Changes to deploy bundle:", &changes, ui::print);
            }
            let upload =
                async |path: &Path| upload_file(controller, path, &path.to_string_lossy()).await;
            loaded.supply_resources(upload).await;
            loaded.changes(Outcome::Changes(Vec::new()))?;
        }
        let outcome = charms::fetching(model, &request(&loaded.bundle)).await?;
        let changes = loaded.changes(outcome)?;
        show("Executing changes:", &changes, |line| {
            ui::note(line);
            Ok(())
        })?;
        for (name, app) in &loaded.bundle.applications {
            if force && !trust && app.trust.is_some() {
                ui::warn(format!("\"{name}\" asks for trust, which `coven trust {name}` gives"));
            }
        }
        ui::note("Deploy of bundle completed.");
        Ok(())
    }
}

fn show(heading: &str, changes: &[Change], print: impl Fn(String) -> Result) -> Result {
    print(if changes.is_empty() { "No changes to apply." } else { heading }.into())?;
    changes.iter().try_for_each(|change| print(format!("- {change}")))
}

pub struct Loaded {
    pub bundle: Bundle,
    pub faults: Faults,
    /// Holds the files of an archive.
    _scratch: TempDir,
}

impl Loaded {
    pub fn read(given: Given, overlays: &[PathBuf]) -> Result<Self> {
        let scratch = TempDir::new().map_err(cannot("make", "a temporary directory"))?;
        let source = match given {
            Given::Path(path) if path.is_file() && is_packed(path) => {
                Source::archive(path, scratch.path())?
            }
            Given::Path(path) => Source::local(path)?,
            Given::Store(StoreBundle { name, revision, yaml, packed, .. }) => {
                ui::note(format!("Located bundle \"{name}\" in charm-hub, revision {revision}"));
                let name = format!("ch:{name}/{FILE_NAME}");
                match packed {
                    Some(packed) => Source::encoded(name, &packed, scratch.path())?,
                    None => Source::published(name, yaml),
                }
            }
        };
        let overlays = overlays.iter().map(|path| Source::local(path));
        let overlays = overlays.collect::<Result<Vec<_>, _>>()?;
        let Reading { bundle, faults, warnings } = coven_formats::bundle::read(&source, &overlays)?;
        warnings.iter().for_each(ui::warn);
        Ok(Self { bundle, faults, _scratch: scratch })
    }

    /// Puts a digest in the place of each charm's path.
    pub async fn supply_charms(&mut self, digest: impl AsyncFn(&Path) -> Result<Digest>) {
        let mut seen = Seen::default();
        for app in self.bundle.applications.values_mut() {
            let Some(charm) = &mut app.charm else { continue };
            let CharmRef::Path(path) = &charm.value else { continue };
            match seen.digest(path, &charm.place, &digest, &mut self.faults).await {
                Some(archive) => charm.value = CharmRef::Archive(archive),
                None => app.charm = None,
            }
        }
    }

    /// Puts a digest in the place of each resource's path.
    pub async fn supply_resources(&mut self, digest: impl AsyncFn(&Path) -> Result<Digest>) {
        let mut seen = Seen::default();
        for supply in
            self.bundle.applications.values_mut().flat_map(|app| app.resources.values_mut())
        {
            if let Supply::File(path) = &supply.value
                && let Some(blob) =
                    seen.digest(path, &supply.place, &digest, &mut self.faults).await
            {
                supply.value = Supply::Ready(Wanted::Upload(blob));
            }
        }
    }

    /// For the offers that it consumes. Those of a dry run open nothing.
    async fn tickets(&mut self, near: &Controller, preview: bool) -> BTreeMap<AppName, Ticket> {
        let mut tickets = BTreeMap::new();
        for (name, url) in &self.bundle.saas {
            let ticket = crate::offers::ticket(near, &url.value, preview).await;
            let ticket = self.faults.check(&url.place, ticket.map_err(as_fault));
            tickets.extend(ticket.map(|ticket| (name.clone(), ticket)));
        }
        tickets
    }

    fn has_files(&self) -> bool {
        let mut supplies = self.bundle.applications.values().flat_map(|app| app.resources.values());
        supplies.any(|supply| matches!(supply.value, Supply::File(_)))
    }

    /// Refuses if either side has found a fault.
    fn changes(&mut self, outcome: Outcome) -> Result<Vec<Change>> {
        match outcome {
            Outcome::Changes(changes) if self.faults.is_empty() => return Ok(changes),
            Outcome::Changes(_) => {}
            Outcome::Faults(faults) => self.faults.extend(faults),
        }
        Err(refuse(std::mem::take(&mut self.faults)))
    }
}

fn as_fault(error: Error) -> Refusal {
    match error {
        Error::Refused(refusal) | Error::Usage(refusal) => refusal,
        Error::Exit(_) => Refusal::unavailable("it was interrupted"),
    }
}

/// A file that is named twice is read once.
#[derive(Default)]
struct Seen(BTreeMap<PathBuf, Result<Digest, Refusal>>);

impl Seen {
    async fn digest(
        &mut self,
        path: &Path,
        place: &Place,
        digest: &impl AsyncFn(&Path) -> Result<Digest>,
        faults: &mut Faults,
    ) -> Option<Digest> {
        if !self.0.contains_key(path) {
            let found = digest(path).await.map_err(as_fault);
            self.0.insert(path.to_owned(), found);
        }
        faults.check(place, self.0.get(path)?.clone())
    }
}

pub fn digest_of(file: &Path) -> Result<Digest, Refusal> {
    Ok(measure(file).map_err(cannot("read", file.display()))?.0)
}

pub fn digest_of_charm(path: &Path) -> Result<Digest, Refusal> {
    if !path.is_dir() {
        return digest_of(path);
    }
    let packed = NamedTempFile::new().map_err(cannot("make", "a temporary file"))?;
    coven_formats::charm::pack(path, packed.path())?;
    digest_of(packed.path())
}

/// Prints each fault, and gives the error that sums them up.
pub fn refuse(faults: Faults) -> Error {
    let refusals = faults.into_refusals();
    let summary = match refusals.len() {
        0 => return Refusal::conflict("the model changed meanwhile").hint("run this again").into(),
        count if count > SHOWN => format!("{count} errors, of which those are the first {SHOWN}"),
        count => ui::count(count, "error"),
    };
    refusals.into_iter().take(SHOWN).for_each(|refusal| _ = error::report(refusal.into()));
    Refusal::invalid(format!("the bundle has {summary}; nothing was changed")).into()
}
