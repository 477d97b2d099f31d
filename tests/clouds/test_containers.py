"""Containers on machines. Each host has a LXD simulator of its own."""

from contextlib import ExitStack, closing

import pytest
import yaml

from clouds.lxd_host import LxdHost
from clouds.marks import on
from clouds.sshd import Host, new_key, redirect_ssh
from harness import REPOSITORY, eventually


@pytest.fixture
def equip(tmp_path_factory):
    """`equip(model, root, address)` gives that machine's `LxdHost`."""
    with ExitStack() as stack:
        yield lambda *machine: stack.enter_context(
            closing(LxdHost(*machine, tmp_path_factory.mktemp("lxd")))
        )


def dev_host(equip, model, number):
    instance = model.instance(number)
    return equip(model, model.root(number), instance["address"])


def container(model, name):
    return model.status()["machines"][name.partition("/")[0]]["containers"][name]


def problem(model, code):
    return eventually(lambda: {p["code"]: p for p in model.status()["problems"]}[code], code)


def with_profile(charm, **profile):
    (charm.path / "lxd-profile.yaml").write_text(yaml.safe_dump(profile))
    return charm


@on("maas")
def test_the_example_bundle_relates_containers_on_different_hosts(cloud, equip):
    model = cloud.add_model()
    model.run("deploy", bundle := REPOSITORY / "examples/containers")

    def host(number):
        machine = model.status()["machines"][number]
        return model.booter.machines[machine["instance-id"]].root, machine["dns-name"]

    hosts = [equip(model, *eventually(lambda n=n: host(n), f"machine {n}")) for n in "01"]
    for each in hosts:
        each.add_snapd()
    status = model.wait()

    assert list(status["machines"]) == ["0", "1"]
    for number, (each, app) in enumerate(zip(hosts, ["database", "identity"], strict=True)):
        [record] = each.containers()
        unit, shown = model.unit(f"{app}/0"), container(model, f"{number}/lxd/0")
        assert (unit["machine"], shown["instance-id"]) == (f"{number}/lxd/0", record["name"])
        assert unit["public-address"] == each.rig.instances(model.uuid)[0].addresses[0]
        assert unit["workload-status"]["current"] == "active"
        assert record["expanded_devices"]["eth0"]["parent"] == "br-eno1"
        bridge, before = each.network()["bridges"]["br-eno1"], each.netplan["network"]
        assert bridge["addresses"] == before["ethernets"]["eno1"]["addresses"]
        assert each.network()["ethernets"] == {"eno1": {"mtu": 9000}}
        assert each.commands()[-3:] == ["snap install lxd", "netplan get", "netplan apply"]
        assert each.faults() == set()
    [related] = model.json("show-unit", "identity/0")["identity/0"]["relation-info"]
    told = related["related-units"]["database/0"]["data"]
    assert told["host"] == model.unit("database/0")["public-address"]
    assert model.unit("identity/0")["workload-status"]["message"] == "schema 2"
    model.run("deploy", bundle)
    assert [list(each["containers"]) for each in model.status()["machines"].values()] == [
        ["0/lxd/0"],
        ["1/lxd/0"],
    ]
    assert len(model.instances()) == 2
    model.destroy()


