"""What is particular to LXD. Tests without `simulator` run on $COVEN_TEST_LXD if it is set."""

import base64
import json

import pytest

from clouds.marks import on
from clouds.unbooted import Unbooted, problem
from harness import eventually
from rigs import real
from rigs.lxd.instances import Project
from rigs.lxd.openapi import OpenApi
from rigs.lxd.rig import LxdRig
from rigs.lxd.simulator import Trust
from rigs.lxd.tls import Identity, fingerprint


@pytest.fixture
def server(rigs):
    """All that passes between the plugin and a simulator must fit LXD's OpenAPI file."""
    rig = real.named("lxd") or rigs("lxd")
    yield rig
    if isinstance(rig, LxdRig):
        described = OpenApi()
        faults = {fault for each in rig.lxd.exchanges for fault in described.faults(each)}
        # That field is newer than the file.
        assert {fault for fault in faults if "trust_token" not in fault} == set()


@pytest.fixture
def simulator(server):
    if not isinstance(server, LxdRig):
        pytest.skip("needs control of the simulator")
    return server.lxd


@pytest.fixture
def undefined(server, lab_controller, tmp_path):
    lab = Unbooted(server, lab_controller, tmp_path)
    yield lab
    lab.close()


@pytest.fixture
def lab(server, undefined):
    undefined.add_cloud(server.cloud(server.url))
    undefined.add_credential(server.credential())
    return undefined


def test_constraints_become_limits_and_removal_spares_a_bystander(server, lab, request):
    bystander = server.add_bystander()
    request.addfinalizer(lambda: server.delete(bystander))
    model = lab.add_model()
    model.run("add-machine", "--constraints", "cores=1 mem=1G root-disk=8G")
    instance = lab.running(model, 0)

    record = server.records()[instance.id]
    assert (record["config"]["limits.cpu"], record["config"]["limits.memory"]) == ("1", "1024MiB")
    assert [device["size"] for device in record["devices"].values()] == ["8192MiB"]
    assert instance.user_data.startswith(b"#cloud-config")
    assert "cores=1 mem=1024M root-disk=8192M" in model.status()["machines"]["0"]["hardware"]

    model.run("remove-machine", 0, "--no-prompt")
    eventually(lambda: instance.id not in server.records())
    assert server.is_running(bystander)


def test_what_lxd_refuses_is_told_in_its_words(lab):
    model = lab.add_model()
    model.run("add-machine", "--constraints", "image-id=absent")
    model.run("add-machine", "--constraints", "root-disk-source=absent")
    model.run("add-machine", "--constraints", "virt-type=kvm")
    assert "not found" in problem(model, "cloud-refused", 0)
    assert "pool not found" in problem(model, "cloud-refused", 1)
    assert "`container` or `virtual-machine`" in problem(model, "cloud-refused", 2)
    assert lab.rig.instances(model.uuid) == []


def test_each_side_checks_the_other_s_certificate(server, undefined, tmp_path):
    undefined.add_cloud(server.cloud(server.url))
    other = Identity.make(tmp_path, "other")
    stranger = {"client-cert": other.certificate, "client-key": other.key_file.read_text()}
    refused = undefined.offer_credential(server.credential() | stranger)
    assert refused.returncode == 1
    assert "LXD does not trust this certificate" in refused.stderr
    unproven = undefined.offer_credential(server.credential() | {"server-cert": other.certificate})
    assert "its certificate is not the one that the credential names" in unproven.stderr


def test_members_are_zones_and_placements(simulator, lab):
    simulator.instances.members["node3"].status = "Evacuated"
    model = lab.add_model()
    model.run("add-machine", "-n", 2)
    assert {lab.running(model, n).zone for n in (0, 1)} == {"node1", "node2"}

    model.run("add-machine", "node2", "--constraints", "virt-type=virtual-machine")
    model.run("add-machine", "@default", "--constraints", "instance-type=c2-m4")
    model.run("add-machine", "node9")
    vm, sized = lab.running(model, 2), lab.running(model, 3)
    placed = lab.rig.records()
    assert (vm.zone, placed[vm.id]["type"]) == ("node2", "virtual-machine")
    assert placed[sized.id]["config"]["limits.cpu"] == "2"
    assert "Cluster member not found" in problem(model, "cloud-refused", 4)


