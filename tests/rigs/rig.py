"""What every cloud's rig offers, so that one suite of tests runs on all of them.

A rig is a cloud to test against, and a view of it that does not pass through coven. Its
constructor takes a scratch directory, then the keywords `host` (the address to listen on) and
`network` (where instances get their addresses), and starts nothing.
"""

import ipaddress
import random
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Instance:
    """An instance, as the cloud's own API shows it."""

    id: str
    key: str
    addresses: tuple[str, ...]
    zone: str | None
    user_data: bytes = field(repr=False)
    bootable: bool
    """Whether a real cloud would be running its user-data by now."""


@dataclass(frozen=True)
class Request:
    """A request on its way to the cloud."""

    method: str
    target: str
    """The path and query."""
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""


@dataclass(frozen=True)
class ProxyTls:
    """How a proxy stands in the middle of a cloud that speaks only TLS."""

    accept: ssl.SSLContext
    dial: ssl.SSLContext


class Rig(Protocol):
    """`model` is always a model's UUID. Any method may be called from any thread."""

    name: str
    """The cloud's type, such as "lxd"."""
    user_data_limit: int | None
    """The most bytes of user-data that the real cloud takes, where it has a limit."""

    def start(self) -> None:
        """Returns once the cloud answers."""

    def close(self) -> None:
        """Ends all that `start` began, even if that failed."""

    @property
    def url(self) -> str:
        """The scheme, host and port that the cloud listens on, with no path."""

    def proxy_tls(self) -> ProxyTls | None:
        """None where the cloud speaks plain HTTP."""

    def cloud(self, url: str) -> dict[str, Any]:
        """Its entry in clouds.yaml, when reached at `url`: its own, or that of a proxy to it."""

    def credential(self) -> dict[str, Any]:
        """An entry in credentials.yaml that it accepts."""

    def secrets(self) -> list[str]:
        """The parts of that credential that must never be seen in the clear."""

    def zones(self) -> list[str]: ...

    def instances(self, model: str) -> list[Instance]:
        """The model's instances that are not gone or going, duplicates included."""

    def first_boot_files(self, instance: str) -> dict[str, str]:
        """What the cloud itself puts on a machine before its user-data runs, by absolute path."""

    def feed_console(self, instance: str, output: str) -> None:
        """Appends to what a boot has printed. A cloud that serves no console drops it."""

    def delete(self, instance: str) -> None:
        """Deletes an instance behind coven's back."""

    def stop(self, instance: str) -> None:
        """Powers an instance off behind coven's back."""

    def add_bystander(self) -> str:
        """Starts an instance in the same account that coven has no part in, and returns its id."""

    def is_running(self, instance: str) -> bool: ...

    def leftovers(self, model: str) -> list[str]:
        """Names all that the cloud still holds for the model: instances, groups, addresses."""

    def fill_zone(self, zone: str, full: bool = True) -> None:
        """Makes a zone refuse new instances as a full one does, or take them again."""

    def expire_tokens(self) -> bool:
        """Ends every login session. False if this cloud has none."""

    def is_create(self, request: Request) -> bool:
        """Whether this is the request that makes an instance, or takes a machine."""

    def is_listing(self, request: Request) -> bool:
        """Whether this asks for a model's instances, or for a page of them."""

    def throttled(self) -> Reply:
        """What the cloud says when it is too busy."""


class Addresses:
    """Hands out each address of a network once.

    The default is a random part of 127.0.0.0/8, where a test can run a machine's user-data.
    """

    def __init__(self, network: str | None = None) -> None:
        pick = random.SystemRandom().randrange
        self.network = ipaddress.ip_network(network or f"127.{pick(1, 255)}.{pick(64) * 4}.0/22")
        self._hosts = iter(self.network.hosts())
        next(self._hosts)  # The first is left for a gateway.

    def take(self) -> str:
        return str(next(self._hosts))
