"""Which hooks run, in what order, and what becomes of one that fails."""

import signal
import zipfile

from harness import eventually, processes
from harness.recorder import Recorder, leader_and_others, until_exists

OPTIONS = {"colour": {"type": "string", "default": "red"}}


def failure(model, unit):
    def look():
        status = model.status()
        workload = status["applications"][unit.split("/")[0]]["units"][unit]["workload-status"]
        assert workload["current"] == "error"
        return workload["message"], str(status["problems"])

    return eventually(look, f"{unit} to fail")


def test_a_units_life_from_install_to_removal(model, tmp_path):
    app = Recorder(model, tmp_path)
    model.run("deploy", app.charm, "-n", 2)
    model.wait()
    leader, follower = leader_and_others(model, "app")
    assert app.news(leader) == ["install", "leader-elected", "config-changed", "start"]
    assert app.news(follower) == ["install", "leader-settings-changed", "config-changed", "start"]

    root = model.root(leader)
    model.run("add-unit", "app", "--to", model.unit(leader)["machine"])
    model.wait()
    app.news("app/2")
    assert (root / "var/lib/juju/agents/unit-app-2/charm/revision").read_text() == "0"
    model.run("remove-unit", "app/2", "--no-prompt")
    assert set(model.wait()["applications"]["app"]["units"]) == {leader, follower}
    assert app.news("app/2") == ["stop", "remove"]
    assert not list((root / "var/lib").rglob("unit-app-2*"))


def test_config_changed_fires_once_for_each_real_change(model, tmp_path):
    app = Recorder(model, tmp_path, options=OPTIONS)
    model.run("deploy", app.charm, "-n", 2)

    def fired():
        model.wait()
        return [app.news("app/0"), app.news("app/1")]

    fired()
    model.run("config", "app", "colour=red")
    assert fired() == [[], []]
    model.run("config", "app", "colour=blue")
    assert fired() == [["config-changed"]] * 2
    model.run("config", "app", "colour=blue")
    assert fired() == [[], []]

    # A long lease keeps the leader in office, however slowly this runs.
    model.run("model-config", "leadership-lease=1h")
    with model.agent_down("app/0"), model.agent_frozen("app/1"):
        model.run("config", "app", "colour=green")
        model.run("config", "app", "colour=black")
    restarted, thawed = fired()
    assert restarted == ["config-changed"]
    # The views that were sent to the frozen agent are waiting for it, one after the other.
    assert thawed in (["config-changed"], ["config-changed"] * 2)


def test_an_archive_with_a_hooks_directory(model, tmp_path):
    archive, journal = tmp_path / "old.charm", tmp_path / "journal"
    with zipfile.ZipFile(archive, "w") as out:
        out.writestr("metadata.yaml", "name: old\nsummary: s\ndescription: d\n")
        # No mode is stored for this one.
        out.writestr("hooks/install", f'#!/bin/sh\nbasename "$0" >>{journal}\n')
        link = zipfile.ZipInfo("hooks/start")
        link.external_attr = 0o120777 << 16
        out.writestr(link, "install")
    model.run("deploy", archive)
    model.wait()
    assert journal.read_text().split() == ["install", "start"]
    assert model.unit("old/0")["workload-status"]["current"] == "unknown"


def test_update_status_recurs(model, charm):
    app = charm()
    model.run("model-config", "update-status-hook-interval=1s")
    model.run("deploy", app)
    eventually(lambda: app.hooks("app/0")[4:6] == ["update-status"] * 2)


def test_units_of_one_machine_take_turns(model, charm):
    lock = '"$COVEN_ROOT/busy"'
    app = charm(hooks={"*": f"mkdir {lock}; sleep 0.1; rmdir {lock}"})
    model.run("model-config", "automatically-retry-hooks=false")
    model.run("add-machine")
    model.run("deploy", app, "-n", 3, "--to", "0,0,0")
    assert list(model.wait()["machines"]) == ["0"]
    assert [app.hooks(f"app/{n}")[-1] for n in range(3)] == ["start"] * 3


