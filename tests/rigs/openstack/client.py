"""Just enough of an OpenStack client to fill the cloud and look at it."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from rigs.hop import forward
from rigs.rig import Reply, Request


class ApiError(Exception):
    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(f"{request}: {reply.status} {reply.body.decode(errors='replace')}")
        self.status = reply.status


class Client:
    """A user's session in the project of the same name."""

    def __init__(self, urls: Mapping[str, str], user: str, password: str) -> None:
        self._urls = urls
        self._headers = {"openstack-api-version": "compute 2.61"}
        who = {"name": user, "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {**who, "password": password}}}
        login = {"auth": {"identity": identity, "scope": {"project": who}}}
        reply = self._send("POST", "keystone", "/v3/auth/tokens", login)
        self._headers["x-auth-token"] = reply.headers["X-Subject-Token"]

    def _send(self, method: str, service: str, path: str, body: Any) -> Reply:
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
        request = Request(method, path, {**self._headers, "content-type": kind}, body)
        reply = forward(self._urls[service], request)
        if reply.status >= 400:
            raise ApiError(request, reply)
        return reply

    def call(self, method: str, service: str, path: str, body: Any = None) -> Any:
        return json.loads(self._send(method, service, path, body).body or "null")

    def create(self, service: str, path: str, kind: str, /, **fields: Any) -> Any:
        return self.call("POST", service, path, {kind: fields})[kind]

    def listing(self, service: str, path: str, plural: str) -> list[Any]:
        page = self.call("GET", service, path)
        for link in page.get(f"{plural}_links", []):
            if link["rel"] == "next":
                url = urlsplit(link["href"])
                return [*page[plural], *self.listing(service, f"{url.path}?{url.query}", plural)]
        return list(page[plural])
