use std::collections::BTreeMap;

use clap::Args;
use coven_api::calls::{self, ShowStatus, UnitRef};
use coven_model::{
    Refusal, StorageName,
    storage::{Directive, Directives, Pool, StorageId},
};

use crate::{
    error::Result,
    session::ModelFlag,
    status::{Clock, storage},
    ui::{self, Document, Format, Listing, Table},
};

/// Reads `NAME[=POOL,COUNT,SIZE]` from each argument.
pub fn directives(given: &[String]) -> Result<Directives, Refusal> {
    let mut all = Directives::new();
    for item in given {
        let (name, directive) = item.split_once('=').unwrap_or((item, ""));
        let name: StorageName = name.trim().parse().map_err(|refusal: Refusal| {
            refusal.hint("write NAME=POOL,COUNT,SIZE, such as data=2,10G, with the charm's NAME")
        })?;
        if all.insert(name.clone(), directive.parse::<Directive>()?).is_some() {
            return Err(Refusal::invalid(format!("storage \"{name}\" is given twice")));
        }
    }
    Ok(all)
}

async fn all_storage(model: ModelFlag) -> Result<storage::All> {
    Ok(model.open().await?.call(&ShowStatus::default()).await?.storage)
}

/// List the storage of a model's units
#[derive(Args)]
#[command(
    alias = "list-storage",
    after_help = "Examples:\n  coven storage\n  coven storage --format json"
)]
pub struct Storage {
    /// List only filesystems, which all storage is
    #[arg(long)]
    filesystem: bool,
    /// List only volumes, of which there are none
    #[arg(long, conflicts_with = "filesystem")]
    volume: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    model: ModelFlag,
}

impl Storage {
    pub async fn run(self) -> Result {
        let mut all = all_storage(self.model).await?;
        all.retain(|_, _| !self.volume);
        let mut document = storage::document(&all, self.clock);
        document.storage.retain(|_, _| !self.filesystem);
        if all.is_empty() && self.listing.format == Format::Tabular {
            ui::note("No storage to display.");
        }
        self.listing.show(&document, || storage::section(&all).unwrap_or_default())
    }
}

/// Show instances of storage
#[derive(Args)]
#[command(after_help = "Example:\n  coven show-storage data/0")]
pub struct ShowStorage {
    /// The storage, such as data/0
    #[arg(required = true)]
    ids: Vec<StorageId>,
    #[command(flatten)]
    output: Document,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    model: ModelFlag,
}

impl ShowStorage {
    pub async fn run(self) -> Result {
        let mut all = all_storage(self.model).await?;
        if let Some(id) = self.ids.iter().find(|id| !all.contains_key(id)) {
            return Err(id.not_found().into());
        }
        all.retain(|id, _| self.ids.contains(id));
        self.output.show(&storage::document(&all, self.clock).storage)
    }
}

/// Give a unit more storage
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven add-storage db/0 logs\n  coven add-storage db/0 logs=2,10G"
)]
pub struct AddStorage {
    /// The unit, such as db/0 or db/leader
    unit: UnitRef,
    /// The charm's name for the storage, with how many more to add [default: 1] and their size
    #[arg(required = true, value_name = "NAME[=POOL,COUNT,SIZE]")]
    storage: Vec<String>,
    #[command(flatten)]
    model: ModelFlag,
}

impl AddStorage {
    pub async fn run(self) -> Result {
        let request = calls::AddStorage { unit: self.unit, storage: directives(&self.storage)? };
        let calls::AddedStorage { unit, added } = self.model.open().await?.call(&request).await?;
        added.iter().for_each(|id| ui::note(format!("added storage {id} to {unit}")));
        Ok(())
    }
}

/// Have units let go of storage, which stays on their machines
#[derive(Args)]
#[command(after_help = "Example:\n  coven detach-storage logs/1")]
pub struct DetachStorage {
    /// The storage, such as logs/1
    #[arg(required = true)]
    ids: Vec<StorageId>,
    #[command(flatten)]
    model: ModelFlag,
}

impl DetachStorage {
    pub async fn run(self) -> Result {
        let request = calls::DetachStorage { ids: self.ids.into_iter().collect() };
        self.model.open().await?.call(&request).await?;
        request.ids.iter().for_each(|id| ui::note(format!("detaching {id}")));
        Ok(())
    }
}

/// Remove storage from the model, and delete its files
#[derive(Args)]
#[command(
    after_help = "Examples:\n  coven remove-storage logs/1\n  coven remove-storage logs/2 --force --no-destroy"
)]
pub struct RemoveStorage {
    /// The storage, such as logs/1
    #[arg(required = true)]
    ids: Vec<StorageId>,
    /// Detach it first, if it is still attached
    #[arg(long)]
    force: bool,
    /// Leave its files on the machine
    #[arg(long)]
    no_destroy: bool,
    #[command(flatten)]
    model: ModelFlag,
}

impl RemoveStorage {
    pub async fn run(self) -> Result {
        let Self { ids, force, no_destroy: release, model } = self;
        let request = calls::RemoveStorage { ids: ids.into_iter().collect(), force, release };
        model.open().await?.call(&request).await?;
        request.ids.iter().for_each(|id| ui::note(format!("removing {id}")));
        Ok(())
    }
}

/// List the pools that storage can come from
#[derive(Args)]
#[command(alias = "list-storage-pools", after_help = "Example:\n  coven storage-pools")]
pub struct StoragePools {
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    model: ModelFlag,
}

impl StoragePools {
    pub async fn run(self) -> Result {
        self.model.open().await?;
        let describe = |pool: &Pool| (pool.as_str(), BTreeMap::from([("provider", *pool)]));
        let pools: BTreeMap<_, _> = Pool::ALL.iter().map(describe).collect();
        self.listing.show(&pools, || {
            let mut table = Table::new(&["Name", "Provider", "Attributes"]);
            Pool::ALL.iter().for_each(|pool| table.row([pool.into(), pool.into()]));
            table.to_string()
        })
    }
}
