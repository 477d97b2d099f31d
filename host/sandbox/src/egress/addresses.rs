//! The addresses that no plugin reaches, whatever its cloud or manifest says.

use std::{
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Arc,
};

use coven_model::reach::{self, unwrapped};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Barred {
    #[error("{0}")]
    Everywhere(reach::Barred),
    #[error("{0} is the controller's own API")]
    OwnApi(SocketAddr),
}

#[derive(Clone)]
pub struct AddressGuard {
    own_api: Arc<[SocketAddr]>,
}

impl AddressGuard {
    pub fn new(own_api: Vec<SocketAddr>) -> Self {
        Self { own_api: own_api.into() }
    }

    pub fn check(&self, ip: IpAddr, port: u16) -> Result<(), Barred> {
        reach::check_destination(ip).map_err(Barred::Everywhere)?;
        let ip = unwrapped(ip);
        let is_own = |own: &SocketAddr| {
            let everywhere = own.ip().is_unspecified();
            own.port() == port && (unwrapped(own.ip()) == ip || everywhere && is_local(ip))
        };
        match self.own_api.iter().any(is_own) {
            true => Err(Barred::OwnApi((ip, port).into())),
            false => Ok(()),
        }
    }

    /// Passes any name, whose addresses are for [`GuardedResolver`] to check.
    pub fn check_url(&self, url: &Url) -> Result<(), Barred> {
        let port = url.port_or_known_default().unwrap_or_default();
        match url.host() {
            Some(Host::Ipv4(ip)) => self.check(ip.into(), port),
            Some(Host::Ipv6(ip)) => self.check(ip.into(), port),
            _ => Ok(()),
        }
    }

    /// Drops the barred ones from a name's addresses, and fails if that leaves none.
    fn sift(&self, found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, Barred> {
        let mut barred = None;
        let allowed = |at: &SocketAddr| {
            self.check(at.ip(), at.port()).map_err(|why| barred = Some(why)).is_ok()
        };
        let left: Vec<_> = found.filter(allowed).collect();
        barred.filter(|_| left.is_empty()).map_or(Ok(left), Err)
    }
}

/// Only this machine's addresses can be bound. Nothing is sent.
fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback() || UdpSocket::bind((ip, 0)).is_ok()
}

/// Checks the very addresses that are then dialled, so that a name cannot change in between.
pub struct GuardedResolver {
    pub guard: AddressGuard,
    pub port: u16,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (guard, port) = (self.guard.clone(), self.port);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), port)).await?;
            // Port 0 leaves the choice to the URL, which may be a proxy's.
            let allowed = guard.sift(found)?.into_iter().map(|at| SocketAddr::new(at.ip(), 0));
            Ok(Box::new(allowed) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sift(own: &str, found: &[&str]) -> Result<Vec<SocketAddr>, Barred> {
        let guard = AddressGuard::new(vec![own.parse().unwrap()]);
        guard.sift(found.iter().map(|at| at.parse().unwrap()))
    }

    #[test]
    fn link_local_addresses_are_barred_in_every_form() {
        for at in [
            "169.254.169.254:80",
            "[::ffff:169.254.169.254]:80",
            "[64:ff9b::a9fe:a9fe]:80",
            "[fe80::1]:80",
            "[fd00:ec2::254]:80",
        ] {
            assert!(
                matches!(
                    sift("127.0.0.1:1", &[at]),
                    Err(Barred::Everywhere(reach::Barred::LinkLocal(_)))
                ),
                "{at}"
            );
        }
    }

    #[test]
    fn the_api_is_barred_on_every_address_that_it_listens_on() {
        for at in
            ["127.0.0.1:17070", "127.9.9.9:17070", "[::ffff:127.0.0.1]:17070", "0.0.0.0:17070"]
        {
            assert!(sift("0.0.0.0:17070", &[at]).is_err(), "{at}");
        }
        assert!(sift("0.0.0.0:17070", &["127.0.0.1:5240"]).is_ok());
        assert!(sift("127.0.0.1:17070", &["127.0.0.2:17070"]).is_ok());
    }

    #[test]
    fn a_name_keeps_only_its_allowed_addresses() {
        let left = sift("127.0.0.1:1", &["169.254.0.1:80", "192.0.2.1:80"]);
        assert_eq!(left, Ok(vec!["192.0.2.1:80".parse().unwrap()]));
    }
}
