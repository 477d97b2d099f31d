"""A controller on this machine, and its dev cloud."""

from __future__ import annotations

import http.client
import itertools
import json
import secrets
import socket
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import processes
from harness.model import Model
from harness.waiting import PATIENCE

if TYPE_CHECKING:
    from harness.client import Argument, Client


def loopback_address() -> str:
    return "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))


class Controller:
    def __init__(self, client: Client, name: str) -> None:
        self.client = client
        self.name = name
        self.directory = client.data / "controllers" / name
        self.models: list[Model] = []
        self._numbers = itertools.count(1)

    def add_model(self, name: str | None = None, *arguments: Argument) -> Model:
        """Makes a model, without switching to it. `arguments` may name its cloud, and add flags."""
        name = name or f"m{next(self._numbers)}"
        self.client.run("add-model", name, *arguments, "-c", self.name, "--no-switch")
        self.models.append(Model(self, name))
        return self.models[-1]

    def account(self) -> Any:
        """Its entry in the client's file: `addresses`, `ca-certificate`, `token` and so on."""
        known = json.loads((self.client.data / "controllers.json").read_text())
        return known["controllers"][self.name]

    @property
    def address(self) -> str:
        return str(self.account()["addresses"][0])

    @property
    def pid(self) -> int:
        serving = ("serve", str(self.directory / "state"))
        found = [each.pid for each in self.client.processes() if each.arguments[1:] == serving]
        assert found, f"controller {self.name} is not running"
        return found[0]

    def kill(self) -> None:
        processes.kill(self.pid)

    def stop(self) -> None:
        self.client.run("stop-controller", self.name)

    def start(self) -> None:
        self.client.run("start-controller", self.name)

    def frozen(self) -> AbstractContextManager[None]:
        return processes.frozen(self.pid)

    def log(self) -> str:
        return (self.directory / "controller.log").read_text(errors="replace")

    @property
    def dev_socket(self) -> Path:
        return (self.directory / "dev/api.sock").resolve()

    def dev_cloud(self, method: str, path: str, body: object = None) -> Any:
        """Calls the dev cloud's own API, behind the controller's back."""
        return unix_call(self.dev_socket, method, path, body)


def unix_call(address: Path, method: str, path: str, body: object = None) -> Any:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(PATIENCE)
        connection.sock.connect(str(address))
        payload = None if body is None else json.dumps(body)
        connection.request(method, path, payload, {"content-type": "application/json"})
        reply = connection.getresponse()
        content = reply.read().decode(errors="replace")
    assert reply.status == 200, f"{method} {path} gave {reply.status} {content}"
    return json.loads(content) if "json" in reply.getheader("content-type", "") else content
