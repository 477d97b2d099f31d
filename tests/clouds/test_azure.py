"""Azure, from a plugin that is added to a running controller, on a simulator."""

import dataclasses
import itertools
import json
import re

import pytest

from clouds.cloud import Cloud
from clouds.proxy import Delayed, answer, bad_gateway, lose_reply, lose_request
from harness import REPOSITORY, Client, eventually
from harness.plugin import FAILED
from rigs.azure.rig import AzureRig
from rigs.azure.simulator import PAGE
from rigs.azure.specification import violations
from rigs.azure.store import MACHINE, PUBLIC_IP, SECURITY_GROUP
from rigs.rig import Reply, Request
from rigs.web import Exchange, json_reply, query_of

# One worker adds the plugin and reads the specification.
pytestmark = pytest.mark.xdist_group("azure")

TYPE = "azure-copy"
OUTSIDER, OFFICE = "198.51.100.7", "203.0.113.9"
NUMBERS = itertools.count()


def copy_of_the_plugin(file):
    """It has a type that the controller has never heard of, and knows no real cloud."""
    manifest = (REPOSITORY / "plugins/azure/plugin.toml").read_bytes()
    changed = re.sub(rb"(?s)\[\[clouds\]\].*(?=\[\[auth\]\])", b"", manifest)
    changed = changed.replace(b'"azure"', f'"{TYPE}"'.encode())
    component = (REPOSITORY / "target/plugins/azure.wasm").read_bytes()
    assert component.count(manifest) == 1, "the plugin's file is out of date"
    file.write_bytes(component.replace(manifest, changed.ljust(len(manifest))))
    return file


@pytest.fixture(scope="module")
def controller():
    with Client() as client:
        controller = client.bootstrap()
        pid = controller.pid
        plugin = copy_of_the_plugin(client.home / "azure.wasm")
        client.run("plugin", "add", "--allow-unsigned", plugin)
        yield controller
        assert controller.pid == pid


@pytest.fixture
def cloud(controller, tmp_path, request):
    """Afterwards nothing is left on it, and all that was said fits Microsoft's specification."""
    rig = AzureRig(tmp_path, cloud_type=TYPE)
    request.addfinalizer(rig.close)
    rig.start()
    cloud = Cloud(rig, controller, tmp_path)
    cloud.name = f"azure-{next(NUMBERS)}"
    try:
        cloud.define()
        yield cloud
    finally:
        cloud.close(destroy=not request.node.stash.get(FAILED, False))
    assert rig.azure.exchanges
    assert {each for exchange in rig.azure.exchanges for each in violations(exchange)} == set()


def add_model(cloud, *flags):
    """All that Azure does takes several steps, so this one is polled quickly."""
    model = cloud.add_model(*flags)
    model.run("model-config", "cloud-poll-interval=200ms")
    return model


def holds(model, kind):
    return [each for each in model.cloud.rig.leftovers(model.uuid) if each.startswith(kind)]


def problem(model, code):
    def find():
        return next((each for each in model.status()["problems"] if each["code"] == code), None)

    return json.dumps(eventually(find, code))


def test_the_known_clouds(coven):
    assert "westeurope" in coven.run("regions", "azure").stdout.split()
    china = coven.json("show-cloud", "azure-china")
    assert "https://management.chinacloudapi.cn" in json.dumps(china)