def test_containers_behind_nat_from_a_failed_install_to_their_removal(controller, equip, charm):
    model = controller.add_model()
    model.run("add-machine")
    model.wait()
    host = dev_host(equip, model, 0)
    model.run("model-config", "agent-timeout=1s", "juju-https-proxy=http://squid.invalid:3128")
    assert "not found" in model.fails("add-machine", "lxd:7").stderr
    assert '"tags"' in model.fails("add-machine", "lxd:0", "--constraints", "tags=a").stderr
    added = model.run("add-machine", "lxd:0", "--constraints", "mem=1G")
    assert "created container 0/lxd/0" in added.stderr

    stuck = problem(model, "lxd-failed")
    assert stuck["entities"] == ["0/lxd/0"] and "no /usr/bin/snap" in stuck["evidence"][0]
    model.run("model-config", "--reset", "agent-timeout")
    host.add_snapd()
    model.wait()
    [record] = host.containers()
    assert record["expanded_devices"]["eth0"]["parent"] == "lxdbr0"
    assert record["config"]["limits.memory"] == "1024MiB"
    assert host.rig.lxd.proxies["core.proxy_https"] == "http://squid.invalid:3128"
    assert not any(command.startswith("netplan") for command in host.commands())
    [row] = [line for line in model.run("status").stdout.splitlines() if line.startswith("0/lxd/0")]
    assert "behind NAT: only machine 0 and its containers can reach it" in row
    assert list(model.json("show-machine", "0/lxd/0")["machines"]) == ["0/lxd/0"]

    # A profile is checked, and a running container gets it before the charm's first hook.
    greedy = with_profile(charm("greedy"), config={"limits.cpu": 2, "security.nesting": True})
    assert 'sets "limits.cpu"' in model.fails("deploy", greedy, "--to", "0/lxd/0").stderr
    with model.agent_frozen(0):
        model.run("deploy", greedy, "--to", "0/lxd/0", "--force")
        model.run("deploy", plain := charm("plain"), "--to", "0/lxd/0")
        eventually(lambda: "start" in plain.hooks("plain/0"), "a charm with no profile to start")
        assert greedy.hooks("greedy/0") == []
    model.wait()
    assert host.containers()[0]["expanded_config"]["security.nesting"] == "true"
    with_profile(greedy, config={"limits.cpu": 3, "security.nesting": True})
    refreshing = ("refresh", "greedy", "--path", greedy)
    assert 'sets "limits.cpu"' in model.fails(*refreshing).stderr
    model.run(*refreshing, "--force")
    eventually(lambda: host.containers()[0]["expanded_config"]["limits.cpu"] == "3", "the change")
    model.run("remove-application", "greedy", "--no-prompt")
    model.wait()
    eventually(lambda: "security.nesting" not in host.containers()[0]["expanded_config"], "its end")

    controller.stop()
    controller.start()
    model.run("add-unit", "plain", "--to", "lxd:0")
    assert model.wait()["applications"]["plain"]["units"]["plain/1"]["machine"] == "0/lxd/1"
    assert "hosts 0/lxd/0, 0/lxd/1" in model.fails("remove-machine", 0, "--no-prompt").stderr
    model.run("remove-unit", "plain/0", "--no-prompt")
    assert list(model.wait()["machines"]["0"]["containers"]) == ["0/lxd/1"]
    assert len(host.containers()) == 1
    eventually(lambda: len(host.profiles()) == 2, "the removed container's profile to go")
    assert host.faults() == set()
    model.run("remove-machine", 0, "--force", "--no-prompt")
    assert model.wait()["machines"] == {}


def test_a_bridge_that_cuts_a_host_off_is_undone(controller, equip):
    bridged = ("--config", "container-networking-method=provider")
    model = controller.add_model(None, *bridged, "--config", "leadership-lease=4s")
    model.run("add-machine", "lxd")
    host = dev_host(equip, model, 0)
    (hold := host.root / "hold").touch()
    host.add_snapd()
    eventually(lambda: "netplan apply" in host.commands(), "the bridge to be tried")

    controller.stop()
    hold.unlink()
    undone = ["netplan apply", "ip link delete br-eno1", "netplan apply"]
    eventually(lambda: host.commands()[-3:] == undone, "the agent to undo it")
    controller.start()

    stuck = problem(model, "lxd-failed")
    assert stuck["fatal"] and "the controller could not be reached" in stuck["evidence"][0]
    assert host.network() == host.netplan["network"]
    assert [file.name for file in (host.root / "etc/netplan").iterdir()] == ["50-cloud-init.yaml"]
    model.run("model-config", "--reset", "leadership-lease")
    model.run("retry-provisioning", "0/lxd/0")
    model.wait()
    assert host.containers()[0]["expanded_devices"]["eth0"]["parent"] == "br-eno1"


def test_ssh_passes_through_a_manual_host_which_is_left_clean(coven, controller, equip, tmp_path):
    redirect_ssh(coven)
    public = new_key(key := tmp_path / "key")
    with (coven.root / "bin/config").open("a") as config:
        config.write(f"IdentityFile {key}\n")
    manual = Host(controller.dev_cloud, [public])
    model = controller.add_model(None, "--config", "container-networking-method=local")
    model.run("add-machine", f"ssh:ubuntu@{manual.address}", "--private-key", key)
    host = equip(model, manual.root, manual.address)
    host.add_snapd()
    model.run("add-machine", "lxd:0")
    model.wait()

    guest = Host(controller.dev_cloud, [public], address=container(model, "0/lxd/0")["dns-name"])
    log = manual.root / "etc/ssh/sshd.log"
    logins = log.read_text().count("Accepted publickey")
    shown = model.run("ssh", "--no-host-key-checks", "0/lxd/0", "echo $COVEN_ROOT")
    assert shown.stdout.strip() == str(guest.root)
    assert log.read_text().count("Accepted publickey") == logins + 1

    model.destroy()
    assert (host.containers(), host.profiles()) == ([], ["default"])


@on("lxd")
def test_a_machine_of_a_lxd_cloud_starts_with_its_charms_profile(cloud, charm):
    devices = {"tun": {"type": "unix-char", "path": "/dev/net/tun"}}
    nested = with_profile(charm("nested"), config={"security.nesting": True}, devices=devices)
    model = cloud.add_model()
    model.booter.may_boot = lambda instance: False
    model.run("deploy", nested)
    [record] = eventually(lambda: cloud.rig.records().values(), "the instance")
    assert (record["config"]["security.nesting"], record["devices"]) == ("true", devices)
