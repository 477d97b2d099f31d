//! Calls about storage.

pub use coven_model::storage::{AddStorage, DetachStorage, RemoveStorage};
use coven_model::{UnitName, storage::StorageId};

super::calls! { ModelCall:
    "add-storage" AddStorage => (UnitName, Vec<StorageId>);
    "detach-storage" DetachStorage => ();
    "remove-storage" RemoveStorage => ();
}
