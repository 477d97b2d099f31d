//! How a machine says whose it is.
//!
//! An allocation stores two things: an `agent_name`, which a listing can filter by but does not
//! show, and a comment in the event log. The first names the model, so that a poll costs what the
//! model holds and not what the data centre does. The second carries all the marks until they are
//! annotated, so that an allocation whose reply was lost, or which landed late, is still found.

use coven_sdk::{Owner, Result, mark};

use crate::machine::{Machine, status};
use crate::{Maas, api};

#[derive(Debug, PartialEq)]
pub struct Marks {
    pub controller: String,
    pub model: String,
    pub key: String,
}

impl Marks {
    pub fn read<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self {
            controller: get(mark::CONTROLLER)?.into(),
            model: get(mark::MODEL)?.into(),
            key: get(mark::KEY)?.into(),
        })
    }

    fn from_comment(comment: &str) -> Option<Self> {
        Self::read(|name| {
            comment.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
        })
    }
}

impl Maas {
    fn agent_name(&self) -> String {
        format!("coven-{}", self.target.model_uuid)
    }

    /// The form fields that mark a machine as it is allocated.
    pub fn claim(&self, key: &str) -> [(&'static str, String); 2] {
        let comment = self.target.marks(key).map(|(name, value)| format!("{name}={value}"));
        [("agent_name", self.agent_name()), ("comment", comment.join(" "))]
    }

    pub fn annotate(&self, id: &str, key: &str) -> Result<()> {
        // The older name of `set_workload_annotations`, which every version serves.
        api::call(self.post(Some(id), "set_owner_data").form(self.target.marks(key))).map(drop)
    }

    pub fn list(&self, of: Owner, id: Option<&str>) -> Result<Vec<Machine>> {
        let agent_name = (of == Owner::Model).then(|| self.agent_name());
        let request = self.get("machines/").query_if("agent_name", agent_name).query_if("id", id);
        api::call(request)?.json()
    }

    pub fn marks(&self, machine: &Machine) -> Result<Option<Marks>> {
        if let Some(marks) = machine.annotations() {
            return Ok(Some(marks));
        }
        let limit = if machine.status == status::ALLOCATED { 50 } else { 1000 };
        let allocation =
            self.tenancy(&machine.system_id, limit)?.pop().filter(api::Event::is_allocation);
        Ok(allocation.and_then(|event| Marks::from_comment(&event.description)))
    }

    /// The model's machines, or every machine that any controller has marked.
    pub fn marked(&self, of: Owner) -> Result<Vec<(Machine, Marks)>> {
        let mut marked = Vec::new();
        for machine in self.list(of, None)? {
            // Most of an unfiltered listing is other people's, and not worth a request each.
            let marks = match of == Owner::Model || machine.status == status::ALLOCATED {
                true => self.marks(&machine)?,
                false => machine.annotations(),
            };
            let wanted = |it: &Marks| of == Owner::Controller || it.model == self.target.model_uuid;
            marked.extend(marks.filter(wanted).map(|marks| (machine, marks)));
        }
        Ok(marked)
    }
}
