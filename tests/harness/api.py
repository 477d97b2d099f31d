"""A controller's API through Python's own client, for what the CLI would never send."""

from __future__ import annotations

import http.client
import json
import socket
import ssl
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.controller import Controller
from harness.waiting import PATIENCE

# The status, and the JSON if there is any.
Reply = tuple[int, Any]


class Api:
    """One caller: with a bearer token or none, and with a client certificate or none."""

    def __init__(self, controller: Controller, token: str | None, pem: Path | None = None) -> None:
        self.address = controller.address
        self.token = token
        self.context = ssl.create_default_context(cadata=controller.account()["ca-certificate"])
        self.context.verify_flags |= ssl.VERIFY_X509_STRICT
        if pem:
            self.context.load_cert_chain(pem)

    def dial(self) -> ssl.SSLSocket:
        host, _, port = self.address.rpartition(":")
        plain = socket.create_connection((host, int(port)), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.context.wrap_socket(plain, server_hostname="coven-controller")

    def encode(self, method: str, path: str, body: object = "", **headers: object) -> bytes:
        """Any `body` but text is made JSON."""
        text = body if isinstance(body, str) else json.dumps(body)
        fields = {"host": "coven-controller", "content_length": len(text), **headers}
        if self.token:
            fields["authorization"] = f"Bearer {self.token}"
        lines = [f"{name.replace('_', '-')}: {value}" for name, value in fields.items()]
        return "\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", text]).encode()

    def send(self, method: str, path: str, body: object = "", **headers: object) -> ssl.SSLSocket:
        tls = self.dial()
        # One write, so that a server which refuses on the headers alone cannot cut it short.
        tls.sendall(self.encode(method, path, body, **headers))
        return tls

    def request(self, method: str, path: str, body: object = "", **headers: object) -> Reply:
        with self.send(method, path, body, **headers) as tls:
            return receive(tls)

    def request_each(self, routes: Iterable[tuple[str, str]]) -> list[Reply]:
        """Requests with no body, on one connection."""
        replies = []
        with self.dial() as tls:
            for method, path in routes:
                tls.sendall(self.encode(method, path))
                replies.append(receive(tls))
        return replies


def receive(tls: ssl.SSLSocket) -> Reply:
    with closing(http.client.HTTPResponse(tls)) as reply:
        reply.begin()
        is_json, body = "json" in reply.getheader("content-type", ""), reply.read()
        return reply.status, json.loads(body) if is_json else None
