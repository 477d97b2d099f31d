"""A controller on this machine, from bootstrap to destruction."""

import os
import re
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

from harness import REPOSITORY, eventually
from harness.controller import loopback_address


def test_the_life_of_a_controller(coven, snapshot):
    results = [
        coven.run("bootstrap", "dev", "--listen", f"{loopback_address()}:0"),
        coven.fails("bootstrap", "dev"),
        coven.run("models"),
        coven.fails("status"),
        coven.run("add-model", "one"),
        coven.run("add-model", "two", "dev", "--no-switch"),
        coven.run("models"),
        coven.run("show-model"),
        coven.run("switch", "two"),
        coven.run("switch"),
        coven.fails("switch", "tow"),
        coven.fails("switch", "one", env={"JUJU_MODEL": "two"}),
        coven.run("controllers"),
        coven.run("show-controller"),
        coven.run("stop-controller"),
        coven.run("stop-controller"),
        coven.fails("models"),
        coven.run("start-controller"),
        coven.run("start-controller"),
        coven.fails("destroy-model", "two", stdin="one\n"),
        coven.run("destroy-model", "two", stdin="two\n"),
        coven.fails("status"),
        coven.fails("destroy-controller", "dev"),
        coven.run("destroy-controller", "dev", stdin="dev\n"),
    ]
    masks = {
        r"(?s)-----BEGIN.*?END CERTIFICATE-----": "[CERTIFICATE]",
        r"pid: \d+": "pid: [PID]",
        r"coven-version: .*": "coven-version: [VERSION]",
        r"! (Waiting for|Still waiting).*\n": "",
        r" \n": "\n",
    }
    snapshot(*results, masks=masks)
    assert coven.files() == []
    assert coven.processes() == []


def test_by_default_it_is_private_and_has_the_defaults_given(coven):
    (coven.home / "defaults.yaml").write_text("hook-timeout: 7m\nagent-timeout: 1m\n")
    flags = ("--config", "defaults.yaml", "--model-default", "agent-timeout=2m")
    coven.run("bootstrap", "dev", "--add-model", "first", *flags)

    details = coven.json("show-controller")["dev"]["details"]
    assert details["api-endpoints"] == details["advertised"]
    assert details["advertised"][0].startswith("127.0.0.1:")
    assert os.getsid(details["pid"]) == details["pid"], "it must outlive the terminal"
    assert stat.S_IMODE(coven.data.stat().st_mode) == 0o700
    assert stat.S_IMODE((coven.data / "controllers.json").stat().st_mode) == 0o600
    config = coven.json("model-config")
    assert config["hook-timeout"] == {"Value": "7m", "Source": "controller"}
    assert config["agent-timeout"]["Value"] == "2m"


def test_destroying_it_leaves_no_process_or_file(coven, controller, charm):
    model = controller.add_model()
    daemon = "setsid sleep 86400 >/dev/null 2>&1 &"
    model.run("deploy", charm(hooks={"install": daemon}))
    model.wait()
    eventually(lambda: [each for each in coven.processes() if "86400" in each.arguments])
    controller.kill()

    refused = coven.fails("destroy-controller", "dev", "--no-prompt")
    assert "has models in use: m1" in refused.stderr
    assert "cannot connect" in coven.fails("models").stderr, "it was stopped, and stays so"

    coven.run("destroy-controller", "dev", "--no-prompt", "--destroy-all-models")
    assert coven.processes() == []
    assert coven.files() == []


def test_a_failed_bootstrap_leaves_nothing(coven):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        for flags, complaint in [
            (("--listen", address), f"cannot listen on {address}"),
            (("--config", "hook-timeout=never"), '"never" is not a duration'),
            (("--advertise", "https://x/"), "https://x/"),
        ]:
            assert complaint in coven.fails("bootstrap", "dev", *flags).stderr
            assert coven.files() == []
            assert coven.processes() == []


def test_an_interrupted_bootstrap_is_all_or_nothing(coven):
    with coven.start("bootstrap", "dev") as bootstrap:
        eventually(lambda: (coven.data / "controllers/dev").exists())
        bootstrap.send_signal(signal.SIGINT)
        _, stderr = bootstrap.communicate()
    if bootstrap.returncode == 0:
        coven.run("models")
    else:
        assert stderr == "ERROR the bootstrap was interrupted\n"
        assert coven.files() == []
        assert coven.processes() == []


