//! Conversions between the SDK's types and the generated ones. They move strings and never copy
//! them.

use std::net::IpAddr;
use std::time::Duration;

use super::bindings::coven::provider::types;
use super::bindings::exports::coven::provider::compute;
use crate::{
    Address, Arch, Attributes, Error, ErrorKind, Fleet, Hardware, Instance, Owner, Progress, Scope,
    Spec, Started, State, Subnet, Target, Zone,
};

pub(super) fn all<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

/// Converts both ways between two enums with the same cases.
macro_rules! same_cases {
    ($ours:ty, $theirs:ty: $($case:ident),+) => {
        same_cases!(@from $ours, $theirs: $($case),+);
        same_cases!(@from $theirs, $ours: $($case),+);
    };
    (@from $from:ty, $to:ty: $($case:ident),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    $(Source::$case => Self::$case),+
                }
            }
        }
    };
}

same_cases!(ErrorKind, types::ErrorKind:
    Unauthorized, NoCapacity, Quota, Invalid, Transient, Unreachable, Denied, Unsupported);
same_cases!(Arch, compute::Arch: Amd64, Arm64, Ppc64el, S390x, Riscv64);
same_cases!(Scope, compute::Scope: Public, CloudLocal);
same_cases!(State, compute::State: Pending, Running, Stopped, Failed, Terminating, Unknown);
same_cases!(Owner, compute::Owner: Model, Controller);

impl From<types::Error> for Error {
    fn from(types::Error { kind, message, code, hint, retry_after_ms }: types::Error) -> Self {
        let retry_after = retry_after_ms.map(|ms| Duration::from_millis(ms.into()));
        Self { kind: kind.into(), message, code, hint, retry_after }
    }
}

impl From<Error> for types::Error {
    fn from(Error { kind, message, code, hint, retry_after }: Error) -> Self {
        let retry_after_ms =
            retry_after.map(|wait| wait.as_millis().try_into().unwrap_or(u32::MAX));
        Self { kind: kind.into(), message, code, hint, retry_after_ms }
    }
}

impl From<types::Target> for Target {
    fn from(target: types::Target) -> Self {
        Self {
            controller_uuid: target.controller_uuid,
            model_uuid: target.model_uuid,
            endpoint: target.endpoint,
            region: target.region,
            config: Attributes(target.config),
            auth_type: target.auth_type,
            credential: Attributes(target.credential),
            extra: Attributes(target.extra),
        }
    }
}

impl From<compute::Spec> for Spec {
    fn from(spec: compute::Spec) -> Self {
        let compute::Hardware { arch, cores, memory_mib, root_disk_mib } = spec.at_least;
        Self {
            key: spec.key,
            hostname: spec.hostname,
            base: spec.base,
            at_least: Hardware { arch: arch.map(Into::into), cores, memory_mib, root_disk_mib },
            constraints: Attributes(spec.constraints),
            zone: spec.zone,
            placement: spec.placement,
            groups: spec.groups,
            ssh_keys: spec.ssh_keys,
            user_data: spec.user_data,
            extra: Attributes(spec.extra),
        }
    }
}

impl From<Progress> for types::Progress {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Working(message) => Self::Working(message),
            Progress::Done => Self::Done,
        }
    }
}

impl From<Started> for compute::Started {
    fn from(started: Started) -> Self {
        match started {
            Started::Working { message, memo } => {
                Self::Working(compute::Step { message, memo: memo.0 })
            }
            Started::Done(id) => Self::Done(id),
        }
    }
}

impl From<Zone> for compute::Zone {
    fn from(Zone { name, available, subnets, extra }: Zone) -> Self {
        let subnets =
            subnets.into_iter().map(|Subnet { id, cidr }| compute::Subnet { id, cidr }).collect();
        Self { name, available, subnets, extra: extra.0 }
    }
}

impl From<Address> for compute::Address {
    fn from(Address { ip, scope }: Address) -> Self {
        let ip = match ip {
            IpAddr::V4(ip) => compute::Ip::V4(ip.to_bits()),
            IpAddr::V6(ip) => compute::Ip::V6(((ip.to_bits() >> 64) as u64, ip.to_bits() as u64)),
        };
        Self { ip, scope: scope.into() }
    }
}

impl From<Instance> for compute::Instance {
    fn from(instance: Instance) -> Self {
        let Hardware { arch, cores, memory_mib, root_disk_mib } = instance.hardware;
        Self {
            id: instance.id,
            key: instance.key,
            name: instance.name,
            state: instance.state.into(),
            status: instance.status,
            detail: instance.detail,
            addresses: all(instance.addresses),
            hardware: compute::Hardware {
                arch: arch.map(Into::into),
                cores,
                memory_mib,
                root_disk_mib,
            },
            zone: instance.zone,
        }
    }
}

impl From<Fleet> for compute::Fleet {
    fn from(Fleet { controller_uuid, model_uuid, instances, extra }: Fleet) -> Self {
        Self { controller_uuid, model_uuid, instances: all(instances), extra: extra.0 }
    }
}
