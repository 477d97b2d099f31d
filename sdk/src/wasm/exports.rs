use std::marker::PhantomData;

use super::bindings::coven::provider::host;
use super::bindings::coven::provider::types::{Error, Progress, Target};
use super::bindings::exports::coven::provider::compute;
use super::convert::all;
use super::enrolment::exports::coven::provider::enrolment;
use super::firewall::exports::coven::provider::firewall;
use crate::{Access, Enrolment, Firewall, Memo, Provider, Rule};

/// Implements the WIT exports with a [`Provider`].
pub struct Exports<P>(PhantomData<P>);

/// Begins a call.
fn provider<P: Provider>(target: Target) -> Result<P, Error> {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(place) => host::last_words(&format!("panicked at {place}: {message}")),
            None => host::last_words(&format!("panicked: {message}")),
        }
    }));
    Ok(P::new(target.into())?)
}

impl<P: Provider> compute::Guest for Exports<P> {
    fn check(target: Target) -> Result<(), Error> {
        Ok(provider::<P>(target)?.check()?)
    }

    fn zones(target: Target) -> Result<Vec<compute::Zone>, Error> {
        Ok(all(provider::<P>(target)?.zones()?))
    }

    fn start(
        target: Target,
        spec: compute::Spec,
        memo: Vec<u8>,
    ) -> Result<compute::Started, Error> {
        Ok(provider::<P>(target)?.start(&spec.into(), &Memo(memo))?.into())
    }

    fn instances(target: Target, of: compute::Owner) -> Result<Vec<compute::Fleet>, Error> {
        Ok(all(provider::<P>(target)?.instances(of.into())?))
    }

    fn stop(target: Target, keys: Vec<String>, keep: Vec<String>) -> Result<Progress, Error> {
        Ok(provider::<P>(target)?.stop(&keys, &keep)?.into())
    }

    fn boot_log(target: Target, id: String) -> Result<String, Error> {
        Ok(provider::<P>(target)?.boot_log(&id)?)
    }

    fn adopt(target: Target) -> Result<Progress, Error> {
        Ok(provider::<P>(target)?.adopt()?.into())
    }

    fn clean_up(target: Target) -> Result<Progress, Error> {
        Ok(provider::<P>(target)?.clean_up()?.into())
    }
}

impl<P: Firewall> firewall::Guest for Exports<P> {
    fn set_ingress(
        target: Target,
        group: String,
        ids: Vec<String>,
        rules: Vec<firewall::Rule>,
    ) -> Result<Progress, Error> {
        let rule = |firewall::Rule { protocol, from_port, to_port, sources }| Rule {
            protocol,
            from_port,
            to_port,
            sources,
        };
        let rules: Vec<Rule> = rules.into_iter().map(rule).collect();
        Ok(provider::<P>(target)?.set_ingress(&group, &ids, &rules)?.into())
    }
}

impl<P: Enrolment> enrolment::Guest for Exports<P> {
    fn enrol(
        target: Target,
        certificate: String,
        remote: bool,
    ) -> Result<enrolment::Access, Error> {
        let Access { endpoint, auth_type, credential } =
            provider::<P>(target)?.enrol(&certificate, remote)?;
        Ok(enrolment::Access { endpoint, auth_type, credential: credential.0 })
    }

    fn withdraw(target: Target, certificate: String) -> Result<(), Error> {
        Ok(provider::<P>(target)?.withdraw(&certificate)?)
    }
}
