"""Stands between coven and a rig, records the requests, and breaks those that a test chooses."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from rigs.hop import Hop, forward
from rigs.rig import Reply, Request, Rig

Send = Callable[[Request], Reply]
Fault = Callable[[Request, Send], Reply]
"""Handles a request in the proxy's stead. It may pass the request to the cloud, or `hang_up`."""


def hang_up() -> NoReturn:
    """Closes the connection with no reply."""
    raise ConnectionAbortedError


def answer(reply: Reply) -> Fault:
    """The cloud never sees the request."""
    return lambda request, send: reply


def lose_request(request: Request, send: Send) -> Reply:
    hang_up()


def lose_reply(request: Request, send: Send) -> Reply:
    """The request takes effect."""
    send(request)
    hang_up()


def bad_gateway(request: Request, send: Send) -> Reply:
    """The request takes effect, and a load balancer says that it failed."""
    send(request)
    return Reply(502, {"Content-Type": "text/html"}, b"<h1>502 Bad Gateway</h1>")


class Delayed:
    """A fault that hangs up, and keeps the request to reach the cloud later."""

    def __call__(self, request: Request, send: Send) -> Reply:
        self.land = lambda: send(request)
        hang_up()


@dataclass
class Injection:
    matches: Callable[[Request], bool]
    fault: Fault
    times: int | None
    """None for as long as the injection is not lifted."""
    hits: int = 0

    @property
    def spent(self) -> bool:
        return self.times is not None and self.hits >= self.times

    def lift(self) -> None:
        self.times = 0


class Proxy:
    def __init__(self, rig: Rig, host: str = "127.0.0.1") -> None:
        tls = rig.proxy_tls()
        self.requests: list[Request] = []
        self._send: Send = lambda request: forward(rig.url, request, tls.dial if tls else None)
        self._injections: list[Injection] = []
        self._lock = threading.Lock()
        self._hop = Hop(host, self._handle, tls.accept if tls else None)
        self.url = self._hop.url

    def inject(
        self, matches: Callable[[Request], bool], fault: Fault, times: int | None = 1
    ) -> Injection:
        """Gives the next requests that match to `fault`. Earlier injections are served first."""
        self._injections.append(injection := Injection(matches, fault, times))
        return injection

    def heal(self) -> None:
        for injection in self._injections:
            injection.lift()

    def _handle(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            found = next((i for i in self._injections if not i.spent and i.matches(request)), None)
            if found:
                found.hits += 1
        return found.fault(request, self._send) if found else self._send(request)

    def close(self) -> None:
        self._hop.close()
