"""etcd and S3 together, and a controller whose nodes are processes on this machine."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import Controller, Model, Result, eventually, processes
from harness.api import Api
from harness.client import Argument
from rigs.ha.etcd import PASSWORD, Etcd
from rigs.ha.link import Network
from rigs.ha.s3 import KEYS, S3

SECRETS = {**KEYS, "COVEN_ETCD_PASSWORD": PASSWORD}


class Servers(ExitStack):
    """Use it in a `with` block, which starts them."""

    def __init__(self, directory: Path, secure: bool = False, network: Network | None = None):
        super().__init__()
        self.etcd = Etcd(directory / "etcd", secure=secure, network=network)
        self.s3 = S3(directory / "s3")

    def __enter__(self) -> Servers:
        with ExitStack() as started:
            for server in (self.etcd, self.s3):
                started.callback(server.close)
                server.start()
            self.push(started.pop_all())
        return self

    def flags(self) -> list[Argument]:
        return [*self.etcd.flags(), *self.s3.flags()]


class Cluster:
    def __init__(self, controller: Controller) -> None:
        self.controller, self.client = controller, controller.client

    def enable(self, servers: Servers, *flags: Argument) -> Result:
        own = ("-c", self.controller.name)
        return self.client.run("enable-ha", *own, *servers.flags(), *flags, env=SECRETS)

    def nodes(self) -> dict[int, Any]:
        name = self.controller.name
        shown = self.client.json("show-controller", name)[name].get("controller-nodes", {})
        return {int(number): node for number, node in shown.items()}

    def spread(self) -> dict[int, Any]:
        """Waits until the models have come to rest on the nodes that are up."""

        def at_rest() -> dict[int, Any] | None:
            nodes = self.nodes()
            loads = [len(node["models"]) for node in nodes.values() if node["status"] == "up"]
            is_even = sum(loads) == len(self.controller.models) and max(loads) - min(loads) <= 1
            return nodes if is_even else None

        return eventually(at_rest, "the models to spread")

    def holder(self, model: Model) -> int:
        return next(
            number for number, node in self.spread().items() if model.name in node["models"]
        )

    def state(self, node: int) -> Path:
        return self.controller.directory / (f"nodes/{node}/state" if node else "state")

    def pid(self, node: int) -> int | None:
        serving = ("serve", str(self.state(node)))
        return next((it.pid for it in self.client.processes() if it.arguments[1:] == serving), None)

    def kill(self, node: int) -> None:
        pid = self.pid(node)
        assert pid, f"node {node} is not running"
        processes.kill(pid)

    def api(self, node: int, token: str | None = None) -> Api:
        """A caller who reaches only one node, by default as the client's own user."""
        api = Api(self.controller, token or self.controller.account()["token"])
        api.address = (self.state(node) / "listen").read_text().strip()
        return api
