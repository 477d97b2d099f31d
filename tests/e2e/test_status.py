"""What `status`, `machines`, `wait`, `why` and `show-status-log` print."""

import json
import os
import re
import subprocess

import jubilant
import pytest
import yaml

from harness import BIN, Charm
from harness.problems import MASKS

# One worker deploys the `site`, and not each of them.
pytestmark = pytest.mark.xdist_group("status")

TIMELESS = {
    r"\d\d \w{3} \d{4}": "[DATE]",
    r"zone-[abc]": "[ZONE]",
    r"(?<=\S) {2,}": "  ",
}


@pytest.fixture(scope="module")
def site(shared_controller, tmp_path_factory):
    """A settled model that these tests only read. `web` is blocked, and shares a machine."""
    charms = tmp_path_factory.mktemp("charms")
    start = "application-version-set 16.4.1-0ubuntu0.24.04; open-port 5432; open-port 5433"
    db = Charm(
        charms,
        "db",
        {"start": f"{start}; status-set active 'accepting connections'"},
        provides={"db": "sql"},
        peers={"replicas": "wal"},
    )
    blocked = r"""status-set blocked "$(printf 'needs a\n\033[2Jcertificate')" """
    web = Charm(charms, "web", {"start": blocked}, requires={"db": "sql"})
    model = shared_controller.add_model("site", "--config", "update-status-hook-interval=24h")
    # The `model` fixture of a later test must not take it for one of its own.
    shared_controller.models.remove(model)
    model.run("deploy", db)
    model.wait()
    model.run("add-unit", "db")
    model.run("deploy", web, "--to", 0)
    model.run("integrate", "db", "web")
    model.wait()
    model.listed()
    yield model
    shared_controller.models.append(model)
    model.destroy("--force")


def instances(model):
    machines = model.status()["machines"].items()
    return {machine["instance-id"]: f"[INSTANCE-{number}]" for number, machine in machines}


def test_tables(site, snapshot):
    results = [
        site.run("status", "--relations"),
        site.run("status", "db/1"),
        site.run("status", "blocked"),
        site.run("status", "nothing"),
        site.run("machines"),
        site.fails("status", "Db"),
        site.fails("show-machine", 7),
    ]
    snapshot(*results, masks=instances(site) | TIMELESS)


def test_jubilant_reads_the_json_and_the_yaml_is_the_same(site):
    text = site.run("status", "--format", "json").stdout
    assert "null" not in text
    status = jubilant.Status._from_dict(json.loads(text))
    assert jubilant.all_active(status, "db") and jubilant.all_blocked(status, "web")
    assert jubilant.all_agents_idle(status)
    db = status.apps["db"]
    assert (db.charm, db.version) == ("local:db-0", "16.4.1-0ubuntu0.24.04")
    assert {name: [r.related_app for r in ends] for name, ends in db.relations.items()} == {
        "db": ["web"],
        "replicas": ["db"],
    }
    assert [(unit.leader, unit.machine) for unit in db.units.values()] == [
        (True, "0"),
        (False, "1"),
    ]
    assert db.units["db/0"].open_ports == ["5432/tcp", "5433/tcp"]
    machine = status.machines["1"]
    assert (machine.juju_status.current, machine.machine_status.current) == ("started", "running")
    assert machine.dns_name == db.units["db/1"].public_address == site.instance(1)["address"]

    as_json, as_yaml = json.loads(text), yaml.safe_load(site.run("status", "--format=yaml").stdout)
    assert as_yaml.pop("controller").keys() == as_json.pop("controller").keys()
    assert as_yaml == as_json
    assert site.json("show-machine", 1)["machines"] == {"1": as_json["machines"]["1"]}


def test_times_are_local_unless_asked_for_in_utc(site):
    def since(*flags):
        status = site.json("status", *flags, env={"TZ": "IST-5:30"})
        return status["model"]["model-status"]["since"]

    assert re.fullmatch(r"\d\d \w{3} \d{4} \d\d:\d\d:\d\d\+05:30", since())
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ", since("--utc"))


def test_colour_changes_nothing_but_colour(site):
    plain, coloured = site.run("machines").stdout, site.run("machines", "--color").stdout
    assert "\x1b" not in plain and "\x1b[32mstarted" in coloured
    assert re.sub(r"\x1b\[\d+m", "", coloured) == plain
    assert "\x1b" not in site.run("status", "--no-color", env={"CLICOLOR_FORCE": "1"}).stdout
    assert site.fails("status", "--color", "--format=json").returncode == 2


def test_a_terminal_gets_colour_and_is_redrawn(site):
    ours, theirs = os.openpty()
    command = [BIN / "coven", "status", "-m", site.full_name, "--watch", "0.1s"]
    with subprocess.Popen(command, env=site.client.env | {"TERM": "xterm"}, stdout=theirs) as watch:
        os.close(theirs)
        shown = b""
        try:
            while shown.count(b"\x1b[2J") < 3:
                shown += os.read(ours, 1 << 16)
        finally:
            watch.kill()
            os.close(ours)
    for frame in shown.split(b"\x1b[H\x1b[2J")[1:3]:
        assert frame.startswith(b"Model ") and b"\x1b[31mblocked" in frame


def test_why_and_the_status_log(site, snapshot):
    why = site.run("why", "db/1").stdout
    evidence, timeline, verdict = why.split("\n\n")
    assert "running start hook" in timeline
    results = [
        site.run("show-status-log", "db/1", "--type", "workload"),
        site.run("show-status-log", "db/1", "--type", "workload", "-n", 1),
        site.run("why"),
        site.fails("why", "dv"),
        site.fails("show-status-log", 0, "--type", "workload"),
    ]
    snapshot(evidence, verdict, *results, masks=MASKS | TIMELESS)
    log = site.json("show-status-log", 0, "--days", 1)
    assert {(each["type"], each["status"]) for each in log} >= {
        ("juju-machine", "started"),
        ("machine", "running"),
    }
    assert site.json("show-status-log", 0, "--from-date", "2999-01-01") == []


def test_wait_refuses_a_pattern_that_matches_nothing(site):
    assert "nothing matches dv" in site.fails("wait", "dv").stderr


def test_wait_rides_out_a_restart_of_the_controller(controller, charm, tmp_path):
    model, done = controller.add_model(), tmp_path / "done"
    model.run("deploy", charm(hooks={"install": f"until [ -e {done} ]; do sleep 0.1; done"}))
    # A request that the kill cuts off is tried again for this long before `wait` hears of it.
    patience = {"COVEN_TIMEOUT": "30s"}
    with controller.client.start("wait", "-m", model.full_name, env=patience) as wait:
        assert wait.stderr.readline().startswith("Waiting for ")
        controller.kill()
        assert "Waiting for the controller\n" in iter(wait.stderr.readline, "")
        controller.start()
        done.touch()
        assert wait.stderr.read().endswith("has settled.\n")
        assert wait.wait() == 0
    assert model.unit("app/0")["workload-status"]["current"] == "active"
