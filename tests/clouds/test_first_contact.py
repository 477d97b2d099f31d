"""Machines that the cloud has started, and that a real network keeps from their controller."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from clouds.cloud import Cloud
from clouds.marks import on
from clouds.netns import ClientIn, Lab, Lan
from harness import PATIENCE
from harness.plugin import FAILED
from harness.problems import MASKS, diagnosis, until_clear
from rigs.hop import Hop
from rigs.rig import Reply

CONTROLLER = "192.0.2.5"
ROUTER = "198.51.100.1"


def address(machine):
    return f"198.51.100.{10 + machine}"


class Site:
    """A router between the controller's network and the machines', who each have a namespace."""

    def __init__(self, lab, stack, rig, scratch):
        self.lab, self.stack, self.rig, self.scratch = lab, stack, rig, scratch
        self.router, self.home = lab.namespace(), lab.namespace()
        self.router.forward_packets()
        Lan(self.router, "192.0.2.1/24").attach(self.home, CONTROLLER, route="198.51.100.0/24")
        self.lan = Lan(self.router, f"{ROUTER}/24")

    def model(self, client, machines, *flags):
        controller = client.bootstrap("dev", "--listen", f"{CONTROLLER}:17070", *flags)
        cloud = self.cloud = Cloud(self.rig, controller, self.scratch)
        self.stack.callback(cloud.close, destroy=False)
        self.home.borrow(cloud.proxy.url)
        cloud.define()
        model = cloud.add_model("--config", "agent-timeout=1s")
        hosts = [self.lab.namespace() for _ in range(machines)]
        for number, host in enumerate(hosts):
            self.lan.attach(host, address(number), route="192.0.2.0/24")
            # A machine can reach its own cloud, to which MAAS's report their first boot.
            host.borrow(self.rig.url)
        places = {}

        def is_placed(instance):
            for number, machine in model.status()["machines"].items():
                places[machine["instance-id"]] = hosts[int(number)].path
            return instance.id in places

        model.booter.may_boot = is_placed
        model.booter.netns = lambda instance: places[instance.id]
        return model

    def block(self, machine, verdict):
        rule = f"ip saddr {address(machine)} ip daddr {CONTROLLER} tcp dport 17070 {verdict}"
        return self.router.add_rules("forward", rule)


@pytest.fixture
def site(rig, tmp_path):
    with Lab() as lab, ExitStack() as stack:
        yield Site(lab, stack, rig, tmp_path)


@pytest.fixture
def coven(request, site):
    """A user on the controller's network."""
    client = ClientIn(site.home)
    yield client
    passed = not request.node.stash.get(FAILED, False)
    try:
        for controller in client.controllers:
            for model in list(controller.models) if passed else []:
                model.destroy("--force")
    finally:
        site.stack.close()
        client.close(check=passed)


def masks(rig):
    return {"|".join(rig.zones()): "[ZONE]", r"\*": " "} | MASKS


def until_up(model, *machines):
    model.run("wait", "--timeout", f"{PATIENCE:.0f}s", *machines)
    model.listed()


def test_two_of_four_nodes_cannot_reach_the_controller(rig, site, coven, charm, snapshot):
    blocks = [site.block(machine, "drop") for machine in (1, 3)]
    model = site.model(coven, 4)
    model.run("deploy", charm(), "-n", 4)
    until_up(model, 0, 2)
    snapshot(diagnosis(model, {"connection-timed-out": ["1", "3"]}), masks=masks(rig))
    assert f"{CONTROLLER}:17070 timed out" in model.run("why", "app/3").stdout

    for block in blocks:
        site.router.remove_rules(block)
    assert until_clear(model)["applications"]["app"]["application-status"]["current"] == "active"
    model.converge(4)


def set_clocks_back(client, directory):
    """Makes it 1970 for the `curl` of each machine whose address names a file in `directory`."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
    if not library:
        pytest.skip("a wrong clock needs libfaketime")
    wrong = f"LD_PRELOAD={library} FAKETIME='@1970-01-02 00:00:00' FAKETIME_DONT_FAKE_MONOTONIC=1"
    curl = directory / "curl"
    curl.write_text(
        f'#!/bin/sh\n[ -e "{directory}/$COVEN_ADDRESS" ] && export {wrong}\n'
        f'exec {shutil.which("curl")} "$@"\n'
    )
    curl.chmod(0o755)
    client.env["PATH"] = f"{directory}:{client.env['PATH']}"


@on("lxd")
def test_each_way_of_failing_is_told_apart(rig, site, coven, snapshot, tmp_path):
    (clocks := tmp_path / "clocks").mkdir()
    set_clocks_back(coven, clocks)
    with site.router.entered():
        impostor = Hop(ROUTER, lambda request: Reply(200), rig.proxy_tls().accept)
    site.stack.enter_context(closing(impostor))
    divert = f"ip saddr {address(3)} tcp dport 17070 dnat to {impostor.url.split('//')[1]}"
    faults = [
        site.block(1, "reject with icmp host-unreachable"),
        site.block(2, "reject with tcp reset"),
        site.router.add_rules("prerouting", divert, kind="nat"),
    ]
    model = site.model(coven, 5)
    place = model.booter.netns

    def place_and_set_clock(instance):
        if model.status()["machines"]["4"]["instance-id"] == instance.id:
            (clocks / instance.addresses[0]).touch()
        return place(instance)

    model.booter.netns = place_and_set_clock
    model.run("add-machine", "-n", 5)
    until_up(model, 0)
    expected = {
        "no-route": ["1"],
        "connection-refused": ["2"],
        "tls-failed": ["3"],
        "clock-skew": ["4"],
    }
    snapshot(diagnosis(model, expected), masks=masks(rig))

    for fault in faults:
        site.router.remove_rules(fault)
    for clock in clocks.glob("127.*"):
        clock.unlink()
    model.converge(5)


@on("maas")
def test_a_name_that_does_not_resolve(rig, site, coven, snapshot):
    model = site.model(coven, 1, "--advertise", "controller.invalid")
    model.run("add-machine")
    snapshot(diagnosis(model, {"dns-failed": ["0"]}), masks=masks(rig))