def test_a_failed_hook_keeps_no_writes_and_waits_to_be_resolved(model, tmp_path):
    app = Recorder(model, tmp_path)
    model.run("model-config", "automatically-retry-hooks=false")
    model.run("deploy", app.charm)
    model.wait()
    app.news("app/0")
    app.begin("app/0", "state-set k=v; open-port 80; status-set active kept; echo oops >&2; exit 3")
    message, problems = failure(model, "app/0")
    assert message == 'hook failed: "config-changed"'
    assert "oops" in problems and "exit status 3" in problems
    assert "app/0" in model.fails("wait").stderr

    model.run("resolved", "app/0")
    eventually(lambda: app.charm.hooks("app/0").count("config-changed") == 3)
    failure(model, "app/0")
    model.run("resolved", "app/0", "--no-retry")
    model.wait()
    assert app.news("app/0") == ["config-changed"] * 2
    assert model.unit("app/0")["workload-status"]["message"] == "kept"
    app.check("app/0", ("state-get k", ""), ("opened-ports", ""))


def test_a_hook_dies_with_its_agent_and_is_retried_while_its_daemon_lives(model, charm, tmp_path):
    hook, daemon = tmp_path / "hook", tmp_path / "daemon"
    first_try = f"""
        if [ ! -e {hook} ]; then
            sleep 1000 & echo $! >{daemon}
            echo $$ >{hook}.new; mv {hook}.new {hook}
            {until_exists(tmp_path / "never")}
        fi"""
    app = charm(hooks={"install": first_try})
    model.run("deploy", app)
    pid = int(eventually(hook.read_text))
    model.kill_agent("app/0")
    eventually(lambda: not processes.is_alive(pid), "the hook to end")
    eventually(lambda: model.unit("app/0")["workload-status"]["current"] == "active")
    assert app.hooks("app/0")[:3] == ["install", "install", "leader-elected"]
    assert "the agent stopped while the hook was running" in model.log()
    assert processes.is_alive(int(daemon.read_text()))


def test_sigterm_lets_a_hook_finish(model, charm, tmp_path):
    gate = tmp_path / "gate"
    app = charm(hooks={"install": until_exists(gate)})
    model.run("deploy", app)
    eventually(lambda: app.hooks("app/0"))
    agent = model.agent_pid(0)
    processes.send(agent, signal.SIGTERM)
    gate.touch()
    eventually(lambda: not processes.is_alive(agent), "the agent to stop")
    model.wait()
    assert app.hooks("app/0") == ["install", "leader-elected", "config-changed", "start"]


def test_removal_by_force_ends_a_stuck_hook(model, charm, tmp_path):
    hook = tmp_path / "hook"
    stuck = charm("stuck", hooks={"install": f"echo $$ >{hook}; {until_exists(tmp_path / 'x')}"})
    model.run("deploy", stuck)
    pid = int(eventually(hook.read_text))
    model.run("deploy", charm(), "--to", 0)
    model.run("remove-unit", "stuck/0", "--force", "--no-prompt")
    model.wait()
    eventually(lambda: not processes.is_alive(pid), "the hook to end")
    assert stuck.hooks("stuck/0") == ["install"]
    assert model.unit("app/0")["workload-status"]["current"] == "active"
    assert not list((model.root(0) / "var/lib").rglob("unit-stuck-0*"))


def test_output_reaches_both_logs_and_a_daemon_may_keep_writing(model, charm, tmp_path):
    gate = tmp_path / "gate"
    start = f"""
        echo to stdout; echo to stderr >&2; printf 'bad \\377 byte\\n'
        juju-log -l CRITICAL by tool; juju-log -l LOUD odd level
        ({until_exists(gate)}; status-set blocked || echo from the daemon) &"""
    model.run("model-config", "logging-config=<root>=DEBUG")
    model.run("deploy", charm(hooks={"start": start}))
    model.wait()
    gate.touch()
    eventually(lambda: "from the daemon" in model.log())
    for log in (model.log(), (model.root(0) / "var/log/juju/unit-app-0.log").read_text()):
        for line in (
            "DEBUG unit.app/0.start to stdout",
            "WARNING unit.app/0.start to stderr",
            "bad \ufffd byte",
            "CRITICAL unit.app/0.juju-log by tool",
            "INFO unit.app/0.juju-log odd level",
        ):
            assert line in log
    eventually(lambda: "the hook that this tool belongs to is over" in model.log())
    assert model.unit("app/0")["workload-status"]["current"] == "unknown"
