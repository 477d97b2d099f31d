"""A charm in the old style, on the unmodified charmhelpers."""

import json
import shutil
import sys

from harness import REPOSITORY
from harness.recorder import leader_and_others

HOOKS = """install config-changed leader-elected leader-settings-changed cluster-relation-joined
cluster-relation-changed db-relation-changed db-relation-departed"""


def test_a_charm_on_charmhelpers(model, charm, tmp_path):
    classic = shutil.copytree(REPOSITORY / "tests/e2e/charms/classic", tmp_path / "classic")
    # This Python has the library installed, as the machine's would.
    script = classic / "hooks/hooks.py"
    script.write_text(script.read_text().replace("/usr/bin/env python3", sys.executable))
    for hook in HOOKS.split():
        (classic / "hooks" / hook).symlink_to("hooks.py")
    db = charm("db", hooks={"*-created": "relation-set url=sql://db"}, provides={"db": "sql"})
    model.run("deploy", classic, "-n", 2, "--config", f"reports={tmp_path}")
    model.run("deploy", db, "--to", 0)
    model.run("integrate", "classic", "db")
    app = model.wait()["applications"]["classic"]
    assert (app["version"], app["application-status"]["message"]) == ("1.10", "ready")
    leader, follower = leader_and_others(model, "classic")
    assert app["units"][follower]["open-ports"] == ["8080/tcp"]

    def report():
        return json.loads((tmp_path / follower.replace("/", "-")).read_text())

    address = model.instance(follower)["address"]
    expected = {
        "address": address,
        "primary": address,
        "private": address,
        "versions": [True, True, False],
        "leader": {"word": "first"},
        "expected": [leader],
        "peers": [[leader, "no\n007"]],
        "urls": ["sql://db"],
        "unknown": None,
        "words": [[None, "first"]],
        "departed": None,
    }
    assert report() == expected

    model.run("config", "classic", "word=second")
    model.run("remove-unit", "db/0")
    model.wait()
    assert report() == expected | {
        "leader": {"word": "second"},
        "urls": [],
        "words": [[None, "first"], ["first", "second"]],
        "departed": ["db/0"],
    }
