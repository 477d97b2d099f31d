"""How soon a cluster serves a killed node's models, and how soon it says that etcd is gone."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench.figure import Figure, under
from harness import Charm, Client
from rigs.ha.cluster import Cluster, Servers

KILLS = 5


def measure() -> Iterator[Figure]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(Servers(directory))
        stack.callback((coven := Client()).close, check=False)
        del coven.env["COVEN_TIMEOUT"]
        cluster = Cluster(coven.bootstrap())
        cluster.enable(servers, "-n", 3)
        model = cluster.controller.add_model()
        model.run("deploy", Charm(directory, options={"n": {"type": "int"}}), "-n", 3)
        model.wait()
        served, settled = [], []
        for number in range(KILLS):
            victim, began = cluster.holder(model), time.monotonic()
            cluster.kill(victim)
            model.run("config", "app", f"n={number}")
            served.append(time.monotonic() - began)
            model.wait()
            settled.append(time.monotonic() - began)
            cluster.controller.start()
        print(f"after a kill, served in {served}, and hooks run in {settled}")
        yield under("a killed node's model takes a change, worst of 5 (s)", max(served), 10, "s")

        servers.etcd.kill_member(0)
        servers.etcd.kill_member(1)
        failures = []
        for _ in range(KILLS):
            began = time.monotonic()
            assert "quorum" in model.fails("status").stderr
            failures.append(time.monotonic() - began)
        yield under("without a quorum, a command fails, worst of 5 (s)", max(failures), 5, "s")
