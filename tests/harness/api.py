"""A controller's API through Python's own client, for what the CLI would never send."""

from __future__ import annotations

import http.client
import json
import socket
import ssl
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.controller import Controller
from harness.waiting import PATIENCE


class Api:
    """One caller: with a bearer token or none, and with a client certificate or none."""

    def __init__(self, controller: Controller, token: str | None, pem: Path | None = None) -> None:
        self.address = controller.address
        self.token = token
        self.context = ssl.create_default_context(cadata=controller.account()["ca-certificate"])
        self.context.verify_flags |= ssl.VERIFY_X509_STRICT
        if pem:
            self.context.load_cert_chain(pem)

    def send(self, method: str, path: str, body: object = "", **headers: object) -> ssl.SSLSocket:
        """Sends a request. Any `body` but text is made JSON."""
        text = body if isinstance(body, str) else json.dumps(body)
        fields = {"host": "coven-controller", "content_length": len(text), **headers}
        if self.token:
            fields["authorization"] = f"Bearer {self.token}"
        lines = [f"{name.replace('_', '-')}: {value}" for name, value in fields.items()]
        host, _, port = self.address.rpartition(":")
        plain = socket.create_connection((host, int(port)), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tls = self.context.wrap_socket(plain, server_hostname="coven-controller")
        # One write, so that a server which refuses on the headers alone cannot cut it short.
        tls.sendall("\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", text]).encode())
        return tls

    def request(
        self, method: str, path: str, body: object = "", **headers: object
    ) -> tuple[int, Any]:
        return receive(self.send(method, path, body, **headers))


def receive(tls: ssl.SSLSocket) -> tuple[int, Any]:
    """The reply's status, and its JSON if it has any. It closes the connection."""
    with tls, closing(http.client.HTTPResponse(tls)) as reply:
        reply.begin()
        is_json = "json" in reply.getheader("content-type", "")
        return reply.status, json.loads(reply.read()) if is_json else None
