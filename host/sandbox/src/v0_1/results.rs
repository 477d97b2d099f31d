//! What comes out of a plugin, none of which is trusted.

use std::net::{IpAddr, Ipv6Addr};

use coven_model::{Arch, Refusal, Secret, cloud::Credential, provider as model, text};

use super::{
    Access, Error, Fleet, Progress, Started, Zone,
    bindings::{coven::provider::types::ErrorKind, exports::coven::provider::compute},
};
use crate::egress::Scrubber;

// Longer text is cut.
const MAX_NAME: usize = 255;
const MAX_MESSAGE: usize = 4096;
const MAX_BOOT_LOG: usize = 256 << 10;
const MAX_RETRY_MS: u32 = 3_600_000;

// More than this is nonsense.
const MAX_MEMO: usize = 64 << 10;
const MAX_ADDRESSES: usize = 1024;
const MAX_ZONES: usize = 1024;

/// A result that becomes one of the model's types, if it makes sense.
pub trait Checked {
    type Output;

    fn check(self, scrubber: &Scrubber) -> Result<Self::Output, Refusal>;
}

fn at_most(what: &str, count: usize, limit: usize) -> Result<(), Refusal> {
    match count <= limit {
        true => Ok(()),
        false => Err(Refusal::invalid(format!("{count} {what}, where the most is {limit}"))),
    }
}

/// For a name that goes back to the plugin later, and so cannot be tidied.
fn exact(name: String) -> Result<String, Refusal> {
    let fits = (1..=MAX_NAME * 2).contains(&name.len());
    if fits && !name.contains(char::is_control) && text::printable(&name) == name {
        return Ok(name);
    }
    Err(Refusal::invalid(format!("{:?} is not a valid name", text::shorten(&name, 80))))
}

impl Checked for () {
    type Output = ();

    fn check(self, _: &Scrubber) -> Result<(), Refusal> {
        Ok(())
    }
}

/// A boot log, of which the end matters.
impl Checked for String {
    type Output = String;

    fn check(self, scrubber: &Scrubber) -> Result<String, Refusal> {
        let log = scrubber.text(self.replace("\r\n", "\n"), usize::MAX);
        Ok(log[log.ceil_char_boundary(log.len().saturating_sub(MAX_BOOT_LOG))..].to_owned())
    }
}

impl Checked for Progress {
    type Output = model::Progress;

    fn check(self, scrubber: &Scrubber) -> Result<Self::Output, Refusal> {
        Ok(match self {
            Self::Working(doing) => model::Progress::Working(scrubber.line(doing, MAX_MESSAGE)),
            Self::Done => model::Progress::Done,
        })
    }
}

impl Checked for Started {
    type Output = model::Started;

    fn check(self, scrubber: &Scrubber) -> Result<Self::Output, Refusal> {
        match self {
            Self::Working(compute::Step { message, memo }) => {
                at_most("bytes of memo", memo.len(), MAX_MEMO)?;
                Ok(model::Started::Working { message: scrubber.line(message, MAX_MESSAGE), memo })
            }
            Self::Done(id) => id.parse().map(model::Started::Done),
        }
    }
}

impl Checked for Vec<Zone> {
    type Output = Vec<model::Zone>;

    fn check(self, _: &Scrubber) -> Result<Self::Output, Refusal> {
        at_most("zones", self.len(), MAX_ZONES)?;
        let subnet = |compute::Subnet { id, cidr }| {
            let cidr = cidr.parse().map_err(|_| {
                Refusal::invalid(format!("{:?} is not a CIDR", text::shorten(&cidr, 80)))
            })?;
            Ok(model::Subnet { id: exact(id)?, cidr })
        };
        let zone = |zone: Zone| {
            let subnets = zone.subnets.into_iter().map(subnet).collect::<Result<_, Refusal>>()?;
            Ok(model::Zone { name: exact(zone.name)?, available: zone.available, subnets })
        };
        self.into_iter().map(zone).collect()
    }
}

impl Checked for Vec<Fleet> {
    type Output = Vec<model::Fleet>;

