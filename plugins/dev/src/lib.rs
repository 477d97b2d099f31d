//! A provider for the API of coven's dev cloud.

mod api;
#[cfg(test)]
mod tests;

use api::{Machine, Machines, Marks, NewMachine, Zones, call};
use coven_sdk::{
    Error, Fleet, Fleets, Memo, Owner, Progress, Provider, Request, Response, Result, Spec,
    Started, Target, Zone, base64,
};

/// The most machines that one call changes. The host limits a call's requests and its time.
const BATCH: usize = 50;

pub struct Cloud {
    target: Target,
}

coven_sdk::export!(Cloud);

impl Provider for Cloud {
    fn new(target: Target) -> Result<Self> {
        Ok(Self { target })
    }

    fn check(&self) -> Result<()> {
        self.zones().map(drop)
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        let Zones { zones } = call(self.request("GET", "zones"))?.json()?;
        Ok(zones.into_iter().map(Zone::new).collect())
    }

    /// There is nothing to choose and the create is idempotent, so this needs one step and no memo.
    fn start(&self, spec: &Spec, _memo: &Memo) -> Result<Started> {
        if let Some(placement) = &spec.placement {
            return Err(Error::invalid(format!("this cloud has no placement {placement:?}"))
                .with_hint("to choose a zone, use `zone=NAME`"));
        }
        let machine = NewMachine {
            key: &spec.key,
            name: &spec.hostname,
            zone: spec.zone.as_deref(),
            marks: self.marks(),
            hardware: spec.at_least,
            user_data: base64::encode(&spec.user_data),
        };
        let reply = call(self.request("POST", "machines").json(&machine))?;
        Ok(Started::Done(reply.json::<Machine>()?.id))
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        let reply = self.list(of)?;
        let mut fleets = Fleets::new(&self.target, of);
        for machine in reply.json::<Machines>()?.machines {
            let (marks, instance) = machine.into_instance();
            fleets.add(&marks.controller, &marks.model, instance);
        }
        Ok(fleets.finish())
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        let unwanted =
            |machine: &Machine| keys.contains(&machine.key) && !keep.contains(&machine.id);
        self.change("deleting machines", unwanted, |id| {
            self.request("DELETE", "machines").segment(id)
        })
    }

    fn boot_log(&self, id: &str) -> Result<String> {
        Ok(call(self.request("GET", "machines").segment(id).path("console"))?.text().into_owned())
    }

    fn adopt(&self) -> Result<Progress> {
        let foreign = |machine: &Machine| machine.marks.controller != self.target.controller_uuid;
        self.change("marking machines", foreign, |id| {
            self.request("PATCH", "machines").segment(id).path("marks").json(&self.marks())
        })
    }
}

impl Cloud {
    fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.target.endpoint).path("v1").path(path)
    }

    fn marks(&self) -> Marks<'_> {
        Marks {
            controller: (&self.target.controller_uuid).into(),
            model: (&self.target.model_uuid).into(),
        }
    }

    fn list(&self, of: Owner) -> Result<Response> {
        let (mark, value) = of.mark(&self.target);
        call(self.request("GET", "machines").query(mark, value))
    }

    /// Sends a request for each of the model's machines that needs one, a batch at a time.
    fn change(
        &self,
        doing: &str,
        needs: impl Fn(&Machine) -> bool,
        request: impl Fn(&str) -> Request,
    ) -> Result<Progress> {
        let reply = self.list(Owner::Model)?;
        let Machines { mut machines } = reply.json()?;
        machines.retain(|machine| machine.marks.model == self.target.model_uuid && needs(machine));
        for machine in machines.iter().take(BATCH) {
            match call(request(&machine.id)) {
                Err(error) if !error.has_code("not-found") => return Err(error),
                _ => {}
            }
        }
        Ok(Progress::after_batch(doing, machines.len(), BATCH))
    }
}
