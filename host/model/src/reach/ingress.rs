//! Whom a model lets in over its cross-model relations.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::{Crossing, MAX_NETWORKS, Networks, addresses::EGRESS, networks};
use crate::{AppName, EndpointName, Model, RelationId, text};

/// For each of an application's endpoints, who may reach its ports.
pub type Admitted = BTreeMap<EndpointName, Networks>;

/// What comes of the `egress-subnets` of one relation's far side.
#[derive(Default)]
struct Ingress {
    admitted: Networks,
    /// Why some were not, if so.
    refusal: Option<String>,
}

impl Model {
    pub(crate) fn admitted(&self) -> BTreeMap<&AppName, Admitted> {
        let mut all = BTreeMap::<_, Admitted>::new();
        for crossing in self.relations.keys().filter_map(|id| self.crossing(*id)) {
            let (end, admitted) = (crossing.near, self.ingress(&crossing).admitted);
            if !admitted.is_empty() {
                let of_app = all.entry(&end.app).or_default();
                of_app.entry(end.endpoint.clone()).or_default().extend(admitted);
            }
        }
        all
    }

    /// Why the firewall does not admit all that a relation's far side asks for.
    pub fn ingress_refusal(&self, id: RelationId) -> Option<String> {
        self.ingress(&self.crossing(id)?).refusal
    }

    /// Where one side of a relation says that its connections come from.
    pub(super) fn egress_of(&self, id: RelationId, app: &AppName) -> Networks {
        let present = self.members_of(id, app).filter(|(_, member)| member.in_scope);
        let stated = present.filter_map(|(_, member)| networks(member.bag.data.get(EGRESS)?).ok());
        stated.flatten().collect()
    }

    fn ingress(&self, crossing: &Crossing<'_>) -> Ingress {
        if crossing.suspended || !crossing.opens_near() {
            return Ingress::default();
        }
        let allowed = self.info.config.saas_ingress_allow();
        let (within, outside): (Vec<IpNet>, Vec<IpNet>) =
            (self.egress_of(crossing.id, &crossing.far.app).into_iter())
                .partition(|net| allowed.iter().any(|bound| bound.contains(net)));
        let merged = IpNet::aggregate(&within);
        let refusal = match outside.len() {
            0 if merged.len() <= MAX_NETWORKS => None,
            0 => Some(format!("only {MAX_NETWORKS} of {} egress subnets are let in", merged.len())),
            _ => {
                let named = text::list(outside.iter().take(MAX_NETWORKS));
                Some(format!("saas-ingress-allow keeps out {}", text::shorten(&named, 200)))
            }
        };
        Ingress { admitted: merged.into_iter().take(MAX_NETWORKS).collect(), refusal }
    }
}
