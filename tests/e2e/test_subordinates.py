"""Subordinates: one unit beside each principal, which sees only that one."""

import json

import jubilant

from harness.charms import Charm
from harness.recorder import Recorder
from harness.waiting import eventually

ATTACHES = {
    "juju-info": {"interface": "juju-info", "scope": "container"},
    "logs": {"interface": "logs", "scope": "container"},
}


def placed(status):
    """Each principal unit, with the names of its subordinates."""
    units = (app.get("units", {}).items() for app in status["applications"].values())
    return {name: list(unit.get("subordinates", {})) for items in units for name, unit in items}


def test_a_subordinate_follows_its_principals(model, tmp_path):
    web = Recorder(model, tmp_path, "web", provides={"logs": "logs"})
    db = Recorder(model, tmp_path, "db")
    sub = Recorder(model, tmp_path, "sub", subordinate=True, requires=ATTACHES, peers={"all": "p"})
    model.run("deploy", web.charm, "-n", 2)
    model.run("deploy", sub.charm)
    model.run("deploy", db.charm, "--to", 0)
    model.run("integrate", "web", "sub")
    model.run("integrate", "db", "sub")
    status = model.wait()
    [first], [second], [third] = (placed(status)[name] for name in ("web/0", "web/1", "db/0"))
    assert {first, second, third} == {"sub/0", "sub/1", "sub/2"}
    assert list(status["machines"]) == ["0", "1"]
    assert "units" not in status["applications"]["sub"]
    assert status["applications"]["sub"]["subordinate-to"] == ["db", "web"]
    assert "machine" not in model.unit("web/0")["subordinates"][first]
    parsed = jubilant.Status._from_dict(status)
    assert jubilant.all_active(parsed)
    assert set(parsed.get_units("sub")) == {first, second, third}
    table = model.run("status", "web/1").stdout.replace("*", "")
    rows = [line.split("  active")[0].rstrip() for line in table.splitlines() if " idle " in line]
    assert rows == ["web/1", f"  {second}"]

    def outside_peers(news):
        return [line for line in news if "-relation-" in line and not line.startswith("all-")]

    assert outside_peers(db.news("db/0")) == []
    assert outside_peers(sub.news(third)) == [
        "juju-info-relation-created db []",
        "juju-info-relation-joined db/0 [db/0]",
        "juju-info-relation-changed db/0 [db/0]",
    ]
    assert outside_peers(web.news("web/0")) == [
        "logs-relation-created sub []",
        f"logs-relation-joined {first} [{first}]",
        f"logs-relation-changed {first} [{first}]",
    ]
    *printed, stranger, goals = sub.run(
        first,
        "echo $JUJU_PRINCIPAL_UNIT $JUJU_MACHINE_ID",
        "relation-list -r $(relation-ids logs)",
        "relation-ids juju-info",
        "relation-list -r $(relation-ids all) | wc -l",
        "relation-get -r $(relation-ids logs) - web/1",
        "goal-state --format json",
    )
    assert [result.stdout for result in printed] == ["web/0 0\n", "web/0\n", "", "2\n"]
    assert stranger.stderr == "ERROR permission denied\n"
    goals = json.loads(goals.stdout)
    assert list(goals["units"]) == [first]
    assert {name: list(far) for name, far in goals["relations"].items()} == {
        "logs": ["web", "web/0"]
    }
    [shown] = model.json("show-unit", "web/1")["web/1"]["relation-info"]
    assert list(shown["related-units"]) == [second]

    assert "is a subordinate" in model.fails("remove-unit", first).stderr
    assert model.run("remove-unit", "web/1", "--dry-run").stdout.splitlines() == [
        f"will remove {what}" for what in (f"unit {second}", "unit web/1", "machine 1")
    ]
    sub.news(second), sub.news(third)
    model.run("remove-unit", "web/1")
    model.run("remove-relation", "db", "sub")
    status = model.wait()
    assert placed(status) == {"db/0": [], "web/0": [first]}
    assert list(status["machines"]) == ["0"]
    for unit, endpoint in ((second, "logs"), (third, "juju-info")):
        assert sub.news(unit)[-2:] == ["stop", "remove"]
        assert f"{endpoint}-relation-broken" in sub.charm.hooks(unit)

    model.run("integrate", "db", "sub")
    model.run("remove-application", "web", "--force")
    assert placed(model.wait()) == {"db/0": ["sub/3"]}
    model.run("remove-application", "sub")
    assert placed(model.wait()) == {"db/0": []}


def test_what_a_subordinate_cannot_do(model, charm):
    sub = charm("sub", subordinate=True, requires=ATTACHES, series=["jammy"])
    model.run("deploy", charm("web", series=["noble"], provides={"logs": "logs"}), "-n", 0)
    model.run("deploy", charm("plain", requires={"logs": ATTACHES["logs"]}), "-n", 0)
    refusals = [
        model.fails("deploy", sub, *flags).stderr
        for flags in (("-n", 2), ("--to", "zone=zone-a"), ("--constraints", "mem=1G"))
    ]
    model.run("deploy", sub)
    refusals += [
        model.fails("add-unit", "sub").stderr,
        model.fails("set-constraints", "sub", "mem=1G").stderr,
    ]
    assert all('"sub" is a subordinate' in refusal for refusal in refusals), refusals
    assert "bases must match" in model.fails("integrate", "web", "sub").stderr
    assert "must be a subordinate" in model.fails("integrate", "web", "plain").stderr
    status = model.status()
    assert (status["machines"], placed(status)) == ({}, {})
    assert model.json("show-application", "sub")["sub"]["principal"] is False


def test_a_refreshed_subordinate_must_suit_its_principals(model, charm, tmp_path):
    about = {"subordinate": True, "requires": ATTACHES}
    model.run("deploy", charm("sub", series=["jammy", "noble"], **about), "--base", "ubuntu@22.04")
    model.run("deploy", charm("web", series=["noble"]), "-n", 0)
    model.run("integrate", "web", "sub")
    refreshing = ("refresh", "sub", "--path", Charm(tmp_path, "sub", series=["jammy"], **about))
    assert 'ubuntu@24.04, which "web" runs on' in model.fails(*refreshing).stderr
    model.run(*refreshing, "--force-base")
    assert model.status()["applications"]["sub"]["charm"] == "local:sub-1"


def test_a_principal_says_what_storage_is_in_its_subordinates_way(model, charm):
    storage = {"data": {"type": "filesystem", "location": "/srv/data"}}
    model.run("deploy", charm("sub", subordinate=True, requires=ATTACHES, storage=storage))
    model.run("deploy", charm("web"))
    for command in ("integrate", "remove-relation"):
        model.run(command, "web", "sub")
        model.wait()
    model.run("integrate", "web", "sub")
    advice = "`coven remove-storage data/0`"
    eventually(lambda: advice in model.unit("web/0")["juju-status"]["message"], "the advice")
    model.run("remove-storage", "data/0")
    assert placed(model.wait()) == {"web/0": ["sub/1"]}
