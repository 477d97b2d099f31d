"""Three nodes and three members of etcd under load, and the faults that can be done to them."""

import hashlib
import itertools
import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path
from random import Random
from typing import Any

from clouds.history import History
from harness import PATIENCE, Charm, Model, processes
from harness.api import receive
from rigs.ha.cluster import Cluster, Servers
from rigs.ha.link import Network

NODES = range(3)
FAULTS = [
    *(f"{deed} {what}" for deed in ("kill", "pause", "isolate") for what in ("node", "etcd")),
    "cut node from etcd",
]

# Each unit notes the config that it has seen, and adds it to its relation data under a new key.
CONFIG_CHANGED = """
    seen=$(config-get n0)-$(config-get n1)-$(config-get n2)
    relation-set -r "$(relation-ids ring)" "saw-$seen=yes"
    echo "$seen" >>{notes}/"$JUJU_MODEL_NAME.${{JUJU_UNIT_NAME#*/}}"
"""


class Storm:
    """Each node has a writer of config in each model. Others scale a model and add users."""

    def __init__(self, cluster: Cluster, servers: Servers, network: Network, directory: Path):
        self.cluster, self.etcd, self.network = cluster, servers.etcd, network
        self.history, self.notes = History(), directory / "notes"
        self.notes.mkdir()
        hooks = {"config-changed": CONFIG_CHANGED.format(notes=self.notes)}
        options = {f"n{node}": {"type": "int", "default": 0} for node in NODES}
        app = Charm(directory, "app", hooks, options, peers={"ring": "ring"})
        self.models = [cluster.controller.add_model() for _ in NODES]
        for model in self.models:
            model.run("deploy", app, "-n", 2)
        self.units = {model.name: {"app/0", "app/1"} for model in self.models}
        self.paths = {model.name: f"/v1/models/{model.uuid}" for model in self.models}
        cluster.enable(servers, "-n", len(NODES))
        self.apis = [cluster.api(node) for node in NODES]
        self._wire_up()
        for model in self.models:
            model.wait()
        self._over = threading.Event()

    def _wire_up(self) -> None:
        """Puts the network between each node and etcd, and before each node."""
        cluster, link = self.cluster, self.network.link
        for node in NODES:
            door = link(self.apis[node].address, partial(named, f"door{node}"))
            assert (
                self.apis[0].request(
                    "POST", "/v1/locate-node", {"node": node, "addresses": [door]}
                )[0]
                == 200
            )
        cluster.controller.stop()
        for node in NODES:
            file = cluster.state(node) / "cluster.json"
            settings = json.loads(file.read_text())
            ends = partial(named, f"uplink{node}")
            # Each node starts with another member.
            hosts = self.etcd.hosts[node:] + self.etcd.hosts[:node]
            settings["etcd"]["endpoints"] = [f"http://{link(f'{it}:2379', ends)}" for it in hosts]
            file.write_text(json.dumps(settings))
        cluster.controller.start()

    def ask(self, node: int, path: str, body: object, key: str = "") -> tuple[bool, Any]:
        """Says whether it was answered. Any refusal but the cluster's own trouble is a failure."""
        key = key or str(uuid.uuid4())
        with (
            suppress(OSError, HTTPException),
            self.apis[node].send("POST", path, body, idempotency_key=key) as tls,
        ):
            status, reply = receive(tls)
            assert status in (200, 503), f"node {node} answered {path} with {status} {reply}"
            return status == 200, reply
        return False, None

    def insist(self, nodes: Iterator[int], path: str, body: object) -> tuple[int, Any]:
        """Sends one request until some node answers it."""
        key, deadline = str(uuid.uuid4()), time.monotonic() + PATIENCE
        for node in nodes:
            answered, reply = self.ask(node, path, body, key)
            if answered:
                return node, reply
            assert time.monotonic() < deadline, f"{path} was never answered: {reply}"
            time.sleep(0.1)
        raise AssertionError("no node is left")

    def _rounds(self, pause: float) -> Iterator[int]:
        return itertools.takewhile(lambda _: not self._over.wait(pause), itertools.count(1))

    def _configure(self, model: Model, node: int) -> None:
        for number in self._rounds(0.6):
            change, began = (
                {"application": "app", "set": {f"n{node}": str(number)}},
                time.monotonic(),
            )
            self.insist(itertools.repeat(node), f"{self.paths[model.name]}/configure", change)
            self.history.wrote(f"{model.name}/n{node}", number, node, began)

    def _scale(self, model: Model) -> None:
        nodes, path, units = itertools.cycle(NODES), self.paths[model.name], self.units[model.name]
        for number in self._rounds(5):
            if number % 2:
                _, (added,) = self.insist(
                    nodes, f"{path}/add-units", {"application": "app", "count": 1}
                )
                assert added == f"app/{number // 2 + 2}", (
                    "an acknowledged unit was lost, or doubled"
                )
                units.add(added)
            else:
                self.insist(nodes, f"{path}/remove-units", {"units": [added]})
                units.remove(added)

    def _add_users(self) -> None:
        nodes = itertools.cycle(NODES)
        for number in self._rounds(1):
            code, began = hashlib.sha256(b"%d" % number).hexdigest(), time.monotonic()
            user = {"user": f"user{number}", "display-name": "", "code": code}
            self.history.wrote("users", number, self.insist(nodes, "/v1/add-user", user)[0], began)

    def read_model(self, model: Model, node: int) -> bool:
        began, path = time.monotonic(), f"{self.paths[model.name]}/show-application"
        answered, shown = self.ask(node, path, {"application": "app"})
        if answered:
            values = {f"{model.name}/n{it}": shown["config"].get(f"n{it}", 0) for it in NODES}
            self.history.read(values, node, began)
        return answered

    def read_users(self, node: int) -> bool:
        began = time.monotonic()
        answered, users = self.ask(node, "/v1/list-users", {})
        if answered:
            self.history.read({"users": len(users) - 1}, node, began)
        return answered

    def readers(self) -> list[Callable[[], bool]]:
        own = [partial(self.read_model, model, node) for model in self.models for node in NODES]
        return [*own, *(partial(self.read_users, node) for node in NODES)]

    def _keep_reading(self, read: Callable[[], bool]) -> None:
        for _ in self._rounds(0.3):
            read()

    @contextmanager
    def load(self) -> Iterator[None]:
        work: list[Callable[[], None]] = [self._add_users]
        work += [partial(self._configure, model, node) for model in self.models for node in NODES]
        work += [partial(self._scale, model) for model in self.models]
        work += [partial(self._keep_reading, read) for read in self.readers()]
        with ThreadPoolExecutor(len(work)) as pool:
            running = [pool.submit(each) for each in work]
            try:
                yield
            finally:
                self._over.set()
        for each in running:
            each.result()

    @contextmanager
    def fault(self, kind: str, number: int) -> Iterator[None]:
        if kind.startswith("pause"):
            pid = (
                self.cluster.pid(number) if kind == "pause node" else self.etcd.members[number].pid
            )
            assert pid, f"node {number} has ended by itself"
            with processes.frozen(pid):
                yield
            return
        ends = {
            "isolate node": [f"uplink{number}", f"door{number}"],
            "cut node from etcd": [f"uplink{number}"],
            "isolate etcd": [f"etcd{number}"],
        }.get(kind, [])
        for end in ends:
            self.network.cut(end)
        if kind == "kill node":
            self.cluster.kill(number)
        if kind == "kill etcd":
            self.etcd.kill_member(number)
        try:
            yield
        finally:
            self.network.mend(*ends)
            if kind == "kill node":
                self.cluster.controller.start()
            if kind == "kill etcd":
                self.etcd.start_member(number)


def named(name: str, _: bytes) -> set[str]:
    return {name}


def plan(rng: Random, count: int) -> Iterator[tuple[list[tuple[str, int]], float]]:
    """Faults that strike together, and for how long. Every kind comes up before any comes again.

    A lease is 5 s, so some end before it does and some after.
    """
    kinds = itertools.chain.from_iterable(
        rng.sample(FAULTS, len(FAULTS)) for _ in itertools.count()
    )
    while count > 0:
        victims = rng.sample(NODES, min(count, rng.choice([1, 1, 2])))
        count -= len(victims)
        yield [(next(kinds), victim) for victim in victims], rng.choice([0.3, 2, 4.5, 7, 7])