def test_a_project_has_its_own_profiles_and_quota(server, simulator, lab):
    project = simulator.instances.projects["team"] = Project({"limits.instances": "1"})
    project.profiles["nested"] = {"config": {"security.nesting": "true"}, "devices": {}}
    simulator.trust(Trust("tenant", server.client.certificate, projects=("default", "team")))
    model = lab.add_model("project=team", "lxd-profiles=default,nested")
    model.run("add-machine")
    instance = lab.running(model, 0)
    record = server.records()[instance.id]
    assert (record["project"], record["expanded_config"]["security.nesting"]) == ("team", "true")

    model.run("add-machine")
    assert 'Reached maximum number of instances in project "team"' in problem(model, "quota", 1)
    project.config.clear()
    lab.running(model, 1)


@pytest.mark.parametrize("extensions", [[], ["explicit_trust_token"]], ids=["5.0", "5.21"])
def test_a_trust_token_is_traded_once_for_a_certificate(server, simulator, undefined, extensions):
    simulator.extensions += extensions
    undefined.add_cloud(server.cloud(server.url))
    token = {"auth-type": "trust-token", "trust-token": simulator.issue_token("from-token")}
    undefined.add_credential(token)
    assert [trust.name for trust in simulator.trusted.values()] == ["client", "from-token"]
    model = undefined.add_model()
    model.run("add-machine")
    undefined.running(model, 0)

    spent = undefined.offer_credential(token, "again")
    assert spent.returncode == 1
    assert "a token works once" in spent.stderr
    assert token["trust-token"] not in spent.stderr + undefined.controller.log()


def test_a_token_is_not_sent_to_a_server_that_it_does_not_name(
    server, simulator, undefined, tmp_path
):
    undefined.add_cloud(server.cloud(server.url))
    token = json.loads(base64.b64decode(simulator.issue_token()))
    token["fingerprint"] = fingerprint(Identity.make(tmp_path, "other").certificate)
    encoded = base64.b64encode(json.dumps(token).encode()).decode()
    result = undefined.offer_credential({"auth-type": "trust-token", "trust-token": encoded})
    assert result.returncode == 1
    assert "certificate" in result.stderr
    # `add-cloud` times the endpoint, with requests that carry nothing.
    assert {(each.request.target, each.request.body) for each in simulator.exchanges} <= {
        ("/", b"")
    }


def test_a_lone_server_over_its_socket_needs_no_credential(simulator, undefined):
    simulator.instances.members.clear()
    socket = {"type": "lxd", "auth-types": ["empty"], "endpoint": f"unix://{simulator.socket}"}
    undefined.add_cloud(socket)
    model = undefined.add_model()
    model.run("add-machine")
    assert undefined.running(model, 0).zone is None


def test_a_machine_removed_while_its_image_downloads_leaves_nothing(simulator, lab):
    def asked(path):
        return any(each.request.target.startswith(path) for each in list(simulator.exchanges))

    simulator.instances.downloaded.clear()
    model = lab.add_model()
    model.run("add-machine")
    eventually(lambda: lab.rig.api("GET", "/1.0/operations")["running"])
    model.run("remove-machine", 0, "--no-prompt")
    eventually(lambda: asked("/1.0/operations?"))
    assert "0" in model.status()["machines"]

    simulator.instances.downloaded.set()
    eventually(lambda: not model.status()["machines"])
    assert lab.rig.records() == {}


def test_a_verdict_is_read_from_cloud_init_s_log(server, simulator, lab):
    model = lab.add_model("agent-timeout=1s")
    model.run("add-machine")
    server.feed_console(lab.running(model, 0).id, "coven-boot: 10.0.8.5:17070 timed out\n")
    assert "10.0.8.5:17070 timed out" in problem(model, "connection-timed-out", 0)


@on("lxd")
def test_an_instance_on_an_offline_member_is_not_taken_for_deleted(cloud):
    member = cloud.rig.lxd.instances.members["node2"]
    model = cloud.add_model()
    model.run("add-machine", "zone=node2")
    before = model.converge(1)

    def listings():
        return sum(map(cloud.rig.is_listing, list(cloud.proxy.requests)))

    def cloud_side():
        return model.status()["machines"]["0"]["machine-status"]

    member.status = "Offline"
    try:
        eventually(lambda: "node2 is offline" in cloud_side()["message"])
        # An instance that was absent for this many listings would be gone.
        enough = listings() + 5
        while listings() < enough:
            assert cloud_side()["current"] == "unknown"
            assert "instance-gone" not in model.problems()
            seen = listings()
            eventually(lambda seen=seen: listings() > seen)
    finally:
        member.status = "Online"
    assert model.converge(1) == before
    assert sum(map(cloud.rig.is_create, cloud.proxy.requests)) == 1
