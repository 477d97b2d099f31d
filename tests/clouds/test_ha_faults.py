"""A cluster under load, while its nodes and etcd's members are killed, paused and cut off.

`COVEN_FAULTS=200` makes a long run, and `COVEN_SEED` chooses the faults.
"""

import os
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from random import Random

import pytest

from clouds.history import History, Operation
from clouds.storm import NODES, Storm, plan
from harness import Client, eventually
from rigs.ha.cluster import Cluster, Servers
from rigs.ha.link import Network

SEED = int(os.environ.get("COVEN_SEED", "1"))
COUNT = int(os.environ.get("COVEN_FAULTS", "7"))

pytestmark = pytest.mark.xdist_group("storm")


@contextmanager
def storm_in(directory, **environment):
    with closing(Network()) as network, Servers(directory, network=network) as servers:
        coven = Client()
        coven.env |= environment
        try:
            yield Storm(Cluster(coven.bootstrap()), servers, network, directory)
        finally:
            for log in coven.data.rglob("controller.log"):
                print(f"--- {log}", *log.read_text().splitlines()[-15:], sep="\n")
            coven.close(check=False)


def test_no_fault_loses_a_write_or_turns_back_a_read(tmp_path):
    with storm_in(tmp_path) as storm:
        done = Counter()
        with storm.load():
            for faults, seconds in plan(Random(SEED), COUNT):
                with ExitStack() as stack:
                    for kind, number in faults:
                        stack.enter_context(storm.fault(kind, number))
                    time.sleep(seconds)
                done.update(kind for kind, _ in faults)
                before = len(storm.history.writes)
                eventually(lambda before=before: len(storm.history.writes) > before + 5, "writes")
        for read in storm.readers():
            eventually(read, "a last read")
        history = storm.history
        print(f"seed {SEED}: {done}, {len(history.writes)} writes, {len(history.reads)} reads")
        assert list(history.violations()) == []
        for model in storm.models:
            check_settled(storm, model)


def check_settled(storm, model):
    status = model.wait()
    units = status["applications"]["app"]["units"]
    assert set(units) == storm.units[model.name]
    last = "-".join(model.run("config", "app", f"n{node}").stdout.strip() for node in NODES)
    for unit, shown in model.json("show-unit", *units).items():
        seen = (storm.notes / f"{model.name}.{unit.split('/')[1]}").read_text().split()
        assert seen[-1] == last, f"{unit} has not seen the last config"
        bag = shown["relation-info"][0]["local-unit"]["data"]
        assert {f"saw-{each}" for each in seen} <= set(bag), f"a write of {unit} was lost"

    def has_one_instance_each():
        listed = model.controller.dev_cloud("GET", f"/v1/machines?coven-model={model.uuid}")
        recorded = [machine["instance-id"] for machine in model.status()["machines"].values()]
        return sorted(each["id"] for each in listed["machines"]) == sorted(recorded)

    eventually(has_one_instance_each, "one instance for each machine")


def test_without_fencing_the_same_checks_fail(tmp_path):
    with storm_in(tmp_path, COVEN_UNFENCED="1") as storm:
        model = storm.models[0]
        victim = storm.cluster.holder(model)
        other = iter([(victim + 1) % len(NODES)] * 1000)
        with storm.fault("cut node from etcd", victim):
            began, change = time.monotonic(), {"application": "app", "set": {"n0": "1"}}
            node, _ = storm.insist(other, f"{storm.paths[model.name]}/configure", change)
            storm.history.wrote(f"{model.name}/n0", 1, node, began)
            storm.read_model(model, victim)
        assert list(storm.history.violations()) == [
            f"a lost write, or a stale read: node {victim} gave 0 for {model.name}/n0 "
            "after 1 was acknowledged"
        ]


def test_the_checker_allows_only_what_overlaps():
    history = History()
    history.writes = [Operation("a", 1, 0, began=1, ended=9)]
    history.reads = [Operation("a", 1, 0, 2, 4), Operation("a", 0, 1, 3, 5)]
    assert list(history.violations()) == []
    history.reads += [Operation("a", 0, 2, 6, 7), Operation("a", 0, 2, 10, 11)]
    assert [each.split(":")[0] for each in history.violations()] == [
        "a read went back in time",
        "a lost write, or a stale read",
    ]
