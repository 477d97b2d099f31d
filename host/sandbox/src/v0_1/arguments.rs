//! What goes into a plugin.

use coven_model::{Arch, Refusal, provider as model};

use super::{
    Error, Owner, Rule, Spec, Target,
    bindings::{coven::provider::types::ErrorKind, exports::coven::provider::compute},
};
use crate::{Connection, Scope};

pub fn target(connection: &Connection, scope: &Scope) -> Result<Target, Refusal> {
    let site = connection.site();
    let public = site.auth.attributes.iter().filter(|attribute| !attribute.secret);
    Ok(Target {
        controller_uuid: scope.controller.to_string(),
        model_uuid: scope.model.to_string(),
        endpoint: site.endpoint.clone(),
        region: site.region.clone(),
        config: connection.plugin().manifest().own_config(&scope.config)?.into_iter().collect(),
        auth_type: site.auth.name.clone(),
        credential: public
            .filter_map(|it| Some((it.name.clone(), site.attribute(&it.name)?.to_owned())))
            .collect(),
        extra: Vec::new(),
    })
}

impl From<&model::Spec> for Spec {
    fn from(spec: &model::Spec) -> Self {
        let model::Hardware { arch, cores, memory_mib, root_disk_mib } = spec.at_least;
        let arch = arch.map(|arch| match arch {
            Arch::Amd64 => compute::Arch::Amd64,
            Arch::Arm64 => compute::Arch::Arm64,
            Arch::Ppc64el => compute::Arch::Ppc64el,
            Arch::S390x => compute::Arch::S390x,
            Arch::Riscv64 => compute::Arch::Riscv64,
        });
        Self {
            key: spec.key.to_string(),
            hostname: spec.hostname.clone(),
            base: spec.base.to_string(),
            at_least: compute::Hardware { arch, cores, memory_mib, root_disk_mib },
            constraints: spec.constraints.clone().into_iter().collect(),
            zone: spec.zone.clone(),
            placement: spec.placement.clone(),
            groups: spec.groups.clone(),
            ssh_keys: spec.ssh_keys.clone(),
            user_data: spec.user_data.expose().into(),
            extra: spec.extra.clone().into_iter().collect(),
        }
    }
}

impl From<model::Owner> for Owner {
    fn from(owner: model::Owner) -> Self {
        match owner {
            model::Owner::Model => Self::Model,
            model::Owner::Controller => Self::Controller,
        }
    }
}

impl From<&model::Rule> for Rule {
    fn from(rule: &model::Rule) -> Self {
        Self {
            protocol: rule.ports.protocol.as_str().into(),
            from_port: rule.ports.from,
            to_port: rule.ports.to,
            sources: rule.sources.iter().map(ToString::to_string).collect(),
        }
    }
}

impl From<model::CloudError> for Error {
    fn from(error: model::CloudError) -> Self {
        let model::CloudError { kind, message, code, hint, retry_after_ms } = error;
        let kind = match kind {
            model::ErrorKind::Unauthorized => ErrorKind::Unauthorized,
            model::ErrorKind::NoCapacity => ErrorKind::NoCapacity,
            model::ErrorKind::Quota => ErrorKind::Quota,
            model::ErrorKind::Invalid => ErrorKind::Invalid,
            model::ErrorKind::Transient | model::ErrorKind::Faulty => ErrorKind::Transient,
            model::ErrorKind::Unreachable => ErrorKind::Unreachable,
            model::ErrorKind::Denied | model::ErrorKind::Stopped => ErrorKind::Denied,
            model::ErrorKind::Unsupported => ErrorKind::Unsupported,
        };
        Self { kind, message, code, hint, retry_after_ms }
    }
}