def test_a_bootstrap_clears_only_what_a_killed_one_left(coven):
    left = coven.data / "controllers/dev"
    (left / "state").mkdir(parents=True)
    (left / "state/old").touch()
    assert "holds a controller already" in coven.fails("bootstrap", "dev").stderr
    assert (left / "state/old").exists()

    (left / "unfinished").touch()
    coven.bootstrap()
    assert not (left / "state/old").exists()


def test_a_silent_controller_is_named_with_the_step_that_failed(coven, controller):
    expected = f"at {controller.address}: TLS handshake failed: timed out"
    with controller.frozen():
        # On a busy machine, the time may run out at an earlier step.
        impatient = {"COVEN_TIMEOUT": "0.5s"}
        eventually(lambda: expected in coven.fails("add-model", "lost", env=impatient).stderr)
    assert coven.json("models") == {"models": []}


def test_a_restart_keeps_the_address_and_says_if_it_is_taken(coven, controller):
    before = controller.pid
    assert coven.json("show-controller")["dev"]["details"]["pid"] == before
    controller.stop()
    host, port = controller.address.split(":")
    with socket.create_server((host, int(port))):
        error = coven.fails("start-controller").stderr
    assert f"cannot start the controller: cannot listen on {host}:{port}" in error
    controller.start()
    assert coven.json("show-controller")["dev"]["details"]["pid"] == controller.pid != before

    controller.stop()
    moved = f"{loopback_address()}:{port}"
    (controller.directory / "state/listen").write_text(moved)
    controller.start()
    assert coven.json("show-controller")["dev"]["details"]["api-endpoints"] == [moved]


def test_one_controller_to_a_directory(coven, controller):
    error = coven.fails("serve", controller.directory / "state").stderr
    assert "another controller is using" in error
    assert coven.json("show-controller")["dev"]["details"]["pid"] == controller.pid


def test_choosing_among_controllers_and_models(coven):
    with ThreadPoolExecutor() as pool:
        lab, prod = pool.map(coven.bootstrap, ["lab", "prod"])
    assert set(coven.json("controllers")["controllers"]) == {"lab", "prod"}
    a, b, other = lab.add_model("a"), lab.add_model("b"), prod.add_model("a")
    coven.run("switch", "prod:a")
    coven.run("switch", "lab:a")

    def chosen(*arguments, **env):
        [model] = coven.json("show-model", *arguments, env=env).values()
        return model["model-uuid"]

    assert chosen() == a.uuid
    assert chosen("-m", "b") == chosen("-m", "admin/b") == chosen("-m", b.uuid) == b.uuid
    assert chosen("-m", "prod:a") == chosen("-m", "prod:") == other.uuid
    assert chosen(JUJU_MODEL="b") == chosen(JUJU_MODEL="a", COVEN_MODEL="b") == b.uuid
    assert chosen("-m", "a", COVEN_MODEL="b") == a.uuid
    assert chosen(JUJU_MODEL="prod:a") == chosen(JUJU_CONTROLLER="prod") == other.uuid

    coven.run("destroy-controller", "lab", "--no-prompt")
    assert "no controller is selected" in coven.fails("status").stderr
    assert chosen("-m", "prod:a") == other.uuid


def test_the_service_units_commands_take_over_a_controller(controller, coven):
    unit = (REPOSITORY / "packaging/coven-controller@.service").read_text().replace("%i", "dev")
    start = re.search(r"^ExecStart=coven (.*)", unit, re.M)[1].split()
    assert f"ExitStatus={coven.fails(*start[:-1], 'other').returncode}\n" in unit
    with coven.start(*start) as service:
        eventually(lambda: controller.pid == service.pid, "it to take over")
        eventually(lambda: coven.attempt("models").returncode == 0, "the controller to answer")
        coven.run("stop-controller")
        assert "is listening" in service.communicate()[1]
        assert service.returncode == 0
    controller.start()
