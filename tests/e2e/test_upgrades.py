"""A controller and its agents take new programs, and refuse those that would not do."""

import hashlib
from pathlib import Path

from harness import eventually
from harness.client import BIN
from harness.problems import problems
from harness.upkeep import Workloads, flawed, rebuilt


def build(program):
    with Path(program).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


def running(pid):
    return Path(f"/proc/{pid}/exe")


def test_a_controller_takes_only_a_program_that_comes_up(coven, controller, tmp_path):
    model = controller.add_model()
    model.run("add-machine")
    model.wait()
    pid, programs = controller.pid, controller.directory / "state/bin"
    header = bytearray((BIN / "coven").read_bytes()[:64])
    header[18:20] = (243).to_bytes(2, "little")
    (foreign := tmp_path / "foreign").write_bytes(header)
    for binary, words in (
        (foreign, "is built for riscv64"),
        (BIN / "coven-agent", "is a coven-agent"),
        (flawed("coven", tmp_path / "a", "read-records", "echo no >&2; exit 1"), "records: no"),
        (flawed("coven", tmp_path / "b", "read-records", "echo 0.0.1"), "would be a downgrade"),
        (flawed("coven", tmp_path / "c", "try-serving", "kill -KILL $$"), "did not come up"),
    ):
        assert words in coven.fails("upgrade-controller", "--binary", binary).stderr
    assert running(pid).stat().st_size == (BIN / "coven").stat().st_size

    new, agent = rebuilt("coven", tmp_path), rebuilt("coven-agent", tmp_path)
    coven.run("upgrade-controller", "--binary", new, "--agent", agent)
    size = new.stat().st_size
    assert running(pid).stat().st_size == size
    assert (programs / "coven.previous").stat().st_size == size - 1
    new.unlink()
    controller.stop()
    controller.start()
    assert running(controller.pid).stat().st_size == size

    # New machines get their model's agent, and a new model gets the controller's.
    fresh = controller.add_model()
    for each, machine, expected in ((model, 1, BIN / "coven-agent"), (fresh, 0, agent)):
        each.run("add-machine")
        each.wait()
        assert build(running(each.agent_pid(machine))) == build(expected)


def test_agents_replace_themselves_between_hooks(model, charm, tmp_path):
    workloads, gate = Workloads(tmp_path), tmp_path / "gate"
    hold = (
        f'[ "$(config-get hold)" != "$JUJU_UNIT_NAME" ] || until [ -e {gate} ]; do sleep 0.1; done'
    )
    app = charm(
        hooks={"start": workloads.start, "config-changed": hold},
        options={"hold": {"type": "string", "default": "none"}},
    )
    model.run("deploy", app, "-n", 2)
    model.wait()
    pids = [model.agent_pid(machine) for machine in (0, 1)]

    older = flawed("coven-agent", tmp_path / "older", "--version", "echo coven-agent 0.0.1")
    assert "would be a downgrade" in model.fails("upgrade-model", "--agent", older).stderr
    assert "not a coven-agent" in model.fails("upgrade-model", "--agent", "/bin/true").stderr
    unfit = flawed("coven-agent", tmp_path / "unfit", "check", "echo lost >&2; exit 1")
    model.run("upgrade-model", "--agent", unfit)
    eventually(lambda: problems(model) == {"agent-not-upgraded": ["0", "1"]})

    model.run("config", "app", "hold=app/0")
    eventually(lambda: app.hooks("app/0").count("config-changed") == 2)
    new = rebuilt("coven-agent", tmp_path)
    model.run("upgrade-model", "--agent", new)
    eventually(lambda: model.status()["machines"]["1"]["coven-version"].endswith(build(new)))
    log = model.root(0) / "var/log/juju/machine-0.log"
    eventually(lambda: f"({build(new)})" in log.read_text(), "machine 0 to have its new agent")
    assert build(running(pids[0])) == build(BIN / "coven-agent")
    gate.touch()

    model.wait()
    assert [build(running(pid)) for pid in pids] == [build(new)] * 2
    assert model.run("status").stdout.count(f"+{build(new)}") == 2
    assert app.hooks("app/0").count("config-changed") == 2
    workloads.assert_untouched("app/0", "app/1")
    assert "no agent to upgrade" in model.run("upgrade-model", "--agent", new).stderr
