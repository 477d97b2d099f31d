//! Adding, changing and removing clouds, and the addresses that their machines are given.

use super::{Claim, Registry};
use crate::{CloudName, Refusal, address, cloud::Cloud, text};

/// Each is tried in turn at first boot, and takes room in a machine's user-data.
const MAX_ADDRESSES: usize = 16;

/// Such as `model "a"` or `models "a", "b"`, if there are any.
pub(super) fn name_models<'a>(claims: impl Iterator<Item = &'a Claim>) -> Option<String> {
    let mut names: Vec<_> = claims.map(|claim| format!("\"{}\"", claim.name)).collect();
    names.sort();
    let noun = if names.len() == 1 { "model" } else { "models" };
    (!names.is_empty()).then(|| format!("{noun} {}", text::shorten(&text::list(names), 400)))
}

impl Registry {
    fn models_on<'a>(&'a self, cloud: &'a CloudName) -> impl Iterator<Item = &'a Claim> {
        self.models.values().filter(move |claim| claim.cloud == *cloud)
    }

    pub fn add_cloud(&mut self, name: CloudName, cloud: Cloud) -> Result<(), Refusal> {
        if self.clouds.contains(&name) {
            return Err(Refusal::conflict(format!("cloud \"{name}\" already exists"))
                .hint(format!("change it with `coven update-cloud {name} -f FILE`")));
        }
        self.clouds.insert(name, cloud);
        Ok(())
    }

    /// Takes on a cloud that a plugin knows, unless there is one of that name.
    pub fn adopt_cloud(&mut self, name: &CloudName, known: Option<Cloud>) {
        if let Some(cloud) = known.filter(|_| !self.clouds.contains(name)) {
            self.clouds.insert(name.clone(), cloud);
        }
    }

    /// Replaces a definition, unless that takes away something that is in use.
    pub fn update_cloud(&mut self, name: &CloudName, new: Cloud) -> Result<(), Refusal> {
        let old = self.cloud(name)?;
        if old.kind != new.kind {
            let message = format!("cloud \"{name}\" is of type {}, not {}", old.kind, new.kind);
            return Err(Refusal::conflict(message).hint("add the new one under another name"));
        }
        let has = |region: &Option<String>| new.region(region.as_deref()).is_ok();
        if let Some(lost) = self.models_on(name).map(|claim| &claim.region).find(|it| !has(it)) {
            let users = name_models(self.models_on(name).filter(|claim| claim.region == *lost));
            let (region, users) = (lost.as_deref().unwrap_or_default(), users.unwrap_or_default());
            return Err(Refusal::conflict(format!("region {region:?} is in use by {users}"))
                .hint("keep the region in the cloud's definition"));
        }
        for claim in self.models_on(name) {
            let auth_type = self.credential_of(claim)?.auth_type;
            if !new.auth_types.is_empty() && !new.auth_types.contains(&auth_type) {
                let message =
                    format!("auth type {auth_type:?} is in use by model \"{}\"", claim.name);
                return Err(Refusal::conflict(message).hint("keep it in the cloud's auth-types"));
            }
        }

        // A model with no region is in the first, which must stay the one that it was.
        let first = old.regions.first().or(new.regions.first()).map(|region| region.name.clone());
        let placeless = self.models.iter().filter(|(_, c)| c.cloud == *name && c.region.is_none());
        for uuid in placeless.map(|(uuid, _)| *uuid).collect::<Vec<_>>() {
            self.models.get_mut(&uuid).into_iter().for_each(|c| c.region.clone_from(&first));
        }
        if self.info.default_cloud == *name && !has(&self.info.default_region) {
            self.info.default_region = None;
        }
        self.defaults.retain(|(cloud, region), _| cloud != name || has(region));
        self.clouds.insert(name.clone(), new);
        Ok(())
    }

    /// Removes a cloud with all that was kept about it, and says how many credentials that took.
    pub fn remove_cloud(&mut self, name: &CloudName) -> Result<usize, Refusal> {
        self.cloud(name)?;
        self.require_no_relay(name)?;
        if let Some(users) = name_models(self.models_on(name)) {
            return Err(Refusal::conflict(format!("cloud \"{name}\" is in use by {users}"))
                .hint("remove its models first, with `coven destroy-model`"));
        }
        if self.info.default_cloud == *name {
            let message = format!("cloud \"{name}\" is the one that was bootstrapped");
            return Err(Refusal::conflict(message).hint("it goes with `coven destroy-controller`"));
        }
        let credentials = self.credentials.len();
        self.clouds.remove(name);
        self.advertised.remove(name);
        self.cloud_grants.retain(|(cloud, _), _| cloud != name);
        self.credentials.retain(|id, _| id.cloud != *name);
        self.enrolling.retain(|id, _| id.cloud != *name);
        self.preferences.retain(|(cloud, _), _| cloud != name);
        self.defaults.retain(|(cloud, _), _| cloud != name);
        Ok(credentials - self.credentials.len())
    }

    /// The controller's own addresses, as the machines of a cloud know them.
    pub fn advertised_to(&self, cloud: &CloudName) -> &[String] {
        self.advertised.get(cloud).unwrap_or(&self.info.addresses)
    }

    /// Sets the addresses for one cloud, or for all that have none of their own.
    /// With no addresses, a cloud goes back to the controller's.
    pub fn advertise(
        &mut self,
        cloud: Option<&CloudName>,
        given: &[String],
        default_port: u16,
    ) -> Result<(), Refusal> {
        if given.len() > MAX_ADDRESSES {
            return Err(Refusal::invalid(format!("there are over {MAX_ADDRESSES} addresses")));
        }
        let mut addresses = Vec::new();
        for text in given {
            let address = address::parse(text, default_port)?;
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        cloud.map(|name| self.cloud(name)).transpose()?;
        match (cloud, addresses.is_empty()) {
            (Some(cloud), true) => drop(self.advertised.remove(cloud)),
            (Some(cloud), false) => self.advertised.insert(cloud.clone(), addresses),
            (None, true) => return Err(Refusal::invalid("a controller needs an address")),
            (None, false) => self.info.addresses = addresses,
        }
        Ok(())
    }
}
