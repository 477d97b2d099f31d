"""LXD's envelopes, and a request as its handlers see it."""

import datetime
import json
from dataclasses import dataclass
from typing import Any

from rigs.rig import Reply, Request
from rigs.web import json_reply, query_of

Json = dict[str, Any]

STATUS_CODES = {"Stopped": 102, "Running": 103, "Error": 112, "Success": 200, "Failure": 400}


class LxdError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def reply(self) -> Reply:
        body = {"type": "error", "error": str(self), "error_code": self.status}
        return json_reply(body, self.status)


def sync(metadata: Any = None) -> Reply:
    body = {"type": "sync", "status": "Success", "status_code": 200}
    return json_reply(body | {"metadata": metadata})


def status(name: str) -> Json:
    return {"status": name, "status_code": STATUS_CODES[name]}


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass(frozen=True)
class Peer:
    """Whoever is at the other end of a connection."""

    local: bool = False
    certificate: str | None = None


@dataclass(frozen=True)
class Call:
    request: Request
    peer: Peer
    projects: tuple[str, ...] | None
    """The only projects that the caller may use, if it is restricted."""

    def parameter(self, name: str, default: str = "") -> str:
        return query_of(self.request).get(name, [""])[0] or default

    @property
    def project(self) -> str:
        return self.parameter("project", "default")

    @property
    def recursion(self) -> int:
        return int(self.parameter("recursion", "0"))

    def json(self) -> Json:
        try:
            body = json.loads(self.request.body)
        except ValueError as error:
            raise LxdError(400, str(error)) from error
        if not isinstance(body, dict):
            raise LxdError(400, "json: cannot unmarshal the body into an object")
        return body

    def collection(self, path: str, items: dict[str, Json]) -> Reply:
        """Objects or their URLs, as the request asks."""
        if self.recursion:
            return sync(list(items.values()))
        return sync([f"/1.0/{path}/{name}" for name in items])
