"""Giving an application a new charm."""

import json
import os
import shutil

import yaml

from harness import eventually
from harness.recorder import Recorder

UPGRADE = ["upgrade-charm", "config-changed"]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def edit_metadata(charm, **changes):
    file = charm.path / "metadata.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes))


def test_a_refresh_swaps_files_and_keeps_the_charms_own(model, charm, tmp_path):
    options = {"port": {"type": "string"}}
    app = Recorder(model, tmp_path, options=options, provides={"db": "sql"}, peers={"ring": "r"})
    write(app.charm.path, {"code": "1", "old/a.py": "", "lib/kept": "", "data/seed": ""})
    model.run("deploy", app.charm, "--config", "port=http")
    model.run("deploy", charm("client", requires={"db": "sql"}), "--to", 0)
    model.run("integrate", "app", "client")
    model.wait()
    app.news("app/0")

    home = model.root(0) / "var/lib/juju/agents/unit-app-0/charm"
    outside = tmp_path / "outside"
    write(outside, {"kept": "not the charm's"})
    write(home, {".state": "mine", "data/own": "mine", "old/__pycache__/a.pyc": ""})
    shutil.rmtree(home / "lib")
    (home / "lib").symlink_to(outside)
    for name in ("old", "lib", "data"):
        shutil.rmtree(app.charm.path / name)
    write(app.charm.path, {"code": "2"})

    def refused(*flags):
        return model.fails("refresh", "app", *flags).stderr

    assert "has a local charm" in refused()
    assert "use --switch" in refused("--path", charm("other"))
    edit_metadata(app.charm, provides={}, peers={"mesh": "m"})
    assert 'would break relation "client:db app:db"' in refused("--path", app.charm)
    edit_metadata(app.charm, provides={"db": "sql"})
    config = app.charm.path / "config.yaml"
    config.write_text(config.read_text().replace("string", "int"))
    assert "add --config port=VALUE" in refused("--path", app.charm)
    assert model.wait()["applications"]["app"]["charm"] == "local:app-0"
    assert app.news("app/0") == []

    with model.agent_down(0):
        done = model.run("refresh", "app", "--path", app.charm, "--config", "port=80")
        assert done.stderr == 'Refreshed "app" to local charm "app", revision 1\n'
        assert model.unit("app/0")["upgrading-from"] == "local:app-0"
    status = model.wait()["applications"]["app"]
    assert app.news("app/0") == [*UPGRADE, "mesh-relation-created app []"]
    assert (status["charm"], set(status["relations"])) == ("local:app-1", {"db", "mesh"})
    assert "upgrading-from" not in status["units"]["app/0"]
    texts = [(home / name).read_text() for name in ("code", "revision", ".state", "data/own")]
    assert texts == ["2", "1", "mine", "mine"]
    assert not [name for name in ("old", "lib", "data/seed") if os.path.lexists(home / name)]
    assert (outside / "kept").read_text() == "not the charm's"

    model.run("refresh", "app", "--path", app.charm, "--trust")
    model.wait()
    assert app.news("app/0") == UPGRADE
    assert model.run("config", "app", "trust").stdout.strip() == "true"


def test_a_unit_in_error_waits_unless_it_is_forced(model, tmp_path):
    model.run("model-config", "automatically-retry-hooks=false")
    app = Recorder(model, tmp_path, hooks={"install": "test -e mended"})
    model.run("deploy", app.charm)

    def at_rest_in_error():
        assert "hook failed" in model.fails("wait").stderr
        return model.unit("app/0")

    at_rest_in_error()
    mended = model.root(0) / "var/lib/juju/agents/unit-app-0/charm/mended"
    write(app.charm.path, {"mended": ""})
    assert "--force-units: app/0" in model.run("refresh", "app", "--path", app.charm).stderr
    assert at_rest_in_error()["upgrading-from"] == "local:app-0"
    assert not mended.exists()

    model.run("refresh", "app", "--path", app.charm, "--force-units")
    eventually(lambda: "upgrading-from" not in model.unit("app/0"), "the files to be swapped")
    model.run("resolved", "app/0")
    model.wait()
    assert app.news("app/0") == ["install", "install", "leader-elected", "config-changed", "start"]


def test_a_swap_that_was_cut_short_is_finished_before_any_hook(model, tmp_path):
    app = Recorder(model, tmp_path)
    model.run("deploy", app.charm)
    model.wait()
    home = model.root(0) / "var/lib/juju/agents/unit-app-0"
    with model.agent_down(0):
        # What a crash leaves in the middle of a swap to some other charm.
        stored = json.loads((home / "charm-files.json").read_text())
        stored["data"] = {"paths": [*stored["data"]["paths"], "stray"], "whole": False}
        write(home, {"charm-files.json": json.dumps(stored), "charm/stray": "", "charm/own": ""})
        (home / "charm/dispatch").unlink()
    app.check("app/0", ("ls | xargs", "config.yaml dispatch metadata.yaml own revision"))
