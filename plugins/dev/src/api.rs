//! The cloud's API: what it takes, what it returns, and what its errors mean.

use std::borrow::Cow;
use std::net::IpAddr;

use coven_sdk::{Address, Error, ErrorKind, Hardware, Instance, Request, Response, Result, State};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Zones {
    pub zones: Vec<String>,
}

#[derive(Serialize)]
pub struct NewMachine<'a> {
    /// The cloud makes one machine for a key, however often it is asked.
    pub key: &'a str,
    pub name: &'a str,
    pub zone: Option<&'a str>,
    pub marks: Marks<'a>,
    pub hardware: Hardware,
    pub user_data: String,
}

#[derive(Deserialize)]
pub struct Machines<'a> {
    #[serde(borrow)]
    pub machines: Vec<Machine<'a>>,
}

/// Text that goes into an [`Instance`] is owned. The rest borrows from the reply, which keeps a
/// long listing quick.
#[derive(Deserialize)]
pub struct Machine<'a> {
    pub id: String,
    pub key: String,
    name: Option<String>,
    state: String,
    zone: String,
    address: IpAddr,
    hardware: Hardware,
    #[serde(borrow)]
    pub marks: Marks<'a>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks<'a> {
    #[serde(borrow, rename = "coven-controller")]
    pub controller: Cow<'a, str>,
    #[serde(borrow, rename = "coven-model")]
    pub model: Cow<'a, str>,
}

impl<'a> Machine<'a> {
    pub fn into_instance(self) -> (Marks<'a>, Instance) {
        let state = match self.state.as_str() {
            "running" => State::Running,
            "stopped" => State::Stopped,
            "deleting" => State::Terminating,
            _ => State::Unknown,
        };
        let mut instance = Instance::new(self.id, self.key, state, self.state);
        instance.name = self.name;
        instance.addresses = vec![Address::cloud_local(self.address)];
        instance.hardware = self.hardware;
        instance.zone = Some(self.zone);
        (self.marks, instance)
    }
}

/// Sends a request, and turns a refusal into the kind of error that the controller can act on.
pub fn call(request: Request) -> Result<Response> {
    request.call_with(refusal)
}

fn refusal(response: &Response) -> Error {
    #[derive(Deserialize)]
    struct Refusal {
        code: String,
        message: String,
    }

    let by_status = response.error();
    let Ok(Refusal { code, message }) = response.json() else { return by_status };
    let kind = match code.as_str() {
        "no-capacity" => ErrorKind::NoCapacity,
        "quota" => ErrorKind::Quota,
        _ => by_status.kind,
    };
    by_status.with_kind(kind).with_message(message).with_code(code)
}
