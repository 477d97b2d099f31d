"""The commands that scripts use to look at a model, and to wait on it."""

import yaml

from harness import PATIENCE


def test_showing_waiting_and_previewing(model, charm):
    write = "relation-set from=$JUJU_UNIT_NAME; relation-set --app port=007; open-port 5432"
    storage = {"data": {"type": "filesystem"}}
    db = charm("db", hooks={"*-created": write}, provides={"db": "sql"}, storage=storage)
    model.run("deploy", db, "--constraints", "mem=1G")
    model.run("deploy", charm("web", requires={"store": "sql"}, peers={"all": "p"}), "--to", 0)
    model.run("integrate", "web", "db")
    patience = f"--timeout={PATIENCE:.0f}s"
    summary = yaml.safe_load(model.run("wait-for", "unit", "web/0", patience).stdout)
    assert summary["properties"]["workload-status"] == "active"
    query = 'len(units) == 2 && forEach(applications, app => app.status == "active")'
    waited = model.client.run(
        "wait-for", "model", model.full_name, f"--query={query}", "--summary=false", patience
    )
    assert waited.stdout == ""
    model.wait()

    for arguments, code, complaint in [
        (("application", "db", "--query=exposed"), 1, "timed out after 0s waiting for application"),
        (("machine", 7), 1, "machine 7 to exist"),
        (("machine", 0, '--query=staus=="started"'), 2, 'did you mean "status"'),
    ]:
        failed = model.fails("wait-for", *arguments, "--timeout=0s")
        assert (failed.returncode, complaint in failed.stderr) == (code, True), failed.stderr

    shown = model.json("show-unit", "web/leader", "db/0")
    assert shown["db/0"]["opened-ports"] == ["5432/tcp"]
    peers, store = shown["web/0"].pop("relation-info")
    address = model.instance(0)["address"]
    assert shown["web/0"] == {
        "machine": "0",
        "opened-ports": [],
        "public-address": address,
        "charm": "local:web-0",
        "leader": True,
        "life": "alive",
    }
    assert peers["local-unit"]["data"]["ingress-address"] == address
    assert store["related-units"]["db/0"]["data"]["from"] == "db/0"
    only_app = {"relation-id": 1, "endpoint": "store", "related-endpoint": "db"}
    only_app["application-data"] = {"port": "007"}
    for flags, expected in [
        (("--related-unit", "db/0"), store),
        (("--endpoint", "all"), peers),
        (("--endpoint", "store", "--app"), only_app),
    ]:
        document = yaml.safe_load(model.run("show-unit", "web/0", *flags).stdout)
        assert document["web/0"]["relation-info"] == [expected]
    assert 'did you mean "store"' in model.fails("show-unit", "web/0", "--endpoint=stor").stderr

    assert model.json("show-application", "db") == {
        "db": {
            "charm": "db",
            "base": "ubuntu@24.04",
            "constraints": {"mem": 1024},
            "principal": True,
            "exposed": False,
            "remote": False,
            "life": "alive",
            "endpoint-bindings": {"": "alpha", "db": "alpha", "juju-info": "alpha"},
        }
    }
    assert 'application "nope" not found' in model.fails("show-application", "db", "nope").stderr

    assert model.run("remove-application", "db", "--dry-run").stdout.splitlines() == [
        "will remove application db",
        'will remove relation "web:store db:db"',
        "will remove unit db/0",
    ]
    assert (
        "storage data/0"
        in model.run("remove-unit", "db/0", "--dry-run", "--destroy-storage").stdout
    )
    assert "hosts db/0" in model.fails("remove-machine", 0, "--dry-run").stderr
    assert "unit web/0" in model.run("remove-machine", 0, "--dry-run", "--force").stdout
    assert model.json("show-unit", "db/0")["db/0"] == shown["db/0"]


def test_default_credential_and_region(controller):
    run, fails = controller.client.run, controller.client.fails
    keys = {"auth-type": "access-key", "access-key": "a", "secret-key": "b"}
    both = yaml.safe_dump({"credentials": {"aws": {"one": keys, "two": dict(keys)}}})
    run("add-credential", "aws", "--local", "-f", "-", stdin=both)
    assert "has no default credential" in run("default-credential", "aws", "--local").stdout
    assert "not found" in fails("default-credential", "aws", "three", "--local").stderr
    run("default-credential", "aws", "two", "--local")
    assert '"two"' in run("default-credential", "aws", "--local").stdout
    assert "has no default" in run("default-credential", "aws", "--reset", "--local").stdout

    for place in (["--local"], []):
        usual = run("default-region", "aws", *place).stdout
        assert "eu-west-2" not in usual
        assert "mars" in fails("default-region", "aws", "mars", *place).stderr
        run("default-region", "aws", "eu-west-2", *place)
        assert '"eu-west-2"' in run("default-region", "aws", *place).stdout
        assert run("default-region", "aws", "--reset", *place).stdout == usual


def test_bootstrap_gives_its_constraints_to_the_first_model(coven):
    coven.bootstrap("c", "--constraints", "mem=2G", "--force", "--add-model", "first")
    assert coven.json("model-constraints", "-m", "c:first") == {"mem": 2048}
