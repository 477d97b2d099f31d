//! Calls about storage.

pub use coven_model::storage::{AddStorage, AddedStorage, DetachStorage, RemoveStorage};

super::calls! { ModelCall:
    "add-storage" AddStorage => AddedStorage;
    "detach-storage" DetachStorage => ();
    "remove-storage" RemoveStorage => ();
}
