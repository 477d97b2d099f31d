//! Every call that a user can make.

mod backups;
mod bundles;
mod charmhub;
mod clouds;
mod cluster;
mod controller;
mod machines;
mod migration;
mod model;
mod offers;
mod plugins;
mod preflight;
mod reach;
mod refresh;
mod relays;
mod secrets;
mod status;
mod storage;
mod tasks;
mod upgrades;
mod users;

pub use backups::*;
pub use bundles::*;
pub use charmhub::*;
pub use clouds::*;
pub use cluster::*;
pub use controller::*;
pub use machines::*;
pub use migration::*;
pub use model::*;
pub use offers::*;
pub use plugins::*;
pub use preflight::*;
pub use reach::*;
pub use refresh::*;
pub use relays::*;
pub use secrets::*;
pub use status::*;
pub use storage::*;
pub use tasks::*;
pub use upgrades::*;
pub use users::*;

/// Gives each request its name in the path, and its reply.
macro_rules! calls {
    ($kind:ident: $($name:literal $request:ty => $reply:ty;)*) => {
        $(impl $crate::$kind for $request {
            const NAME: &'static str = $name;
            type Reply = $reply;
        })*
    };
}
use calls;