def test_deploy_expose_and_remove(cloud, charm):
    rig, model = cloud.rig, add_model(cloud)
    model.run("deploy", charm("web", hooks={"install": "open-port 80; open-port 53/udp"}), "-n", 2)
    constraints = "cores=4 root-disk=40G allocate-public-ip=false"
    db = charm("db", hooks={"install": "open-port 5432"})
    model.run("deploy", db, "--constraints", constraints, "--to", "zone=3")
    model.run("expose", "web")
    model.run("expose", "db", "--to-cidrs", "203.0.113.0/24,203.0.113.8/29")
    model.wait()
    assert model.unit("db/0")["workload-status"]["current"] == "active"
    instances = model.converge(3)
    web, other_web, db = (instances[number].id for number in "012")

    assert instances["0"].zone != instances["1"].zone and instances["2"].zone == "3"
    plain, large = (rig.machine(each)["properties"] for each in (web, db))
    assert plain["hardwareProfile"]["vmSize"] == "Standard_B2s"
    assert large["hardwareProfile"]["vmSize"] == "Standard_D8s_v5"
    assert large["storageProfile"]["osDisk"]["diskSizeGB"] == 40
    machines = model.status()["machines"]
    assert machines["0"]["dns-name"].startswith("192.0.2.")
    assert machines["2"]["dns-name"] == instances["2"].addresses[0]
    assert "cores=8" in machines["2"]["hardware"]

    def admits(source, expected):
        firewall = rig.firewall(model.uuid)
        for instance, ports in expected.items():
            assert {p for p in (22, 53, 80, 5432) if firewall.admits(instance, p, source)} == ports
        return firewall

    eventually(lambda: admits(OFFICE, {web: {22, 80}, other_web: {22, 80}, db: {22, 5432}}))
    firewall = admits(OUTSIDER, {web: {22, 80}, db: {22}})
    assert firewall.admits(web, 53, OUTSIDER, "udp") and firewall.admits(db, 5432, web)

    # The operator's own rule outlasts coven's changes.
    with rig.azure.lock:
        (group,) = rig.azure.store.all(SECURITY_GROUP)
        rules = group["properties"]["securityRules"]
        ssh = next(each for each in rules if each["properties"]["destinationPortRange"] == "22")
        changes = {"priority": 100, "description": "Ours", "destinationPortRange": "9"}
        rules.append({"name": "own", "properties": ssh["properties"] | changes})
        group["etag"] = 'W/"changed"'
    model.run("unexpose", "db")
    model.run("remove-unit", "web/1", "--no-prompt")
    eventually(lambda: admits(OFFICE, {web: {22, 80}, db: {22}}))
    assert rig.firewall(model.uuid).admits(db, 9, OUTSIDER)
    eventually(lambda: not any(other_web in each for each in rig.leftovers(model.uuid)))
    assert len(holds(model, MACHINE)) == 2 and len(holds(model, PUBLIC_IP)) == 1


def test_throttling_lost_replies_late_creates_and_failed_pages(cloud):
    rig, proxy, model = cloud.rig, cloud.proxy, add_model(cloud)
    bystander = rig.add_bystander()

    def making(kind):
        return lambda request: request.method == "PUT" and kind in request.target

    kinds = ("resourcegroups", "SecurityGroups", "virtualNetworks", "publicIP", "Interfaces")
    faults = [
        proxy.inject(rig.is_create, answer(rig.throttled())),
        proxy.inject(rig.is_create, lose_request),
        proxy.inject(rig.is_create, delayed := Delayed()),
        proxy.inject(rig.is_create, lose_reply),
        proxy.inject(rig.is_create, bad_gateway),
        *(proxy.inject(making(kind), lose_reply) for kind in kinds),
    ]
    model.run("add-machine", "-n", PAGE + 1)
    instances = model.converge(PAGE + 1)
    assert all(fault.spent for fault in faults)
    assert delayed.land().status == 200

    # For longer than it takes an absence to count, no listing is whole.
    broken = proxy.inject(lambda r: "$skiptoken" in query_of(r), answer(Reply(500)), None)
    eventually(lambda: broken.hits >= 4)
    assert model.problems() <= {"cloud-error"}
    rig.expire_tokens()
    since = len(proxy.requests)
    broken.lift()
    assert model.converge(PAGE + 1) == instances
    eventually(lambda: any("oauth2" in each.target for each in proxy.requests[since:]), "a login")

    removal = proxy.inject(lambda request: request.method == "DELETE", lose_reply, times=2)
    model.destroy()
    assert removal.spent and rig.is_running(bystander)


