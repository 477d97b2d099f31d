//! Finds a region's services in Keystone's reply to the login.

use std::collections::BTreeSet;

use coven_sdk::{Error, Request, Result, host};
use serde::Deserialize;

use crate::api;

/// Rocky's. It has tags at boot and flavors' extra specs. With no version, Nova ignores `?tags=`.
const MICROVERSION: &str = "compute 2.61";

#[derive(Deserialize)]
struct Token {
    project: Option<Project>,
    #[serde(default)]
    catalog: Vec<Service>,
}

#[derive(Deserialize)]
struct Project {
    id: String,
}

#[derive(Deserialize)]
struct Service {
    r#type: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    url: String,
}

pub struct Catalog {
    pub project: String,
    compute: String,
    network: String,
    image: String,
}

impl Catalog {
    pub fn of_login(region: Option<&str>) -> Result<Self> {
        let token: Token = api::member(&host::login_reply()?, "token")?;
        let Some(project) = &token.project else {
            return Err(Error::invalid("Keystone's token belongs to no project")
                .with_hint("give the credential a `tenant-name` or a `tenant-id`"));
        };
        Ok(Self {
            project: project.id.clone(),
            compute: token.url("compute", region)?.to_owned(),
            network: versioned(token.url("network", region)?, "/v2.0"),
            image: versioned(token.url("image", region)?, "/v2"),
        })
    }

    pub fn compute(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.compute).path(path).header("OpenStack-API-Version", MICROVERSION)
    }

    pub fn network(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.network).path(path)
    }

    pub fn images(&self) -> Request {
        Request::get(&self.image).path("images")
    }

    /// Names what a cached value depends on: the cache is shared by regions.
    pub fn cache_key(&self, what: &str) -> String {
        format!("{what} {} {}", self.compute, self.project)
    }
}

impl Token {
    fn url(&self, kind: &str, region: Option<&str>) -> Result<&str> {
        let endpoints = (self.catalog.iter().filter(|service| service.r#type == kind))
            .flat_map(|service| &service.endpoints)
            .filter(|endpoint| endpoint.interface == "public");
        let regions: BTreeSet<_> =
            endpoints.clone().filter_map(|endpoint| endpoint.region_id.as_deref()).collect();
        let mut fitting = endpoints.filter(|endpoint| match region {
            Some(_) => endpoint.region_id.as_deref() == region,
            None => regions.len() <= 1,
        });
        if let Some(endpoint) = fitting.next() {
            return Ok(&endpoint.url);
        }
        let problem = format!("Keystone's catalog has no public `{kind}` endpoint");
        if regions.is_empty() {
            return Err(Error::invalid(problem).with_hint("coven needs Nova, Neutron and Glance"));
        }
        let problem = match region {
            Some(region) => format!("{problem} in region {region:?}"),
            None => "the cloud's definition names no region, and Keystone has several".to_owned(),
        };
        let regions = Vec::from_iter(regions).join(", ");
        Err(Error::invalid(problem).with_hint(format!("define the cloud with one of: {regions}")))
    }
}

fn versioned(url: &str, version: &str) -> String {
    let url = url.trim_end_matches('/');
    [url.strip_suffix(version).unwrap_or(url), version].concat()
}
