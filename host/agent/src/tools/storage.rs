//! `storage-list`, `storage-get` and `storage-add`.

use std::collections::BTreeMap;

use coven_model::{StorageName, storage::StorageId, uniter::Hook};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Context,
    args::Args,
    call::{Call, Error, Reply},
    table::{FORMAT, OUTPUT, Tool, valued},
};

const KIND: &str = "filesystem";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum StorageCall {
    List { name: Option<String> },
    Get { id: Option<StorageId>, key: Option<String> },
    Add(Vec<(StorageName, u32)>),
}

pub const TOOLS: &[Tool] = &[
    Tool {
        name: "storage-add",
        operands: "NAME[=COUNT]...",
        purpose: "Asks for more storage for this unit, if the hook succeeds.",
        flags: &[],
        call: |args| Ok(Call::Storage(StorageCall::Add(requests(args)?))),
    },
    Tool {
        name: "storage-get",
        operands: "[kind|location]",
        purpose: "Prints where an instance of storage is.",
        flags: &[FORMAT, OUTPUT, valued(&["s"], "ID")],
        call: |args| {
            let id = args.value("s").map(|id| id.parse::<StorageId>()).transpose();
            let id = id.map_err(Error::usage)?;
            Ok(Call::Storage(StorageCall::Get { id, key: args.optional() }))
        },
    },
    Tool {
        name: "storage-list",
        operands: "[NAME]",
        purpose: "Lists the storage that is attached to this unit.",
        flags: &[FORMAT, OUTPUT],
        call: |args| Ok(Call::Storage(StorageCall::List { name: args.optional() })),
    },
];

fn requests(args: &mut Args) -> Result<Vec<(StorageName, u32)>, Error> {
    let request = |word: &String| {
        let (name, count) = word.split_once('=').unwrap_or((word, "1"));
        let count = count.parse().ok().filter(|count: &u32| *count > 0).ok_or_else(|| {
            Error::Usage(format!("only a count above 0 can be given for {name:?}, not {count:?}"))
        })?;
        Ok((name.parse::<StorageName>().map_err(Error::usage)?, count))
    };
    [vec![args.required("storage directive")?], args.rest()].concat().iter().map(request).collect()
}

impl Context<'_> {
    pub(super) fn storage(&mut self, call: StorageCall) -> Reply {
        match call {
            StorageCall::List { name } => {
                let wanted =
                    |id: &&StorageId| name.as_ref().is_none_or(|it| it == id.name.as_str());
                let mut ids: Vec<_> = self.held_storage.iter().filter(wanted).collect();
                ids.sort_by_key(|id| id.number);
                Ok(json!(ids))
            }
            StorageCall::Get { id, key } => self.storage_get(id.as_ref(), key),
            StorageCall::Add(requests) => self.storage_add(requests),
        }
    }

    fn storage_of_hook(&self) -> Option<&StorageId> {
        match self.hook? {
            Hook::Storage { id, .. } => Some(id),
            _ => None,
        }
    }

    fn storage_path(&self, id: &StorageId) -> Option<&String> {
        self.view.storage.attachments.get(id)?.path.as_ref()
    }

    /// What a storage hook finds in its environment.
    pub fn storage_variables(&self) -> Vec<(&'static str, String)> {
        let Some(id) = self.storage_of_hook() else { return Vec::new() };
        vec![
            ("JUJU_STORAGE_ID", id.to_string()),
            ("JUJU_STORAGE_KIND", KIND.into()),
            ("JUJU_STORAGE_LOCATION", self.storage_path(id).cloned().unwrap_or_default()),
        ]
    }

    fn storage_get(&self, id: Option<&StorageId>, key: Option<String>) -> Reply {
        let id = id.or(self.storage_of_hook());
        let id = id.ok_or_else(|| Error::usage("no storage instance specified"))?;
        let location = self.storage_path(id).ok_or_else(|| {
            Error::Usage(format!("invalid value \"{id}\" for option -s: storage not found"))
        })?;
        let all = json!({"kind": KIND, "location": location});
        let Some(key) = key else { return Ok(all) };
        let unknown = || Error::Failed(format!("invalid storage attribute {key:?}"));
        all.get(&key).cloned().ok_or_else(unknown)
    }

    /// Refuses in the tool what the controller would refuse only once the hook is over.
    fn storage_add(&mut self, requests: Vec<(StorageName, u32)>) -> Reply {
        let storage = &self.view.storage;
        let mut more: BTreeMap<_, _> = self.more_storage.clone();
        for (name, count) in requests {
            let unknown = || Error::Failed(format!("charm storage \"{name}\" not found"));
            let spec = storage.specs.get(&name).ok_or_else(unknown)?;
            let staying =
                storage.attachments.iter().filter(|(id, it)| id.name == name && !it.detaching);
            let present: u32 = staying.map(|_| 1).sum();
            let asked = more.entry(name.clone()).or_default();
            *asked = asked.saturating_add(count);
            spec.allows(&name, present.saturating_add(*asked), None)?;
        }
        self.more_storage = more;
        Ok(Value::Null)
    }
}
