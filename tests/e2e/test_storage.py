"""Filesystem storage: its hooks, tools and commands, and what may be deleted."""

from harness.charms import Charm
from harness.recorder import Recorder
from harness.waiting import eventually

STORAGE = {
    "data": {"type": "filesystem", "location": "/srv/data", "minimum-size": "1M"},
    "logs": {"type": "filesystem", "multiple": {"range": "0-3"}},
    "wal": {"type": "block", "multiple": {"range": "0+"}},
}

HOOKS = {
    "*-storage-attached": 'echo "$JUJU_STORAGE_ID $JUJU_STORAGE_KIND" >"$JUJU_STORAGE_LOCATION/id"',
    "*-storage-detaching": 'storage-list | grep "$JUJU_STORAGE_ID" >"$(storage-get location)/left"',
}

MASKS = {r"/tmp/cv-\S+/root": "[MACHINE]", r"\d+ [GM]iB +": "[SIZE]  ", r"  +": "  "}


def stages(model):
    listed = model.json("storage").get("storage", {})
    return {name: each["status"]["current"] for name, each in listed.items()}


def test_the_life_of_storage(model, tmp_path, snapshot):
    app = Recorder(model, tmp_path, hooks=HOOKS, storage=STORAGE)
    model.run("deploy", app.charm, "--storage", "logs=rootfs,1,2M")
    status = model.wait()
    root = model.root("app/0")
    data, logs = root / "srv/data", root / "var/lib/juju/storage/logs"
    assert app.news("app/0")[:3] in (
        ["data-storage-attached", "logs-storage-attached", "install"],
        ["logs-storage-attached", "data-storage-attached", "install"],
    )
    assert (data / "id").read_text() == "data/0 filesystem\n"
    attachment = status["storage"]["storage"]["data/0"]["attachments"]["units"]["app/0"]
    assert attachment == {"machine": "0", "location": str(data), "life": "alive"}
    assert model.json("show-storage", "data/0") == {
        "data/0": status["storage"]["storage"]["data/0"]
    }

    too_many = '1 ERROR storage "logs" allows a count of at most 3, not 4'
    app.check(
        "app/0",
        ("storage-list --format=json", '["data/0","logs/1"]'),
        ("storage-list logs", "logs/1"),
        ("storage-get -s data/0 --format=json", f'{{"kind":"filesystem","location":"{data}"}}'),
        ("storage-get location", "2 ERROR no storage instance specified"),
        (
            "storage-get -s data/9",
            '2 ERROR invalid value "data/9" for option -s: storage not found',
        ),
        ("storage-add logs", ""),
        ("storage-add logs=2", too_many),
        ("storage-add cache", '1 ERROR charm storage "cache" not found'),
    )
    shown = [model.run("add-storage", "app/leader", "logs")]
    model.wait()
    assert app.news("app/0") == ["config-changed", *["logs-storage-attached"] * 2]
    shown += [
        model.fails("add-storage", "app/0", "logs"),
        model.fails("add-storage", "app/0", "wal=1G"),
        model.fails("detach-storage", "logs/1", "data/0"),
        model.fails("remove-storage", "logs/1"),
        model.fails("show-storage", "logs/9"),
        model.fails("deploy", app.charm, "other", "--to", "0"),
        model.fails("remove-unit", "app/0", "--release-storage"),
        model.run("detach-storage", "logs/1"),
    ]
    model.wait()
    snapshot(*shown, model.run("storage"), model.run("storage-pools"), masks=MASKS)
    assert "logs/1" in model.run("status", "--storage").stdout
    assert (logs / "1/left").read_text() == "logs/1\n"

    model.run("remove-storage", "logs/1", "logs/2", "--force")
    model.run("remove-storage", "logs/3", "--force", "--no-destroy")
    model.wait()
    assert app.news("app/0") == ["logs-storage-detaching"] * 3
    assert stages(model) == {"data/0": "attached"}
    assert [each.name for each in logs.iterdir()] == ["3"]


