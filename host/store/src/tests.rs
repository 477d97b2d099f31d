mod blobs;
mod disk;
mod faults;
mod files;
mod shared;

use coven_model::{ModelUuid, records::Change};

use crate::Owner;

fn model(number: u8) -> Owner {
    let uuid: ModelUuid = format!("{number:032x}").parse().unwrap();
    Owner::Model(uuid)
}

fn set(key: &str, value: impl AsRef<[u8]>) -> Change {
    Change { key: key.into(), value: Some(value.as_ref().into()) }
}

fn delete(key: &str) -> Change {
    Change { key: key.into(), value: None }
}
