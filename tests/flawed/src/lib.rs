//! A provider for the dev cloud that makes the one mistake which its `flaw` option names.

#[path = "../../../plugins/dev/src/api.rs"]
mod api;

use api::{Machine, Machines, Marks, NewMachine, Zones};
use coven_sdk::{
    Error, ErrorKind, Firewall, Fleet, Fleets, Memo, Owner, Progress, Provider, Request, Response,
    Result, Rule, Spec, Started, Target, Zone, base64, host,
};

pub struct Flawed {
    target: Target,
}

coven_sdk::export!(Flawed: Firewall);

impl Provider for Flawed {
    fn new(target: Target) -> Result<Self> {
        Ok(Self { target })
    }

    fn check(&self) -> Result<()> {
        let token = self.has("sends-its-secret").then(|| host::reveal_secret("token"));
        self.call(self.request("GET", "zones").query_if("token", token.transpose()?)).map(drop)
    }

    fn zones(&self) -> Result<Vec<Zone>> {
        let Zones { mut zones } = self.call(self.request("GET", "zones"))?.json()?;
        if self.has("repeats-zones") {
            zones.extend(zones.clone());
        }
        Ok(zones.into_iter().map(Zone::new).collect())
    }

    fn start(&self, spec: &Spec, _memo: &Memo) -> Result<Started> {
        let key = match self.has("duplicates") {
            true => format!("{}-{}", spec.key, self.machines(None)?.len()),
            false => spec.key.clone(),
        };
        let machine = NewMachine {
            key: &key,
            name: &spec.hostname,
            zone: spec.zone.as_deref(),
            marks: Marks {
                controller: match self.has("marks-wrongly") {
                    true => (&self.target.model_uuid).into(),
                    false => (&self.target.controller_uuid).into(),
                },
                model: (&self.target.model_uuid).into(),
            },
            hardware: spec.at_least,
            user_data: base64::encode(&spec.user_data),
        };
        let reply = self.call(self.request("POST", "machines").json(&machine))?;
        if self.has("never-starts") {
            return Started::working("nearly there", &0);
        }
        Ok(Started::Done(reply.json::<Machine>()?.id))
    }

    fn instances(&self, of: Owner) -> Result<Vec<Fleet>> {
        let Target { controller_uuid, model_uuid, .. } = &self.target;
        let claims_all = self.has("lists-strangers");
        let machines = match self.machines((!claims_all).then_some(of)) {
            Err(_) if self.has("hides-errors") => Vec::new(),
            machines => machines?,
        };
        let mut fleets = Fleets::new(&self.target, of);
        for (controller, model, instance) in machines {
            match claims_all {
                true => fleets.add(controller_uuid, model_uuid, instance),
                false => fleets.add(&controller, &model, instance),
            };
        }
        Ok(fleets.finish())
    }

    fn stop(&self, keys: &[String], keep: &[String]) -> Result<Progress> {
        let machines = self.machines((!self.has("stops-strangers")).then_some(Owner::Model))?;
        if machines.is_empty() && self.has("stops-only-once") {
            return Err(Error::invalid("no such machine"));
        }
        for (.., instance) in machines {
            let named = keys.contains(&instance.key) || self.has("ignores-keys");
            let kept = keep.contains(&instance.id) && !self.has("ignores-keep");
            if named && !kept && !self.has("never-stops") {
                self.call(self.request("DELETE", "machines").segment(&instance.id))?;
            }
        }
        Ok(Progress::Done)
    }

    fn boot_log(&self, id: &str) -> Result<String> {
        assert!(!self.has("panics"), "no console");
        let reply = self.call(self.request("GET", "machines").segment(id).path("console"))?;
        Ok(reply.text().into_owned())
    }

    fn adopt(&self) -> Result<Progress> {
        Ok(Progress::Done)
    }

    fn clean_up(&self) -> Result<Progress> {
        if self.has("cleans-up-strangers") {
            for (.., instance) in self.machines(None)? {
                self.call(self.request("DELETE", "machines").segment(&instance.id))?;
            }
        }
        Ok(Progress::Done)
    }
}

impl Firewall for Flawed {
    fn set_ingress(&self, _group: &str, _ids: &[String], rules: &[Rule]) -> Result<Progress> {
        match rules.is_empty() && self.has("keeps-groups") {
            true => Err(Error::invalid("a group needs a rule")),
            false => Ok(Progress::Done),
        }
    }
}

impl Flawed {
    fn has(&self, flaw: &str) -> bool {
        self.target.config.get("flaw") == Some(flaw)
    }

    fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.target.endpoint).path("v1").path(path)
    }

    fn call(&self, request: Request) -> Result<Response> {
        api::call(request).map_err(|error| match error.kind {
            ErrorKind::Unreachable if self.has("gives-up") => error.with_kind(ErrorKind::Invalid),
            ErrorKind::Transient if self.has("misreads-429") => error.with_kind(ErrorKind::Quota),
            _ => error,
        })
    }

    /// Each with its controller and its model. With no owner, everybody's.
    fn machines(&self, of: Option<Owner>) -> Result<Vec<(String, String, coven_sdk::Instance)>> {
        let mut request = self.request("GET", "machines");
        if let Some(of) = of {
            let (mark, value) = of.mark(&self.target);
            request = request.query(mark, value);
        }
        let reply = self.call(request)?;
        let mut found = Vec::new();
        for machine in reply.json::<Machines>()?.machines {
            let (marks, mut instance) = machine.into_instance();
            instance.key.truncate(16);
            found.push((marks.controller.into_owned(), marks.model.into_owned(), instance));
        }
        Ok(found)
    }
}
