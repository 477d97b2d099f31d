"""The tools that reach beyond a unit. Only a dev machine's own processes are ever restarted."""

import json

from harness import processes
from harness.recorder import Recorder

DENIED = "1 ERROR cannot access cloud credentials: permission denied; `coven trust app` allows it"


def test_only_a_trusted_application_gets_the_credential(model, tmp_path, charm):
    app = Recorder(model, tmp_path)
    model.run("deploy", app.charm, "--trust")
    own = charm("own", options={"trust": {"type": "boolean", "default": False}})
    model.run("deploy", own, "--to", 0, "--config", "trust=true")
    model.wait()
    [result] = app.run("app/0", "credential-get --format=json")
    spec = json.loads(result.stdout)
    assert (spec["type"], spec["credential"]) == ("dev", {"auth-type": "empty"})
    assert model.json("config", "own")["application-config"]["trust"]["value"] is False
    assert model.run("config", "own", "trust").stdout == "true\n"

    app.begin("app/0", ":")
    model.wait()
    for change, hooks, trusted in [
        (("trust", "app", "--scope", "cluster"), [], True),
        (("trust", "app", "--remove"), ["config-changed"], False),
        (("config", "app", "trust=true"), ["config-changed"], True),
        (("config", "app", "--reset", "trust"), ["config-changed"], False),
    ]:
        app.news("app/0")
        model.run(*change)
        model.wait()
        assert (app.news("app/0"), model.json("config", "app", "trust")) == (hooks, trusted)
    app.check("app/0", ("credential-get", DENIED))


def test_a_hook_reboots_its_machine(model, tmp_path):
    install = """
        if [ ! -e rebooted ]; then
            touch rebooted
            state-set dropped=yes
            juju-reboot --now
            touch "$notes/went-on"
        fi
    """
    app = Recorder(model, tmp_path, hooks={"install": install})
    model.run("deploy", app.charm)
    model.wait()
    assert app.news("app/0") == ["install", "install", "leader-elected", "config-changed", "start"]
    assert not (app.notes / "went-on").exists()

    def running():
        return [each.arguments for each in processes.under(model.root(0))]

    app.run("app/0", "setsid -f sleep 86400")
    agent = model.agent_pid(0)
    app.news("app/0")
    app.run("app/0", "juju-reboot && state-set kept=yes")
    assert app.news("app/0") == ["config-changed", "start"]
    assert ("sleep", "86400") not in running()
    assert model.agent_pid(0) != agent
    app.check("app/0", ("state-get --format=json", '{"kept":"yes"}'))
    assert model.run("show-status-log", "app/0", "-n", 50).stdout.count("rebooting") == 2

    model.run("model-config", "automatically-retry-hooks=false")
    agent = model.agent_pid(0)
    app.news("app/0")
    app.begin("app/0", "juju-reboot; exit 1")
    model.fails("wait")
    model.run("resolved", "app/0", "--no-retry")
    model.wait()
    assert (app.news("app/0"), model.agent_pid(0)) == (["config-changed"], agent)
