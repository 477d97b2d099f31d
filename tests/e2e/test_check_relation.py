"""The addresses of a relation, and `check-relation`. tests/clouds/test_reach.py has firewalls."""

import json

from harness import eventually
from harness.traffic import serve

# The dev cloud's machines share this computer's ports. Nothing else listens on the low ones.
DB, WEB, SILENT = 25432, 28080, 4


def outcomes(result):
    trials = [t for each in json.loads(result.stdout)["directions"] for t in each["trials"]]
    return {(trial["from"], trial["to"], trial["ports"]): trial["outcome"] for trial in trials}


def test_check_relation_tells_what_listens(model, charm, snapshot):
    db = serve("db", DB) + "open-port 53/udp; open-port 5 --endpoints admin"
    model.run("deploy", charm("db", {"install": db}, provides={"db": "sql", "admin": "http"}))
    model.run("deploy", charm("web", {"install": f"open-port {SILENT}"}, requires={"db": "sql"}))
    unrelated = model.fails("check-relation", "web", "db")
    model.run("integrate", "web", "db")
    model.wait()

    check = ("check-relation", "web", "db", "--timeout", "30s")
    snapshot(
        unrelated,
        model.fails(*check),
        model.run(*check, "--from", "web"),
        model.fails(*check, "--from", "cache"),
        masks={r"(127\.[\d.]+|Address) +": r"\1  "},
    )

    with model.agent_down("web/0"):

        def unknown():
            found = outcomes(model.fails(*check, "--from", "web", "--format", "json"))
            return found["web/0", "db/0", f"{DB}/tcp"] == "unknown"

        eventually(unknown)

    assert "not a network" in model.fails("model-config", "egress-subnets=192.0.2.1").stderr
    model.run("model-config", "egress-subnets=192.0.2.0/24")
    model.run("exec", "--unit", "web/0", f"close-port {SILENT}")
    model.wait()
    read = "relation-get -r 0 egress-subnets db/0; network-get db --egress-subnets --format json"
    seen = model.run("exec", "--unit", "web/0", read).stdout
    assert seen.split() == ["192.0.2.0/24", '["192.0.2.0/24"]']
    assert "nothing to try" in model.fails(*check, "--from", "db").stderr


def test_check_relation_across_models(model, charm):
    data = model.controller.add_model()
    data.run("deploy", charm("db", {"install": serve("db", DB)}, provides={"db": "sql"}))
    model.run("deploy", charm("web", {"install": serve("db", WEB)}, requires={"db": "sql"}))
    model.client.run("offer", f"{data.name}.db:db", "pg", "-c", model.controller.name)
    model.run("integrate", "web", f"{data.name}.pg")
    check = ("check-relation", "web", "pg", "--timeout", "30s", "--format", "json")
    expected = {("web/0", "pg/0", f"{DB}/tcp"): "open", ("pg/0", "web/0", f"{WEB}/tcp"): "open"}
    eventually(lambda: outcomes(model.run(*check)) == expected)

    data.wait()
    consumer = data.run("exec", "--unit", "db/0", "relation-list -r 0 --app").stdout.strip()
    assert "in the consuming model" in data.fails("check-relation", "db", consumer).stderr
    data.run("model-config", "saas-ingress-allow=192.0.2.0/24")
    assert "saas-ingress-allow keeps out 127." in data.run("status", "--relations").stdout
    assert outcomes(model.run(*check))["pg/0", "web/0", f"{WEB}/tcp"] == "skipped"
    data.run("suspend-relation", 0)
    assert "not in force" in model.fails(*check).stderr
