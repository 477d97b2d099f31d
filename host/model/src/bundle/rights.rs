//! What the model cannot tell of a bundle's offers: who may make them, and whether users exist.

use super::{Bundle, Faults};
use crate::{ModelUuid, Refusal, UserName, access::ModelAccess, registry::Registry};

impl Bundle {
    pub fn check_rights(
        &self,
        registry: &Registry,
        by: &UserName,
        model: ModelUuid,
        faults: &mut Faults,
    ) {
        let is_admin = registry.model_access(by, model) == Some(ModelAccess::Admin);
        for offer in self.applications.values().flat_map(|app| app.offers.values()) {
            if !is_admin {
                let refusal = Refusal::forbidden("only an admin of the model may make an offer");
                faults.add(&offer.place, refusal);
                continue;
            }
            for user in offer.value.acl.keys() {
                faults.check(&offer.place, registry.require_user(user));
            }
        }
    }
}
