"""Finding out whether a cloud will work, and telling its machines where the controller is."""

import json
import signal
from contextlib import closing

import pytest

from harness import PATIENCE, eventually
from rigs.delay import Distance


def checks(result):
    return {check["check"]: check for check in json.loads(result.stdout)["checks"]}


def models(coven):
    return [model["short-name"] for model in coven.json("models")["models"]]


def instances(controller):
    return controller.dev_cloud("GET", "/v1/machines")["machines"]


def test_the_free_checks_tell_a_dead_endpoint_from_a_bad_credential(maas, lab, coven):
    def verdicts(result):
        found = checks(result)
        return [found[name]["verdict"] for name in ("endpoint", "credential", "addresses")]

    command = ("check-cloud", "lab", "--format", "json")
    assert verdicts(coven.run(*command)) == ["ok", "ok", "unknown"]
    del maas.maas.keys[maas.key]
    rejected = coven.fails(*command, "--probe")
    assert verdicts(rejected) == ["ok", "failed", "unknown"]
    assert "No instance was started" in rejected.stderr
    assert "Next: run `coven update-credential lab ops`" in coven.fails("check-cloud", "lab").stdout


def test_a_dead_endpoint_fails_its_check(controller, coven, closed_port):
    coven.run("add-cloud", "lab", stdin=f"maas\nhttp://{closed_port}/MAAS\n")
    found = checks(coven.fails("check-cloud", "lab", "--format", "json"))
    assert found["endpoint"]["verdict"] == "failed" and "refused" in found["endpoint"]["detail"]
    assert "coven add-credential lab" in found["credential"]["next"]


def test_a_probe_reports_its_own_round_trip_and_leaves_nothing(controller, coven):
    with closing(Distance(controller.address, 0.2)) as far:
        coven.run("advertise", "--cloud", "dev", far.address)
        probe = checks(coven.run("check-cloud", "dev", "--probe", "--format", "json"))["probe"]
    assert f"reachable: an instance called back through {far.address}" in probe["detail"]
    assert probe["round-trip-ms"] >= 200
    assert models(coven) == [] and instances(controller) == []


def test_a_probe_that_cannot_call_back_says_why(controller, coven, closed_port):
    coven.run("advertise", closed_port)
    quick = ("--config", "agent-timeout=1s", "--config", "cloud-poll-interval=500ms")
    shown = coven.fails("check-cloud", "dev", "--probe", *quick).stdout
    assert "unreachable: the instance cannot reach the controller" in shown
    assert f"{closed_port} refused" in shown
    assert models(coven) == [] and instances(controller) == []


def test_a_probe_that_gets_no_instance_cannot_tell(controller, coven):
    controller.dev_cloud("PUT", "/v1/limits", {"quota": 0})
    probe = checks(coven.fails("check-cloud", "dev", "--probe", "--format", "json"))["probe"]
    assert probe["verdict"] == "unknown" and "quota" in probe["evidence"][0]
    assert models(coven) == []


def test_an_interrupted_probe_is_removed_at_once(controller, coven, closed_port):
    coven.run("advertise", closed_port)
    with coven.start("check-cloud", "dev", "--probe", "--config", "agent-timeout=1h") as process:
        eventually(lambda: instances(controller))
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate(timeout=PATIENCE)[1]
    eventually(lambda: not models(coven))
    assert instances(controller) == []


def test_a_probe_s_deadline_outlives_the_client_and_the_controller(maas, lab, coven):
    def taken():
        return [machine for machine in maas.maas.machines.values() if machine.owner]

    with coven.start("check-cloud", "lab", "--probe", "--timeout", "3s") as process:
        try:
            assert "Probing with model" in process.stderr.readline()
            # On a very busy machine, the deadline may come first.
            eventually(lambda: taken() or process.poll() is not None)
        finally:
            process.kill()
    lab.kill()
    lab.start()
    eventually(lambda: not models(coven))
    eventually(lambda: not taken())


def test_a_connected_agent_learns_a_new_address_before_the_old_one_goes(controller, coven, charm):
    with (
        closing(Distance(controller.address, 0)) as old,
        closing(Distance(controller.address, 0)) as new,
    ):
        coven.run("advertise", "--cloud", "dev", old.address)
        model = controller.add_model()
        app = charm(options={"word": {"type": "string", "default": "a"}})
        model.run("deploy", app)
        model.wait()
        coven.run("advertise", "--cloud", "dev", new.address)
        # A change that the agent has acted on came after the address.
        model.run("config", "app", "word=b")
        model.wait()
        old.close()
        model.run("config", "app", "word=c")
        eventually(lambda: app.hooks("app/0").count("config-changed") == 3)
        expected = {"default": [controller.address], "clouds": {"dev": [new.address]}}
        assert coven.json("advertise") == expected
        coven.run("advertise", "--cloud", "dev", "--reset")
        assert coven.json("advertise")["clouds"] == {}


@pytest.mark.parametrize("arguments", [["0.0.0.0"], ["--cloud", "nowhere", "127.0.0.1"]])
def test_a_bad_address_changes_nothing(shared_controller, arguments):
    shared_controller.client.fails("advertise", *arguments)
    shown = shared_controller.client.json("advertise")
    assert shown == {"default": [shared_controller.address], "clouds": {}}