def test_a_quota_full_zones_and_changes_behind_our_back(cloud):
    rig, model = cloud.rig, add_model(cloud)
    rig.azure.store.delay = 0
    rig.azure.compute.core_quota = 1
    model.run("add-machine", "--base", "ubuntu@22.04", "--constraints", "zones=1,2")
    assert "approved Total Regional Cores quota. Current Limit: 1" in problem(model, "quota")
    for zone in rig.zones():
        rig.fill_zone(zone)
    rig.azure.compute.core_quota = 100
    assert "We do not have sufficient capacity" in problem(model, "no-capacity")
    rig.fill_zone("2", False)
    instance = model.converge(1)["0"]
    assert instance.zone == "2"
    # Nothing is left of the attempts that failed: only this one's four, and the model's three.
    assert len(rig.leftovers(model.uuid)) == 7

    rig.stop(instance.id)
    eventually(lambda: "deallocated" in json.dumps(model.status()["machines"]["0"]))
    assert model.status()["machines"]["0"]["machine-status"]["current"] == "stopped"
    rig.delete(instance.id)
    problem(model, "instance-gone")


def test_the_console_of_a_machine_that_cannot_reach_its_controller(cloud):
    model = add_model(cloud, "--config", "agent-timeout=1s")
    model.booter.may_boot = lambda instance: False
    model.run("add-machine", "--constraints", "arch=arm64")
    (instance,) = eventually(model.instances)
    image = cloud.rig.machine(instance.id)["properties"]["storageProfile"]["imageReference"]
    assert "arm64" in image["sku"]
    cloud.rig.feed_console(instance.id, "coven-boot: 192.0.2.5:17070 timed out\r\n")
    eventually(lambda: "192.0.2.5:17070" in json.dumps(model.status()["problems"]))


def test_a_stranger_in_the_resource_group_is_not_deleted_with_it(cloud):
    rig, model = cloud.rig, add_model(cloud)
    model.booter.may_boot = lambda instance: False
    model.run("add-machine", "--constraints", "image-id=Acme:none:such:latest")
    eventually(lambda: "'Acme:none:such:latest' is not" in json.dumps(model.status()["problems"]))
    stranger = rig.add_bystander(f"coven-{model.uuid}")
    with model.client.start("destroy-model", model.full_name, "--no-prompt") as destroying:
        try:
            eventually(lambda: stranger in model.log())
            assert rig.is_running(stranger)
            with rig.azure.lock:
                rig.azure.store.remove(rig.machine(stranger)["id"])
            eventually(lambda: destroying.poll() is not None)
        finally:
            destroying.kill()
    assert destroying.returncode == 0
    cloud.controller.models.remove(model)
    model.ended()


def test_a_wrong_credential_is_refused_in_azures_words(cloud):
    for attribute, words in {
        "application-password": "AADSTS7000215",
        "tenant-id": "AADSTS90002",
        "subscription-id": "The subscription 'mistaken' could not be found.",
    }.items():
        wrong = cloud.rig.credential() | {attribute: "mistaken"}
        assert words in cloud.controller.client.fails(*cloud.adding_credential("bad", wrong)).stderr


def test_the_specification_refuses_what_does_not_fit():
    path = f"/subscriptions/s/resourceGroups/g/providers/{PUBLIC_IP}/n?api-version=2024-07-01"
    good = {"location": "here", "properties": {"publicIPAllocationMethod": "Static"}}

    def faults(body=good, reply=good, status=201, **changes):
        request = dataclasses.replace(
            Request("PUT", path, {}, json.dumps(body).encode()), **changes
        )
        return " ".join(violations(Exchange(request, json_reply(reply, status))))

    assert faults() == ""
    assert "no operation" in faults(target=path.replace("2024", "2014"))
    assert "takes no force" in faults(target=f"{path}&force=true")
    assert "never answers 204" in faults(status=204)
    assert "not a member" in faults({"properties": {"publicIpAllocationMethod": "Static"}})
    assert "cannot be 'Fixed'" in faults({"properties": {"publicIPAllocationMethod": "Fixed"}})
    assert "read-only" in faults({"name": "n"})
    assert "reply.zones[0] is not a str" in faults(reply={"zones": [1]})
