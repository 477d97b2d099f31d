"""The LXD and MAAS simulators, driven by those clouds' own clients."""

import asyncio
import json
import os
import subprocess
import urllib.error
import urllib.request

import maas.client
import pylxd
import pytest
from maas.client.bones import CallError
from maas.client.enum import NodeStatus
from maas.client.viscera.machines import FailedDeployment, MachineNotFound

from rigs.lxd.instances import IMAGE_SERVER, Project
from rigs.lxd.openapi import OpenApi
from rigs.lxd.rig import LxdRig
from rigs.lxd.simulator import Trust
from rigs.lxd.tls import Identity
from rigs.maas.rig import MaasRig, signed
from rigs.rig import Reply, Request
from rigs.web import Exchange

SOURCE = {"type": "image", "server": IMAGE_SERVER, "protocol": "simplestreams", "alias": "24.04"}


@pytest.fixture
def lxd_rig(tmp_path_factory):
    rig = LxdRig(tmp_path_factory.mktemp("lxd"))
    rig.start()
    yield rig
    rig.close()


@pytest.fixture
def lxc(lxd_rig, tmp_path):
    """Runs the real client, whose `local` remote is the simulator's socket."""
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LXD_CONF": str(tmp_path)}
    env |= {"LXD_DIR": str(lxd_rig.lxd.socket.parent), "LXD_SOCKET": str(lxd_rig.lxd.socket)}

    def run(*args, fails=False):
        done = subprocess.run(
            ["lxc", *args], env=env, input="", capture_output=True, text=True, timeout=120
        )
        assert (done.returncode != 0) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run


def pylxd_client(rig, identity, **options):
    files = (str(identity.certificate_file), str(identity.key_file))
    verify = str(rig.lxd.identity.certificate_file)
    session = pylxd.client.get_session_for_url(rig.url, verify=verify, cert=files)
    # Otherwise $REQUESTS_CA_BUNDLE would replace the pinned certificate.
    session.trust_env = False
    return pylxd.Client(rig.url, cert=files, session=session, **options)


def assert_replies_fit_openapi(rig):
    described = OpenApi()
    assert rig.lxd.exchanges
    faults = [fault for each in rig.lxd.exchanges for fault in described.faults(each)]
    # lxc repeats `--target` in every request.
    assert [fault for fault in faults if not fault.endswith("unknown parameter target")] == []


def test_lxc_launches_lists_and_deletes_over_the_socket(lxd_rig, lxc):
    lxc("launch", "local-ubuntu", "web", "--target", "node2", "-c", "limits.cpu=2")
    [listed] = json.loads(lxc("list", "--format", "json"))
    assert (listed["name"], listed["status"], listed["location"]) == ("web", "Running", "node2")
    lxd_rig.feed_console("web", "booted\n")
    assert "booted" in lxc("console", "web", "--show-log")
    assert "already exists" in lxc("launch", "local-ubuntu", "web", fails=True)
    assert "Unknown configuration key" in lxc("init", "local-ubuntu", "db", "-c", "x=1", fails=True)

    lxd_rig.lxd.instances.members["node2"].status = "Offline"
    assert lxc("list", "--format", "csv", "--columns", "ns").strip() == "web,ERROR"
    lxd_rig.lxd.instances.members["node2"].status = "Online"

    lxc("delete", "--force", "web")
    assert json.loads(lxc("list", "--format", "json")) == []
    assert_replies_fit_openapi(lxd_rig)


def test_lxc_is_trusted_by_a_token_and_launches_over_https(lxd_rig, lxc):
    lxc("remote", "add", "lab", lxd_rig.lxd.issue_token("laptop"))
    assert "laptop" in lxc("config", "trust", "list", "lab:")
    lxc("launch", "lab:local-ubuntu", "lab:web")
    assert lxd_rig.is_running("web")
    assert_replies_fit_openapi(lxd_rig)


def test_pylxd_launches_lists_and_deletes(lxd_rig):
    client = pylxd_client(lxd_rig, lxd_rig.client)
    instance = client.instances.create({"name": "web", "source": SOURCE}, wait=True)
    instance.start(wait=True)
    assert [each.name for each in client.instances.all()] == ["web"]
    assert instance.state().network["eth0"]["addresses"][0]["scope"] == "global"
    with pytest.raises(pylxd.exceptions.LXDAPIException, match="Instance is running"):
        instance.delete(wait=True)
    instance.stop(wait=True)
    instance.delete(wait=True)
    assert client.instances.all() == []
    assert_replies_fit_openapi(lxd_rig)


