"""Relations, peers and leaders, as charms see them."""

import json
import subprocess
import sys

from harness import REPOSITORY, eventually
from harness.recorder import Recorder, leader_and_others, until_exists


def test_a_relation_from_created_to_broken(model, tmp_path):
    last_word = 'relation-get k >"$notes/last"'
    a = Recorder(model, tmp_path, "a", {"*-departed": last_word}, requires={"db": "sql"})
    b = Recorder(model, tmp_path, "b", provides={"db": "sql"})
    model.run("deploy", a.charm)
    model.run("deploy", b.charm)
    model.wait()
    a.news("a/0"), b.news("b/0")
    model.run("integrate", "a", "b")
    model.wait()
    assert a.news("a/0") == [
        "db-relation-created b []",
        "db-relation-joined b/0 [b/0]",
        "db-relation-changed b/0 [b/0]",
    ]

    b.news("b/0")
    write = "relation-set -r 0 k=v gone=x && relation-set -r 0 gone= && relation-set -r 0 --app k=w"
    b.check("b/0", (write, ""), ("relation-get -r db:0 k b/0", "v"))
    assert a.news("a/0") == ["db-relation-changed b [b/0]", "db-relation-changed b/0 [b/0]"]
    assert b.news("b/0") == ["config-changed"]
    b.check("b/0", (write, ""))
    assert a.news("a/0") == []

    address = model.instance("b/0")["address"]
    bag = {"egress-subnets": f"{address}/32", "ingress-address": address, "k": "v"}
    bag["private-address"] = address
    a.check(
        "a/0",
        ("relation-ids db", "db:0"),
        ("relation-list -r 0 --app --format=json", '"b"'),
        ("relation-get -r 0 - b/0 --format=json", json.dumps(bag, separators=(",", ":"))),
        ("relation-get -r 0 gone b/0 --format=json", "null"),
        ("relation-get -r 0 --app k b && relation-get -r 0 --app k b/0", "w\nw"),
        ("relation-get -r 0 --app - a --format=json", "{}"),
        ("relation-model-get -r 0 --format=json", f'{{"uuid":"{model.uuid}"}}'),
        ("goal-state --format=json | grep -o '.b/0.'", '"b/0"'),
    )

    model.run("add-unit", "b")
    model.wait()
    b.check(
        "b/1",
        ("relation-get -r 0 --app - b", "1 ERROR permission denied"),
        ("relation-get -r 0 - b/0", "1 ERROR permission denied"),
        ("relation-set -r 0 --app k=x", "1 ERROR cannot write relation settings: not the leader"),
        ("relation-set -r 0 k=farewell", ""),
    )
    a.news("a/0"), b.news("b/1")
    model.run("remove-unit", "b/1", "--no-prompt")
    model.wait()
    assert a.news("a/0") == ["db-relation-departed b/1 [b/0] leaving b/1"]
    assert (a.notes / "last").read_text() == "farewell\n"
    assert b.news("b/1") == [
        "db-relation-departed a/0 [] leaving b/1",
        "db-relation-broken a []",
        "stop",
        "remove",
    ]

    model.run("remove-relation", "a", "b")
    model.wait()
    assert a.news("a/0") == ["db-relation-departed b/0 [] leaving b/0", "db-relation-broken b []"]
    a.check("a/0", ("relation-ids db", ""))


def test_peers_and_their_leader(model, tmp_path):
    app = Recorder(model, tmp_path, peers={"ring": "ring"})
    model.run("deploy", app.charm)
    model.wait()
    assert app.news("app/0")[:3] == ["install", "ring-relation-created app []", "leader-elected"]
    model.run("add-unit", "app")
    model.wait()
    app.news("app/0"), app.news("app/1")

    app.check(
        "app/0",
        ("is-leader", "True"),
        ("leader-set k=v gone=x && leader-set gone= && leader-get --format=json", '{"k":"v"}'),
        ("relation-set -r ring:0 --app k=w", ""),
    )
    assert app.news("app/0") == ["config-changed", "ring-relation-changed app [app/1]"]
    # Each `leader-set` takes effect at once, so the two may or may not share a hook.
    assert set(app.news("app/1")) == {
        "config-changed",
        "leader-settings-changed",
        "ring-relation-changed app [app/0]",
    }
    refused = "1 ERROR cannot write leadership settings: cannot write settings: not the leader"
    app.check(
        "app/1",
        ("is-leader --format=json", "false"),
        ("leader-get k", "v"),
        ("leader-set k=x", refused),
        ("relation-get -r 0 --app k app", "w"),
    )

    app.news("app/0"), app.news("app/1")
    model.run("remove-unit", "app/0", "--no-prompt")
    model.wait()
    departed = "ring-relation-departed {} [] leaving app/0".format
    assert app.news("app/0") == [departed("app/1"), "stop", "remove"]
    assert sorted(app.news("app/1")) == ["leader-elected", departed("app/0")]


def test_a_silent_leader_is_replaced_and_its_late_writes_are_refused(model, tmp_path):
    app = Recorder(model, tmp_path, peers={"ring": "ring"})
    model.run("model-config", "automatically-retry-hooks=false")
    model.run("deploy", app.charm, "-n", 2)
    model.wait()
    old, new = leader_and_others(model, "app")
    wrote, gate = tmp_path / "wrote", tmp_path / "gate"
    late = f"relation-set -r 0 --app by=old; relation-set -r 0 by=old; touch {wrote}"
    app.begin(old, f"if [ $(is-leader) = True ]; then {late}; {until_exists(gate)}; fi")
    eventually(wrote.exists)

    with model.agent_frozen(old):
        model.run("model-config", "leadership-lease=4s")
        eventually(lambda: "leader-elected" in app.charm.hooks(new))
        model.run("model-config", "leadership-lease=1h")
        gate.touch()
    eventually(lambda: "its writes were refused" in str(model.status()["problems"]))
    app.news(old)
    model.run("resolved", old)
    eventually(lambda: not model.status()["unsettled"])
    assert app.news(old) == ["config-changed", "leader-settings-changed"]
    app.check(
        new,
        ("is-leader", "True"),
        ("relation-get -r 0 --app by app", ""),
        (f"relation-get -r 0 by {old}", ""),
    )


def test_a_charm_on_ops_reads_and_writes_it_all(model, charm, tmp_path):
    source = REPOSITORY / "tests/e2e/charms/witness"
    pack = [sys.executable, REPOSITORY / "examples/charms/pack.py", tmp_path, source]
    subprocess.run(pack, check=True)
    answer = "relation-set from=unit; relation-set --app from=app"
    model.run("deploy", charm("db", hooks={"*-created": answer}, provides={"db": "sql"}))
    model.run(
        "deploy", tmp_path / "witness.charm", "--trust", "--config", f"report={tmp_path}/report"
    )
    model.run("integrate", "witness", "db")
    model.wait()
    assert json.loads((tmp_path / "report").read_text()) == {
        "address": model.instance("witness/0")["address"],
        "app-status": "leading",
        "cloud": "dev",
        "installs": 1,
        "peers": {"shared": "\U0001f600\nno"},
        "planned": 1,
        "ports": [8080],
        "remote": [["db", "app"], ["db/0", "unit"]],
        "storage": ["data/0"],
    }
    model.run("remove-application", "db", "--no-prompt")
    model.wait()
    assert json.loads((tmp_path / "report").read_text())["remote"] == []
    model.run("remove-application", "witness", "--no-prompt")
    assert not model.wait()["applications"]
