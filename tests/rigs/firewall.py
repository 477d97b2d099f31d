"""A firewall as its cloud records it. No rig filters traffic, so tests judge the rules."""

import ipaddress
from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Ingress:
    """Lets traffic in from a network, or from the members of a group."""

    protocol: str | None
    """None for every protocol."""
    ports: range
    network: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Firewall:
    rules: dict[str, list[Ingress]]
    """By group."""
    members: dict[str, set[str]]
    """Each instance's groups."""

    def admits(self, instance: str, port: int, source: str, protocol: str = "tcp") -> bool:
        """`source` is another instance's id, or an address outside the cloud."""
        return any(
            rule.protocol in (None, protocol) and port in rule.ports and self._covers(rule, source)
            for group in self.members[instance]
            for rule in self.rules[group]
        )

    def _covers(self, rule: Ingress, source: str) -> bool:
        if source in self.members:
            return rule.group in self.members[source] or rule.network == "0.0.0.0/0"
        if rule.network is None:
            return False
        return ipaddress.ip_address(source) in ipaddress.ip_network(rule.network)


@runtime_checkable
class Firewalled(Protocol):
    """A rig whose cloud has a firewall."""

    def firewall(self, model: str) -> Firewall: ...