def test_a_token_works_once_and_a_stranger_is_refused(lxd_rig, tmp_path):
    first, second = (pylxd_client(lxd_rig, Identity.make(tmp_path, name)) for name in "ab")
    token = lxd_rig.lxd.issue_token()
    assert not first.trusted
    first.authenticate(token)
    assert first.instances.all() == []
    with pytest.raises(pylxd.exceptions.LXDAPIException, match="No matching certificate add"):
        second.authenticate(token)
    with pytest.raises(pylxd.exceptions.LXDAPIException, match="not authorized"):
        second.instances.all()


def test_a_restricted_certificate_keeps_to_its_projects(lxd_rig, tmp_path):
    tenant = Identity.make(tmp_path, "tenant")
    lxd_rig.lxd.instances.projects["team"] = Project()
    lxd_rig.lxd.trust(Trust("tenant", tenant.certificate, projects=("team",)))
    lxd_rig.add_bystander()
    assert pylxd_client(lxd_rig, tenant, project="team").instances.all() == []
    with pytest.raises(pylxd.exceptions.LXDAPIException, match="not authorized"):
        pylxd_client(lxd_rig, tenant).instances.all()


@pytest.mark.parametrize(
    ("target", "body", "fault"),
    [
        ("/1.0/instance", {}, "no such operation"),
        ("/1.0/instances?zone=a", {}, "unknown parameter zone"),
        ("/1.0/instances", {"source": {"image": "x"}}, "request.source.image is unknown"),
        ("/1.0/instances", {"config": {"a": 2}}, "request.config.a should be of type string"),
    ],
)
def test_the_openapi_check_finds_faults(target, body, fault):
    exchange = Exchange(Request("POST", target, {}, json.dumps(body).encode()), Reply(202))
    assert OpenApi().faults(exchange) == [f"POST {target}: {fault}"]


@pytest.fixture
def maas_rig(tmp_path):
    rig = MaasRig(tmp_path, machines=2)
    rig.start()
    # Called from plain code, python-libmaas runs on the thread's event loop.
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    yield rig
    asyncio.set_event_loop(None)
    loop.close()
    rig.close()


def libmaas(rig, key=None):
    return maas.client.connect(f"{rig.url}/MAAS/", apikey=key or rig.key)


def test_libmaas_allocates_deploys_and_releases(maas_rig):
    maas_rig.add_machine("big", cores=32, tags=("gpu",), zone="rack-2")
    client = libmaas(maas_rig)
    wanted = {"cpus": 8, "tags": ["gpu"], "zone": "rack-2"}
    machine = client.machines.allocate(**wanted)
    assert (machine.hostname, machine.status) == ("big", NodeStatus.ALLOCATED)
    with pytest.raises(MachineNotFound):
        client.machines.allocate(**wanted)

    machine.deploy(user_data=b"#!/bin/sh\n", distro_series="jammy", wait=True, wait_interval=0)
    assert (machine.status, machine.distro_series) == (NodeStatus.DEPLOYED, "jammy")
    assert maas_rig.user_data(machine.system_id) == b"#!/bin/sh\n"
    with pytest.raises(CallError, match="409"):
        machine.deploy()
    assert "Deployed" in [event.event_type for event in client.events.query(hostnames=["big"])]

    machine.release(wait=True, wait_interval=0)
    assert {each.status for each in client.machines.list()} == {NodeStatus.READY}


def test_libmaas_sees_a_failed_deployment(maas_rig):
    maas_rig.add_machine("flaky", fault="no disk")
    machine = libmaas(maas_rig).machines.allocate(hostname="flaky")
    with pytest.raises(FailedDeployment):
        machine.deploy(wait=True, wait_interval=0)


def test_maas_refuses_a_bad_key_an_unknown_tag_and_a_neighbours_machine(maas_rig):
    with pytest.raises(CallError, match="401"):
        libmaas(maas_rig, maas_rig.key + "0").machines.list()
    with pytest.raises(CallError, match="400"):
        libmaas(maas_rig).machines.allocate(tags=["absent"])
    neighbour = libmaas(maas_rig, maas_rig.maas.issue_key("neighbour"))
    with pytest.raises(CallError, match="403"):
        neighbour.machines.get(maas_rig.add_bystander()).release()


def test_maas_refuses_a_replayed_request(maas_rig):
    url = f"{maas_rig.url}/MAAS/api/2.0/zones/"
    request = urllib.request.Request(url, headers={"Authorization": signed(maas_rig.key)})
    urllib.request.urlopen(request).close()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(request)
