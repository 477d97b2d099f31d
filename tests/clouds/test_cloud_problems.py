"""What status says when the cloud itself is the trouble."""

from clouds.marks import on
from clouds.proxy import answer, lose_request
from harness import eventually
from harness.problems import MASKS, diagnosis, problems

pytestmark = on("maas")

ZONES = {r"\b(default|rack-\d)\b": "[ZONE]"}


def words(model, code, entities):
    """Without the tables, and without naming the calls: which have failed so far is chance."""
    eventually(lambda: problems(model) == {code: entities})
    (problem,) = model.status()["problems"]
    return problem["cause"], problem["evidence"][0].split(": ", 1)[1], problem["next"]


def test_a_revoked_credential_pauses_provisioning(rig, cloud, snapshot):
    def with_key(key):
        return cloud.adding_credential("spare", {"auth-type": "oauth1", "maas-oauth": key})

    coven = cloud.controller.client
    coven.run(*with_key(key := rig.maas.issue_key("operator")))
    model = cloud.add_model("--credential", "spare")
    model.run("add-machine")
    model.converge(1)

    del rig.maas.keys[key]
    eventually(lambda: problems(model) == {"bad-credential": []})
    model.run("add-machine")
    snapshot(*words(model, "bad-credential", ["1"]), masks=ZONES)
    assert len(model.instances()) == 1

    _, name, *flags = with_key(rig.key)
    coven.run("update-credential", name, "spare", *flags)
    model.converge(2)


def test_a_failed_deployment(rig, cloud, snapshot):
    node = rig.add_machine("broken", fault="curtin: no space left on /dev/sda1")
    model = cloud.add_model()
    model.run("add-machine", "broken")
    text = diagnosis(model, {"deployment-failed": ["0"]})
    snapshot(
        text, model.fails("wait").stderr, masks={node.system_id: "[INSTANCE-0]"} | MASKS | ZONES
    )
    assert model.status()["machines"]["0"]["machine-status"]["current"] == "provisioning error"

    node.fault = None
    model.run("retry-provisioning", 0)
    model.converge(1)


def test_a_deployment_that_takes_very_long(rig, cloud, snapshot):
    rig.maas.paused = True
    model = cloud.add_model("--config", "agent-timeout=1s")
    model.run("add-machine")
    eventually(lambda: "Deploying" in model.run("machines").stdout.splitlines()[1])
    snapshot(diagnosis(model, {"still-booting": ["0"]}), masks=MASKS | ZONES)
    rig.maas.paused = False
    model.converge(1)


def test_a_machine_that_says_nothing(cloud, snapshot):
    model = cloud.add_model("--config", "agent-timeout=1s")
    model.booter.may_boot = lambda instance: False
    model.run("add-machine")
    eventually(lambda: "no line from coven's first boot" in model.run("status").stdout)
    snapshot(diagnosis(model, {"no-contact": ["0"]}), masks=MASKS | ZONES)
    model.booter.may_boot = lambda instance: True
    model.converge(1)


def test_a_cloud_that_keeps_failing(rig, cloud, snapshot):
    model = cloud.add_model("--config", "agent-timeout=1s")
    busy = cloud.proxy.inject(rig.is_create, answer(rig.throttled()), times=None)
    model.run("add-machine")
    snapshot(*words(model, "cloud-error", ["0"]), masks=MASKS | ZONES)
    assert model.status()["problems"][0]["retry"]["failures"] >= 3
    busy.lift()
    model.converge(1)


def test_an_error_or_two_are_no_problem(rig, cloud):
    model = cloud.add_model()
    seen = []

    def has_settled_after(*faults):
        spent = all(fault.spent for fault in faults)
        status = model.status()
        seen.extend(status["problems"])
        return spent and not status["unsettled"]

    busy = cloud.proxy.inject(rig.is_create, answer(rig.throttled()))
    lost = cloud.proxy.inject(rig.is_create, lose_request)
    model.run("add-machine")
    eventually(lambda: has_settled_after(busy, lost))
    listings = cloud.proxy.inject(rig.is_listing, answer(rig.throttled()), times=2)
    eventually(lambda: has_settled_after(listings))
    assert seen == []