    fn check(self, scrubber: &Scrubber) -> Result<Self::Output, Refusal> {
        let fleet = |fleet: Fleet| {
            let mut instances = Vec::with_capacity(fleet.instances.len());
            for listed in fleet.instances {
                instances.push(instance(listed, scrubber)?);
            }
            let (controller, model) = (fleet.controller_uuid.parse()?, fleet.model_uuid.parse()?);
            Ok(model::Fleet { controller, model, instances })
        };
        self.into_iter().map(fleet).collect()
    }
}

fn instance(listed: compute::Instance, scrubber: &Scrubber) -> Result<model::Instance, Refusal> {
    at_most("addresses", listed.addresses.len(), MAX_ADDRESSES)?;
    let compute::Hardware { arch, cores, memory_mib, root_disk_mib } = listed.hardware;
    let arch = arch.map(|arch| match arch {
        compute::Arch::Amd64 => Arch::Amd64,
        compute::Arch::Arm64 => Arch::Arm64,
        compute::Arch::Ppc64el => Arch::Ppc64el,
        compute::Arch::S390x => Arch::S390x,
        compute::Arch::Riscv64 => Arch::Riscv64,
    });
    Ok(model::Instance {
        id: listed.id.try_into()?,
        key: listed.key.try_into()?,
        name: listed.name.map(|name| Scrubber::plain_line(name, MAX_NAME)),
        state: match listed.state {
            compute::State::Pending => model::InstanceState::Pending,
            compute::State::Running => model::InstanceState::Running,
            compute::State::Stopped => model::InstanceState::Stopped,
            compute::State::Failed => model::InstanceState::Failed,
            compute::State::Terminating => model::InstanceState::Terminating,
            compute::State::Unknown => model::InstanceState::Unknown,
        },
        status: Scrubber::plain_line(listed.status, MAX_NAME),
        detail: listed.detail.map(|detail| scrubber.text(detail, MAX_MESSAGE)),
        addresses: listed.addresses.into_iter().map(address).collect(),
        hardware: model::Hardware { arch, cores, memory_mib, root_disk_mib },
        zone: listed.zone.map(|zone| Scrubber::plain_line(zone, MAX_NAME)),
    })
}

fn address(address: compute::Address) -> model::Address {
    let ip = match address.ip {
        compute::Ip::V4(bits) => IpAddr::V4(bits.into()),
        compute::Ip::V6((high, low)) => {
            Ipv6Addr::from(u128::from(high) << 64 | u128::from(low)).into()
        }
    };
    model::Address { ip, public: address.scope == compute::Scope::Public }
}

impl Checked for Access {
    type Output = crate::Access;

    fn check(self, _: &Scrubber) -> Result<Self::Output, Refusal> {
        let attributes = self.credential.into_iter().map(|(k, v)| (k, Secret::new(v))).collect();
        let credential = Credential { auth_type: self.auth_type, attributes };
        Ok(crate::Access { endpoint: exact(self.endpoint)?, credential })
    }
}

impl Error {
    pub fn into_model(self, scrubber: &Scrubber) -> model::CloudError {
        model::CloudError {
            kind: match self.kind {
                ErrorKind::Unauthorized => model::ErrorKind::Unauthorized,
                ErrorKind::NoCapacity => model::ErrorKind::NoCapacity,
                ErrorKind::Quota => model::ErrorKind::Quota,
                ErrorKind::Invalid => model::ErrorKind::Invalid,
                ErrorKind::Transient => model::ErrorKind::Transient,
                ErrorKind::Unreachable => model::ErrorKind::Unreachable,
                ErrorKind::Denied => model::ErrorKind::Denied,
                ErrorKind::Unsupported => model::ErrorKind::Unsupported,
            },
            message: scrubber.text(self.message.replace("\r\n", "\n"), MAX_MESSAGE),
            code: self.code.map(|code| scrubber.line(code, MAX_NAME)),
            hint: self.hint.map(|hint| scrubber.text(hint, MAX_MESSAGE)),
            retry_after_ms: self.retry_after_ms.map(|ms| ms.min(MAX_RETRY_MS)),
        }
    }
}
