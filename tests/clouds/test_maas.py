"""What is particular to MAAS. Tests without `simulator` run on $COVEN_TEST_MAAS if it is set."""

import pytest

from clouds.marks import on
from clouds.unbooted import Unbooted, problem
from harness import eventually
from rigs import real
from rigs.maas.machine import Status
from rigs.maas.rig import MaasRig


@pytest.fixture
def server(rigs):
    return real.named("maas") or rigs("maas")


@pytest.fixture
def simulator(server):
    if not isinstance(server, MaasRig):
        pytest.skip("needs control of the simulator")
    return server


@pytest.fixture
def lab(server, lab_controller, tmp_path):
    lab = Unbooted(server, lab_controller, tmp_path)
    lab.add_cloud(server.cloud(server.url))
    lab.add_credential(server.credential())
    yield lab
    lab.close()


def test_a_machine_is_placed_by_name_deployed_and_released(server, lab):
    ready = [each for each in server.api("GET", "machines/") if each["status"] == Status.READY][-1]
    model = lab.add_model()
    model.run("add-machine", ready["fqdn"], "--base", "ubuntu@22.04")
    instance = lab.running(model, 0)

    record = server.record(instance.id)
    assert (instance.id, record["distro_series"]) == (ready["system_id"], "jammy")
    assert record["owner_data"]["coven-model"] == model.uuid
    assert "Deployed" in model.run("status").stdout

    model.run("remove-machine", 0, "--no-prompt")
    eventually(lambda: server.record(instance.id)["status"] == Status.READY)


def test_what_maas_refuses_is_told_in_its_words(server, lab):
    wrong = lab.offer_credential({"auth-type": "oauth1", "maas-oauth": "a:b:c"}, "wrong")
    assert wrong.returncode == 1
    assert "Authorization Error" in wrong.stderr

    model = lab.add_model()
    model.run("add-machine", "--constraints", "tags=absent")
    model.run("add-machine", "--constraints", "cores=4096")
    model.run("add-machine", "--constraints", "image-id=absent")
    assert "No such tag(s): 'absent'" in problem(model, "cloud-refused", 0)
    assert "No available machine matches constraints" in problem(model, "no-capacity", 1)
    assert "'absent' is not a valid distro_series" in problem(model, "cloud-refused", 2)
    assert server.instances(model.uuid) == []


def test_tags_sizes_and_pools_pick_machines_in_any_zone(simulator, lab):
    add = simulator.add_machine
    add("slow", pool="lab", tags=("gpu", "slow"), cores=1)
    add("elsewhere", tags=("gpu",), cores=1)
    wanted = [
        add("fast", pool="lab", tags=("gpu",), zone="rack-3"),
        add("big", pool="lab", cores=64, memory_mib=2**18, disk_gb=4000, zone="rack-2"),
        add("spare", pool="reserve", cores=8),
        add("arm", pool="lab", arch="arm64", cores=8),
    ]
    model = lab.add_model("maas-pool=lab")
    model.run("add-machine", "--constraints", "tags=gpu,^slow")
    model.run("add-machine", "--constraints", "cores=16 mem=64G root-disk=1T")
    model.run("add-machine", "pool=reserve")
    model.run("add-machine", f"system-id={wanted[3].system_id}", "--constraints", "arch=arm64")
    assert [lab.running(model, n).id for n in range(4)] == [each.system_id for each in wanted]


def test_a_failed_deployment_says_why_and_may_be_retried(simulator, lab):
    flaky = simulator.add_machine("flaky", fault="curtin: Installation failed: I/O error on sda")
    model = lab.add_model()
    model.run("add-machine", "flaky")
    assert "I/O error on sda" in problem(model, "deployment-failed", 0)
    assert "Failed deployment" in model.run("status").stdout

    flaky.fault = None
    model.run("retry-provisioning", 0)
    assert lab.running(model, 0).id == flaky.system_id


def test_a_verdict_is_read_from_this_tenancy_s_events(simulator, lab):
    def post(line):
        machine.note("Node status event", f"'coven' coven-boot: {line}", "DEBUG")

    machine = simulator.add_machine("reused")
    post("agent started")
    model = lab.add_model("agent-timeout=1s")
    model.run("add-machine", "reused")
    lab.running(model, 0)
    post("10.0.8.5:17070 timed out")
    assert "10.0.8.5:17070 timed out" in problem(model, "connection-timed-out", 0)


@on("maas")
def test_first_boot_posts_its_verdicts_as_events_once_each(cloud):
    rig, controller = cloud.rig, cloud.controller
    model = cloud.add_model()
    model.booter.may_boot = lambda instance: False
    model.run("add-machine")
    [instance] = eventually(lambda: [each for each in model.instances() if each.bootable])

    def posted():
        events = rig.api("GET", f"events/?op=query&level=DEBUG&id={instance.id}")["events"]
        return [e["description"].partition("coven-boot: ")[2] for e in reversed(events)]

    refused = f"{controller.address} refused"
    controller.kill()
    model.booter.may_boot = lambda instance: True
    eventually(lambda: refused in posted())
    controller.start()
    model.converge(1)
    eventually(lambda: "agent started" in posted())
    assert posted().count(refused) == 1
