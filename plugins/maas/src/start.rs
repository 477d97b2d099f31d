//! Allocating a machine, then deploying it.

use coven_sdk::{Base, Error, ErrorKind, Owner, Result, Spec, Started, base64};
use serde::{Deserialize, Serialize};

use crate::machine::{Machine, status};
use crate::{Maas, api};

/// The memo. It is stored before the deployment, so that only one machine ever gets the user-data.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Allocated {
    system_id: String,
    hostname: String,
}

type Form = Vec<(&'static str, String)>;

impl Maas {
    /// A repeated allocation takes a second machine, so this looks for an earlier one first.
    pub fn allocate(&self, spec: &Spec) -> Result<Started> {
        series(spec)?;
        let form = self.constraints(spec)?;
        let earlier = self.marked(Owner::Model)?.into_iter();
        let earlier = earlier.filter(|(_, marks)| marks.key == spec.key).map(|(it, _)| it);
        let machine: Machine = match earlier.min_by_key(|it| it.status == status::ALLOCATED) {
            Some(machine) => machine,
            None => api::call(self.post(None, "allocate").form(form))
                .map_err(|error| no_match(error, spec))?
                .json()?,
        };
        if machine.annotations().is_none() {
            // A machine is held by now, so no failure here may pass for a refusal to allocate.
            self.annotate(&machine.system_id, &spec.key).map_err(|error| match error.kind {
                ErrorKind::Invalid => error.with_kind(ErrorKind::Transient),
                _ => error,
            })?;
        }
        let Machine { system_id, hostname, .. } = machine;
        Started::working(format!("allocated {hostname}"), &Allocated { system_id, hostname })
    }

    pub fn deploy(&self, spec: &Spec, allocated: Allocated) -> Result<Started> {
        let Allocated { system_id, hostname } = allocated;
        // Ids are reused, so it must still bear this key, and not merely be the model's.
        let found = self.list(Owner::Model, Some(&system_id))?.pop();
        let marks = found.as_ref().map(|machine| self.marks(machine)).transpose()?.flatten();
        let Some(machine) = found.filter(|_| marks.is_some_and(|it| it.key == spec.key)) else {
            return Err(Error::invalid(format!(
                "{hostname} was allocated, but has since been released"
            ))
            .with_hint("take another with `coven retry-provisioning`"));
        };
        if machine.status != status::ALLOCATED {
            return Ok(Started::Done(system_id));
        }
        // Should this land after a release, MAAS allocates the machine again, under these marks.
        let mut form = Form::from(self.claim(&spec.key));
        form.push(("distro_series", series(spec)?.into()));
        form.push(("user_data", base64::encode(&spec.user_data)));
        let error = match api::call(self.post(Some(&system_id), "deploy").form(form)) {
            Ok(_) => return Ok(Started::Done(system_id)),
            Err(error) if error.message.contains("No more IPs") => {
                error.with_kind(ErrorKind::NoCapacity).with_hint("free an address in that subnet")
            }
            Err(error) if error.message.contains("distro_series") => {
                error.with_hint("import that image into MAAS, or choose another base")
            }
            Err(error) if error.has_code("400") => error,
            Err(error) => return Err(error),
        };
        self.release(&system_id)?;
        Err(error)
    }

    fn constraints(&self, spec: &Spec) -> Result<Form> {
        let mut form = Form::from(self.claim(&spec.key));
        let (mut zone, mut pool) = (spec.zone.as_deref(), self.target.config.get("maas-pool"));
        if let Some(placement) = &spec.placement {
            match placement.split_once('=').unwrap_or(("name", placement)) {
                // MAAS would read an empty value as "any".
                (_, "") => return Err(unknown(placement)),
                ("pool", name) => pool = Some(name),
                (by @ ("name" | "system-id"), value) => {
                    form.push((if by == "name" { "name" } else { "system_id" }, value.into()));
                    // A machine is where it is, whichever zone the controller would have liked.
                    zone = None;
                }
                _ => return Err(unknown(placement)),
            }
        }
        let least = spec.at_least;
        let gigabytes = |mib: u64| mib.saturating_mul(1 << 20).div_ceil(1_000_000_000);
        let wanted = [
            ("zone", zone.map(String::from)),
            ("pool", pool.map(String::from)),
            ("arch", least.arch.map(|arch| arch.name().into())),
            ("cpu_count", least.cores.map(|cores| cores.to_string())),
            ("mem", least.memory_mib.map(|mib| mib.to_string())),
            ("storage", least.root_disk_mib.map(|mib| format!("root:{}", gigabytes(mib)))),
        ];
        form.extend(wanted.into_iter().filter_map(|(name, value)| Some((name, value?))));
        form.extend(spec.constraints.list("tags").map(|tag| match tag.strip_prefix('^') {
            Some(tag) => ("not_tags", tag.into()),
            None => ("tags", tag.into()),
        }));
        Ok(form)
    }
}

fn series(spec: &Spec) -> Result<&str> {
    match spec.constraints.get("image-id") {
        Some(image) => Ok(image),
        None => Base::parse(&spec.base)?.code_name(),
    }
}

fn unknown(placement: &str) -> Error {
    Error::invalid(format!("MAAS has no placement {placement:?}"))
        .with_hint("give a host name, `system-id=ID`, `zone=NAME` or `pool=NAME`")
}

fn no_match(error: Error, spec: &Spec) -> Error {
    if !error.has_code("409") {
        return error;
    }
    // MAAS gives the same answer for a machine that is busy and for one that it does not have.
    let hint = match &spec.placement {
        Some(place) => format!("check that MAAS has {place:?}, and that a machine there is Ready"),
        None => "make a matching machine Ready in MAAS, or ask for less".into(),
    };
    error.with_kind(ErrorKind::NoCapacity).with_hint(hint)
}
