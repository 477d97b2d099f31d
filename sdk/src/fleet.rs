use crate::{Attributes, Instance, Target};

/// The names of the tags, labels or metadata keys that mark a cloud's resource as ours.
pub mod mark {
    /// Holds the controller's UUID.
    pub const CONTROLLER: &str = "coven-controller";
    /// Holds the model's UUID.
    pub const MODEL: &str = "coven-model";
    /// Holds [`Spec::key`](crate::Spec::key).
    pub const KEY: &str = "coven-key";
}

/// Whose instances to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::exhaustive_enums, reason = "a plugin could not list for an owner it does not know")]
pub enum Owner {
    /// Those with the target model's mark, whichever controller made them.
    Model,
    /// Those with the target controller's mark, in any model.
    Controller,
}

impl Owner {
    /// The mark and value to filter a listing by.
    pub fn mark(self, target: &Target) -> (&'static str, &str) {
        match self {
            Self::Model => (mark::MODEL, &target.model_uuid),
            Self::Controller => (mark::CONTROLLER, &target.controller_uuid),
        }
    }
}

/// The instances that bear one controller's and one model's mark.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fleet {
    /// The controller's mark.
    pub controller_uuid: String,
    /// The model's mark.
    pub model_uuid: String,
    /// In any order.
    pub instances: Vec<Instance>,
    /// Later additions to the contract.
    pub extra: Attributes,
}

/// Groups a listing into fleets, and leaves out strangers in case the cloud ignored a filter.
///
/// ```
/// use coven_sdk::{Fleets, Instance, Owner, testing};
///
/// let target = testing::target();
/// let mut fleets = Fleets::new(&target, Owner::Controller);
/// fleets.add(&target.controller_uuid, "one model", Instance::default());
/// fleets.add(&target.controller_uuid, "another", Instance::default());
/// fleets.add(&target.controller_uuid, "one model", Instance::default());
/// fleets.add("a stranger", "one model", Instance::default());
/// let sizes: Vec<_> = fleets.finish().iter().map(|fleet| fleet.instances.len()).collect();
/// assert_eq!(sizes, [2, 1]);
/// ```
#[derive(Debug)]
pub struct Fleets<'a> {
    target: &'a Target,
    owner: Owner,
    fleets: Vec<Fleet>,
}

impl<'a> Fleets<'a> {
    /// Starts an empty listing for `owner`.
    pub fn new(target: &'a Target, owner: Owner) -> Self {
        Self { target, owner, fleets: Vec::new() }
    }

    /// Adds an instance with these marks, if they are the owner's.
    pub fn add(&mut self, controller_uuid: &str, model_uuid: &str, instance: Instance) {
        let wanted = || match self.owner {
            Owner::Model => model_uuid == self.target.model_uuid,
            Owner::Controller => controller_uuid == self.target.controller_uuid,
        };
        let same = |fleet: &&mut Fleet| {
            fleet.model_uuid == model_uuid && fleet.controller_uuid == controller_uuid
        };
        match self.fleets.iter_mut().rev().find(same) {
            Some(fleet) => fleet.instances.push(instance),
            None if !wanted() => {}
            None => self.fleets.push(Fleet {
                controller_uuid: controller_uuid.to_owned(),
                model_uuid: model_uuid.to_owned(),
                instances: vec![instance],
                extra: Attributes::default(),
            }),
        }
    }

    /// The fleets, in the order in which they first appeared.
    pub fn finish(self) -> Vec<Fleet> {
        self.fleets
    }
}
