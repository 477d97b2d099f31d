//! The addresses at which a controller or a relay is found.

use std::net::{IpAddr, SocketAddr};

use crate::Refusal;

/// Where a controller listens, unless it is told otherwise.
pub const DEFAULT_PORT: u16 = 17070;

/// Reads `host` or `host:port`, and gives it as `host:port`.
pub fn parse(text: &str, default_port: u16) -> Result<String, Refusal> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let numeric = bare.parse().map(|ip: IpAddr| SocketAddr::new(ip, default_port));
    let parsed = match numeric.or_else(|_| text.parse()) {
        Ok(address) => Some(address)
            .filter(|address| !address.ip().is_unspecified() && address.port() != 0)
            .map(|address| address.to_string()),
        Err(_) => named(text, default_port),
    };
    parsed.ok_or_else(|| {
        Refusal::invalid(format!("{text:?} is not an address that a machine could dial"))
            .hint("write it like 10.0.0.5, 10.0.0.5:17070, [fd00::5]:17070 or ctl.example.com")
    })
}

fn named(text: &str, default_port: u16) -> Option<String> {
    let (host, port) = match text.split_once(':') {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0)?),
        None => (text, default_port),
    };
    let label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let is_name = host.len() <= 253 && host.contains(|c: char| c.is_ascii_alphabetic());
    (is_name && host.split('.').all(label)).then(|| format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn an_address_gains_its_port() {
        for (given, read) in [
            ("10.0.0.5", "10.0.0.5:17"),
            ("fd00::5", "[fd00::5]:17"),
            ("[fd00::5]:9", "[fd00::5]:9"),
            (" ctl.example ", "ctl.example:17"),
        ] {
            assert_eq!(parse(given, 17).unwrap(), read);
        }
        for bad in ["", "0.0.0.0", "10.0.0.256", "a:0", "a:b", "-a", "a b", "a;b", "https://a"] {
            assert!(parse(bad, 17).is_err(), "{bad}");
        }
    }
}