def test_removals_delete_only_what_coven_made(model, tmp_path, charm):
    model.run("deploy", charm("host"))
    model.wait()
    root = model.root(0)
    (root / "srv/found").mkdir(parents=True)
    (root / "srv/found/precious").touch()
    (root / "srv/blocked").touch()
    places = ("made", "found", "blocked")
    storage = {name: {"type": "filesystem", "location": f"/srv/{name}"} for name in places}
    app = Recorder(model, tmp_path, hooks=HOOKS, storage=storage)
    model.run("deploy", app.charm, "--to", 0)

    eventually(lambda: stages(model)["blocked/0"] == "error", "the file to be in the way")
    assert "cannot make /srv/blocked: File exists" in model.run("storage").stdout
    assert "cannot make /srv/blocked: File exists" in model.run("why").stdout
    assert [problem["code"] for problem in model.json("status")["problems"]] == ["unit-stalled"]
    assert "install" not in app.charm.hooks("app/0")
    (root / "srv/blocked").unlink()
    model.wait()
    app.news("app/0")

    model.run("remove-unit", "app/0", "--destroy-storage")
    model.wait()
    detaching = [f"{name}-storage-detaching" for name in sorted(places)]
    assert app.news("app/0") == [*detaching, "stop", "remove"]
    assert [each.name for each in (root / "srv").iterdir()] == ["found"]
    assert (root / "srv/found/precious").exists()
    assert stages(model) == {}

    model.run("add-unit", "app", "--to", 0)
    model.wait()
    model.run("remove-application", "app")
    model.wait()
    assert set(stages(model).values()) == {"detached"}
    assert (root / "srv/made/id").exists()
    model.run("remove-application", "host")
    assert model.wait()["storage"] == {}


def test_what_coven_lacks_is_refused_before_anything_changes(model, charm, snapshot):
    app = charm(storage=STORAGE, provides={"db": "sql"})
    refusals = [
        model.fails("deploy", app, *flags)
        for flags in (
            ("--storage", "data=ebs,10G"),
            ("--storage", "wal=1G"),
            ("--storage", "date=1G"),
            ("--storage", "data=2"),
            ("--attach-storage", "data/0"),
            ("--bind", "alpha db=dmz"),
            ("--bind", "bd=alpha"),
            ("--constraints", "spaces=dmz"),
        )
    ]
    refusals.append(model.fails("deploy", charm("osd", storage={"disk": {"type": "block"}})))
    refusals.append(model.fails("expose", "app", "--to-spaces", "dmz"))
    snapshot(*refusals)
    assert not model.status()["applications"]

    model.run("deploy", app, "--bind", "alpha db=alpha", "--constraints", "spaces=alpha")
    model.run("expose", "app", "--to-spaces", "alpha")
    exposed = model.wait()["applications"]["app"]["exposed-endpoints"]
    assert exposed == {"": {"expose-to-spaces": ["alpha"]}}
    [space] = model.json("spaces")["spaces"]
    assert (space["name"], len(space["subnets"])) == ("alpha", 1)


def test_a_refresh_adds_storage_and_moves_none(model, tmp_path):
    data = {"data": {"type": "filesystem"}}
    hooks = {"upgrade-charm": 'test -d "$(storage-get -s "$(storage-list cache)" location)"'}
    old = Charm(tmp_path / "old", storage=data)
    moved = Charm(tmp_path / "moved", storage={"data": STORAGE["data"]})
    new = Charm(tmp_path / "new", hooks=hooks, storage={**data, "cache": STORAGE["logs"]})
    model.run("deploy", old)
    model.wait()
    assert "wants it at /srv/data" in model.fails("refresh", "app", "--path", moved).stderr
    model.run("refresh", "app", "--path", new, "--storage", "cache=1", "--trust")
    model.wait()
    assert new.hooks("app/0") == ["cache-storage-attached", "upgrade-charm", "config-changed"]
    assert stages(model) == {"data/0": "attached", "cache/1": "attached"}
    assert model.json("config", "app", "trust") is True
