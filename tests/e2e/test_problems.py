"""Each cause that the dev cloud can have, staged for real, with the words that status gives it."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest

from harness import BIN, PATIENCE, Controller, eventually, processes
from harness.controller import loopback_address
from harness.problems import MASKS, diagnosis, problems, until_clear

BRISK = "cloud-poll-interval=0.2s"
ZONES = {r"zone-[abc]": "[ZONE]"}


@pytest.fixture
def deployed(model, charm):
    """One active unit. The model turns impatient only then, so that a slow start is no problem."""
    model.run("model-config", BRISK, "leadership-lease=1h")
    model.run("deploy", charm())
    model.wait()
    model.listed()
    model.run("model-config", "agent-timeout=1s")
    return model


@pytest.mark.parametrize(
    ("code", "limits"),
    [("quota", {"quota": 0}), ("no-capacity", {"capacity": {f"zone-{z}": 0 for z in "abc"}})],
    ids=["quota", "capacity"],
)
def test_a_cloud_with_no_room(controller, charm, snapshot, code, limits):
    model = controller.add_model("m1", "--config", BRISK)
    controller.dev_cloud("PUT", "/v1/limits", limits)
    model.run("deploy", charm(), "-n", 2)
    text = diagnosis(model, {code: ["0", "1"]})
    # The tables change from one try to the next, and so does which zone each machine tried last.
    text = re.sub(r"\(machine \d\) ", "", text[text.index("Problems") :])
    text = re.sub(r"zone-[abc]", "[ZONE]", text)
    snapshot(*dict.fromkeys(text.splitlines()), masks=MASKS)

    controller.dev_cloud("PUT", "/v1/limits", {})
    until_clear(model)


def test_a_request_that_can_never_work(model, snapshot):
    model.run("add-machine", "zone=nowhere")
    snapshot(diagnosis(model, {"cloud-refused": ["0"]}), model.fails("wait"))
    assert model.status()["machines"]["0"]["machine-status"]["current"] == "provisioning error"


def test_an_unreachable_cloud(controller, snapshot):
    model = controller.add_model("m1", "--config", BRISK, "--config", "agent-timeout=1s")
    processes.kill(json.loads((controller.directory / "dev/server.json").read_text())["pid"])
    model.run("add-machine")
    eventually(lambda: problems(model) == {"cloud-unreachable": ["0"]})
    # Each kind of call that fails adds its own line, when it has failed often enough.
    (problem,) = model.status()["problems"]
    snapshot(problem["cause"], problem["evidence"][0].split(": ", 1)[1], problem["next"])

    # Starting a controller starts its dev cloud too.
    controller.stop()
    controller.start()
    until_clear(model)


def test_a_lost_agent(deployed, snapshot):
    with deployed.agent_down(0):
        lost = diagnosis(deployed, {"agent-lost": ["0"]})
    until_clear(deployed)
    with deployed.agent_down(0):
        diagnosis(deployed, {"agent-lost": ["0"]})
        deployed.run("remove-unit", "app/0", "--no-prompt")
        blocked = diagnosis(deployed, {"agent-lost": ["0"], "removal-blocked": ["app/0"]})
    snapshot(lost, blocked, masks=MASKS | ZONES)
    assert until_clear(deployed)["machines"] == {}


def test_an_instance_that_is_stopped_and_then_deleted(deployed, snapshot):
    path = f"/v1/machines/{deployed.instance(0)['id']}"
    cloud = deployed.controller.dev_cloud
    cloud("POST", f"{path}/stop")
    stopped = diagnosis(deployed, {"instance-stopped": ["0"]})
    cloud("POST", f"{path}/start")
    until_clear(deployed)

    cloud("DELETE", path)
    eventually(lambda: deployed.unit("app/0")["juju-status"]["current"] == "lost")
    snapshot(stopped, diagnosis(deployed, {"instance-gone": ["0"]}), masks=MASKS | ZONES)
    assert deployed.status()["machines"]["0"]["machine-status"]["current"] == "provisioning error"
    assert "cannot settle without help" in deployed.fails("wait").stderr


def test_an_unknown_instance_is_left_alone(deployed, snapshot):
    cloud = deployed.controller.dev_cloud
    like_ours = {"key": "00000000000000ff", "marks": deployed.instance(0)["marks"], "start": False}
    stray = cloud("POST", "/v1/machines", like_ours)["id"]
    text = diagnosis(deployed, {"unknown-instances": []})
    snapshot(text[text.index("Problems") :], masks={stray: "[STRAY]"})
    deployed.wait()
    cloud("DELETE", f"/v1/machines/{stray}")
    until_clear(deployed)


def test_a_failed_hook(model, charm, snapshot, tmp_path):
    mended = tmp_path / "mended"
    install = f"[ -e {mended} ] || {{ echo 'Reading lists'; echo 'E: no such package'; exit 100; }}"
    model.run("model-config", "automatically-retry-hooks=false")
    model.run("deploy", charm(hooks={"install": install}), "-n", 2)
    failed = {"hook-failed": ["app/0", "app/1"]}
    model.listed()
    eventually(lambda: problems(model) == failed)
    eventually(lambda: model.run("status").stdout.count(" idle ") == 2)
    text = diagnosis(model, failed)
    error = model.fails("wait", "app/1").stderr
    snapshot(text.replace("*", " "), error, masks=MASKS | ZONES)

    mended.touch()
    model.run("resolved", "--all")
    assert model.wait()["problems"] == []


def test_a_very_long_hook(model, charm, snapshot, tmp_path):
    done = tmp_path / "done"
    start = f"status-set maintenance 'copying data'; until [ -e {done} ]; do sleep 0.1; done"
    model.run("deploy", charm(hooks={"start": start}))
    eventually(lambda: model.unit("app/0")["workload-status"]["message"] == "copying data")
    model.listed()
    model.run("model-config", "hook-timeout=1s")
    text = diagnosis(model, {"hook-slow": ["app/0"]})
    snapshot(text, model.fails("wait", "--timeout", "0").stderr, masks=MASKS | ZONES)
    done.touch()
    until_clear(model)


def impatient_machine(controller):
    model = controller.add_model("m1", "--config", BRISK, "--config", "agent-timeout=1s")
    model.run("add-machine")
    return model


def test_an_image_without_curl(coven, snapshot):
    tools = coven.hide_program("curl")
    model = impatient_machine(coven.bootstrap())
    snapshot(diagnosis(model, {"agent-not-fetched": ["0"]}), masks=MASKS | ZONES)
    (tools / "curl").symlink_to(shutil.which("curl"))
    until_clear(model)


def test_an_agent_that_cannot_run(coven, snapshot, tmp_path):
    # A controller serves the agent that lies beside it.
    try:
        os.link(BIN / "coven", tmp_path / "coven")
    except OSError:
        shutil.copy(BIN / "coven", tmp_path)
    (tmp_path / "coven-agent").write_text("#!/no/such/loader\n")
    bootstrap = [tmp_path / "coven", "bootstrap", "dev", "--listen", f"{loopback_address()}:0"]
    subprocess.run(bootstrap, env=coven.env, check=True, capture_output=True)
    model = impatient_machine(Controller(coven, "dev"))
    eventually(lambda: "not started: " in model.run("status").stdout)
    shells_words = {r"(?<=not started: ).*": "[WHY]"}
    snapshot(diagnosis(model, {"agent-not-started": ["0"]}), masks=shells_words | MASKS | ZONES)


def test_a_healthy_deploy_and_a_restart_show_no_problem_at_any_moment(controller, charm):
    model = controller.add_model("m1", "--config", BRISK)
    controller.dev_cloud("PUT", "/v1/limits", {"capacity": {"zone-a": 0}})
    command = ("status", "-m", model.full_name, "--watch", "0.1s", "--format", "json")
    with controller.client.start(*command) as watch:

        def watch_until(condition):
            deadline = time.monotonic() + PATIENCE
            while True:
                status = json.loads(watch.stdout.readline())
                assert status["problems"] == []
                if condition(status):
                    return
                assert time.monotonic() < deadline, status["unsettled"]

        def has_settled_with(units):
            return lambda status: (
                len(status["applications"].get("app", {}).get("units", {})) == units
                and not status["unsettled"]
            )

        try:
            watch_until(bool)
            model.run("deploy", charm(), "-n", 3)
            watch_until(has_settled_with(3))
            controller.kill()
            controller.start()
            model.run("remove-unit", "app/2", "--no-prompt")
            watch_until(has_settled_with(2))
        finally:
            processes.kill(watch.pid)
