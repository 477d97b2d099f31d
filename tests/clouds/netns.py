"""Networks for tests: namespaces joined by bridges, with real nftables rules.

A namespace here has no name and no mount. It is an open file of this process, so it cannot clash
with another test's, and the kernel removes it, with its links and rules, once that file is closed
and its last process has ended. None is linked to the host's own, which is never changed.
"""

from __future__ import annotations

import contextlib
import ctypes
import ipaddress
import itertools
import json
import os
import select
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack
from urllib.parse import urlsplit

import pytest

from harness import Client
from harness.client import Argument, Options
from rigs.web import Listener

CLONE_NEWNET = 0x40000000
OF_THREAD = "/proc/thread-self/ns/net"

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    """Returns the calling thread to the namespace that it is in now."""
    home = os.open(OF_THREAD, os.O_RDONLY)
    try:
        yield
    finally:
        if os.fstat(home).st_ino != os.stat(OF_THREAD).st_ino:
            _check(_libc.setns(home, CLONE_NEWNET))
        os.close(home)


class Namespace:
    """One host or router, with its loopback up. `Lab.namespace` makes one."""

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup = cleanup
        self._numbers = itertools.count()
        with _coming_back():
            _check(_libc.unshare(CLONE_NEWNET))
            self._file = os.open(OF_THREAD, os.O_RDONLY)
        cleanup.callback(os.close, self._file)
        # For `nsenter --net=`, and the dev cloud's `netns`.
        self.path = f"/proc/{os.getpid()}/fd/{self._file}"
        self.ip("link set lo up")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread in. The sockets, threads and processes that it makes stay there."""
        with _coming_back():
            _check(_libc.setns(self._file, CLONE_NEWNET))
            yield

    def run(self, *command: str, stdin: str = "") -> str:
        with self.entered():
            done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, f"{' '.join(command)} failed on {stdin!r}: {done.stderr}"
        return done.stdout

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")

    def new_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def forward_packets(self) -> None:
        with self.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def add_rules(self, hook: str, *rules: str, kind: str = "filter") -> str:
        """Adds a chain in a table of its own, and gives the table's name for `remove_rules`.

        For instance `add_rules("input", "tcp dport 17070 drop")`, or
        `add_rules("postrouting", "masquerade", kind="nat")`.
        """
        table = self.new_name("test")
        chain = "\n".join([f"type {kind} hook {hook} priority 0;", *rules])
        self.run("nft", "-f", "-", stdin=f"table ip {table} {{\nchain rules {{\n{chain}\n}}\n}}\n")
        return table

    def remove_rules(self, table: str) -> None:
        self.run("nft", "delete", "table", "ip", table)

    def bytes_sent(self, link: str) -> int:
        (shown,) = json.loads(self.run("ip", "-json", "-statistics", "link", "show", link))
        return int(shown["stats64"]["tx"]["bytes"])

    def borrow(self, url: str) -> None:
        """Makes a server on the host's loopback answer in here too, at the same address."""
        parts = urlsplit(url)
        assert parts.hostname and parts.port and ipaddress.ip_address(parts.hostname).is_loopback
        address = (parts.hostname, parts.port)
        host = os.open(OF_THREAD, os.O_RDONLY)
        self._cleanup.callback(os.close, host)

        def carry(inside: socket.socket) -> None:
            _check(_libc.setns(host, CLONE_NEWNET))
            with contextlib.suppress(OSError), socket.create_connection(address) as outside:
                while True:
                    for source in select.select([inside, outside], [], [])[0]:
                        if not (data := source.recv(1 << 16)):
                            return
                        (outside if source is inside else inside).sendall(data)

        with self.entered():
            self._cleanup.callback(Listener(address, carry).close)


class Lan:
    """A bridge in `router`, which has the address `gateway`, such as 198.51.100.1/24, on it."""

    def __init__(self, router: Namespace, gateway: str) -> None:
        self.router = router
        self.gateway = ipaddress.ip_interface(gateway)
        self.bridge = router.new_name("lan")
        router.ip(
            f"link add {self.bridge} type bridge",
            # A bridge otherwise takes its lowest port's, which changes as hosts are attached.
            f"link set {self.bridge} address 02:00:{bytes.hex(self.gateway.packed[-4:], ':')} up",
            f"address add {gateway} dev {self.bridge}",
        )

    def attach(self, host: Namespace, address: str, route: str | None = "default") -> str:
        """Plugs a host in, with one route through the gateway, and gives its link's name."""
        port, link = self.router.new_name("port"), host.new_name("eth")
        self.router.ip(
            f"link add {port} type veth peer name {link} netns {host.path}",
            f"link set {port} master {self.bridge} up",
        )
        host.ip(
            f"address add {address}/{self.gateway.network.prefixlen} dev {link}",
            f"link set {link} up",
            *([f"route add {route} via {self.gateway.ip}"] if route else []),
        )
        return link


class Lab:
    """Owns a test's namespaces. Use it in a `with` block. It skips a test that cannot have them."""

    def __init__(self) -> None:
        if missing := [tool for tool in ("ip", "nft", "nsenter") if not shutil.which(tool)]:
            pytest.skip(f"network namespaces need {', '.join(missing)}")
        self._cleanup = contextlib.ExitStack()

    def namespace(self) -> Namespace:
        try:
            return Namespace(self._cleanup)
        except PermissionError:
            pytest.skip("network namespaces need root, with CAP_SYS_ADMIN")

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


class ClientIn(Client):
    """A user in a namespace. A controller that they bootstrap runs there too."""

    def __init__(self, namespace: Namespace) -> None:
        super().__init__()
        self.namespace = namespace

    def start(self, *arguments: Argument, **options: Unpack[Options]) -> subprocess.Popen[str]:
        with self.namespace.entered():
            return super().start(*arguments, **options)
