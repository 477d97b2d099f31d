//! Azure Resource Manager: how resources are named, read, listed and made.

use std::collections::BTreeMap;

use coven_sdk::serde_json::Value;
use coven_sdk::{Error, Owner, Page, Progress, Request, Response, Result, json, mark, paged};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Azure, errors};

pub const RESOURCES_API: &str = "2025-04-01";
const COMPUTE_API: &str = "2024-11-01";
const NETWORK_API: &str = "2024-07-01";

/// A type of resource.
#[derive(Clone, Copy)]
pub struct Kind {
    path: &'static str,
    version: &'static str,
    pub noun: &'static str,
}

impl Kind {
    pub const MACHINE: Self =
        Self::new("Microsoft.Compute/virtualMachines", COMPUTE_API, "virtual machine");
    pub const INTERFACE: Self =
        Self::new("Microsoft.Network/networkInterfaces", NETWORK_API, "network interface");
    pub const PUBLIC_IP: Self =
        Self::new("Microsoft.Network/publicIPAddresses", NETWORK_API, "public IP");
    pub const NETWORK: Self =
        Self::new("Microsoft.Network/virtualNetworks", NETWORK_API, "virtual network");
    pub const SECURITY_GROUP: Self =
        Self::new("Microsoft.Network/networkSecurityGroups", NETWORK_API, "security group");
    pub const ALL: [Self; 5] =
        [Self::MACHINE, Self::INTERFACE, Self::PUBLIC_IP, Self::NETWORK, Self::SECURITY_GROUP];

    const fn new(path: &'static str, version: &'static str, noun: &'static str) -> Self {
        Self { path, version, noun }
    }
}

/// What all resources have in common, around the properties `P` of one type.
#[derive(Deserialize)]
pub struct Resource<P = Nothing> {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub location: String,
    pub tags: Option<BTreeMap<String, String>>,
    pub zones: Option<Vec<String>>,
    pub etag: Option<String>,
    pub properties: Properties<P>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Properties<P> {
    #[serde(default)]
    pub provisioning_state: String,
    #[serde(flatten)]
    pub own: P,
}

#[derive(Deserialize)]
pub struct Nothing {}

/// Names another resource. Azure changes the case of ids freely.
#[derive(Deserialize)]
pub struct Reference {
    pub id: String,
}

impl<P> Resource<P> {
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.as_ref()?.get(name).map(String::as_str)
    }

    pub fn is(&self, provisioning_state: &str) -> bool {
        self.properties.provisioning_state.eq_ignore_ascii_case(provisioning_state)
    }
}

pub trait Call {
    fn run(self) -> Result<Response>;
    /// `None` if there is no such resource, or no such resource group.
    fn unless_gone(self) -> Result<Option<Response>>;
    fn find<T: DeserializeOwned>(self) -> Result<Option<T>>;
    /// Every page. A resource group that does not exist holds nothing.
    fn all<T: DeserializeOwned>(self) -> Result<Vec<T>>;
}

impl Call for Request {
    fn run(self) -> Result<Response> {
        self.call_with(errors::of_reply)
    }

    fn unless_gone(self) -> Result<Option<Response>> {
        match self.run() {
            Err(error) if errors::is_absence(&error) => Ok(None),
            other => other.map(Some),
        }
    }

    fn find<T: DeserializeOwned>(self) -> Result<Option<T>> {
        self.unless_gone()?.map(|reply| reply.json()).transpose()
    }

    fn all<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Listing<T> {
            value: Vec<T>,
            next_link: Option<String>,
        }

        paged(|next| {
            let request = next.map_or_else(|| self.clone(), Request::get);
            match request.run() {
                Err(error) if next.is_none() && error.has_code("ResourceGroupNotFound") => {
                    Ok(Page { items: Vec::new(), next: None })
                }
                reply => {
                    let page: Listing<T> = reply?.json()?;
                    Ok(Page { items: page.value, next: page.next_link })
                }
            }
        })
    }
}

impl Azure {
    pub(crate) fn in_subscription(&self, method: &str, version: &str) -> Request {
        let request = Request::new(method, &self.target.endpoint).query("api-version", version);
        request.path("subscriptions").segment(&self.subscription)
    }

    /// A request for the model's resource group itself.
    pub(crate) fn in_group(&self, method: &str) -> Request {
        self.in_subscription(method, RESOURCES_API).path("resourcegroups").segment(&self.group)
    }

    /// All resources of a kind in the model's group, or for a controller in the subscription.
    pub(crate) fn collection(&self, method: &str, kind: Kind, of: Owner) -> Request {
        let request = self.in_subscription(method, kind.version);
        let request = match of {
            Owner::Model => request.path("resourceGroups").segment(&self.group),
            Owner::Controller => request,
        };
        request.path("providers").path(kind.path)
    }

    pub(crate) fn resource(&self, method: &str, kind: Kind, name: &str) -> Request {
        self.collection(method, kind, Owner::Model).segment(name)
    }

    pub(crate) fn list<P>(&self, kind: Kind, of: Owner) -> Result<Vec<Resource<P>>>
    where
        P: DeserializeOwned,
    {
        self.collection("GET", kind, of).all()
    }

    pub(crate) fn id(&self, kind: Kind, name: &str) -> String {
        let Self { subscription, group, .. } = self;
        let path = kind.path;
        format!("/subscriptions/{subscription}/resourceGroups/{group}/providers/{path}/{name}")
    }

    /// The location and marks of a new resource: the model's own, or that of the attempt `key`.
    pub(crate) fn envelope(&self, key: Option<&str>) -> Value {
        let mut tags = BTreeMap::from(self.target.marks(key.unwrap_or_default()));
        if key.is_none() {
            tags.remove(mark::KEY);
        }
        json!({"location": self.location, "tags": tags})
    }

    /// Makes a resource unless it exists. It is done once others may refer to it.
    pub(crate) fn ensure(&self, kind: Kind, name: &str, body: &Value) -> Result<Progress> {
        let found: Option<Resource> = self.resource("GET", kind, name).find()?;
        // Sending a failed network resource again is how Azure has it repaired.
        let resource: Resource = match found.filter(|found| !found.is("Failed")) {
            Some(found) => found,
            None => self.resource("PUT", kind, name).json(body).run()?.json()?,
        };
        if resource.is("Succeeded") {
            Ok(Progress::Done)
        } else if resource.is("Failed") {
            Err(Error::transient(format!("Azure failed to make {} {name}", kind.noun)))
        } else {
            Ok(Progress::Working(format!("creating the {}", kind.noun)))
        }
    }
}
