"""A restore onto a host, the pointing of agents, and a relay's upgrade, through a real sshd."""

import shutil

import pytest

from clouds.sshd import Host, new_key, redirect_ssh
from harness import eventually
from harness.upkeep import Workloads, rebuilt


@pytest.fixture
def key(coven, tmp_path):
    redirect_ssh(coven)
    new_key(tmp_path / "key")
    return tmp_path / "key"


@pytest.fixture
def new_host(shared_controller, key):
    """The hosts belong to another user's dev cloud, and so outlive all of this one's files."""
    hosts = []

    def make():
        hosts.append(
            Host(shared_controller.dev_cloud, [key.with_suffix(".pub").read_text().strip()])
        )
        return hosts[-1]

    yield make
    for host in hosts:
        host.close()


def test_a_controller_is_restored_onto_a_host_with_nothing_but_its_backup(
    coven, controller, new_host, key, charm, tmp_path
):
    machine, target, workloads = new_host(), new_host(), Workloads(tmp_path)
    model = controller.add_model()
    model.run("add-machine", f"ssh:ubuntu@{machine.address}", "--private-key", key)
    model.run("deploy", charm(hooks={"start": workloads.start}), "--to", 0, "--force")
    model.wait()
    # As after a bootstrap on a cloud, the client has a key that its machines admit.
    shutil.copy(key, controller.directory / "id_ed25519")
    (passphrase := tmp_path / "passphrase").write_text("correct horse")
    secret = ("--passphrase-file", passphrase)
    coven.run("create-backup", "--filename", "b", *secret)
    controller.kill()
    controller.dev_cloud("DELETE", "/v1/cloud")
    eventually(lambda: not coven.processes(), "the dev cloud to end")
    shutil.rmtree(coven.data)

    onto = ("restore-backup", "b", "--to", f"ssh:{target.address}", "--private-key", key, *secret)
    coven.run(*onto)
    assert "holds a controller already" in coven.fails(*onto, "--name", "again").stderr
    assert controller.address == f"{target.address}:17070"
    coven.run("activate-controller", "--no-prompt", "--timeout", "3m")

    assert model.run("exec", "--unit", "app/0", "is-leader").stdout.strip() == "True"
    workloads.assert_untouched("app/0")
    coven.run("destroy-controller", "dev", "--no-prompt", "--destroy-all-models")
    assert not (target.root / "var/lib/coven-controller").exists()


def test_a_relay_is_upgraded_with_its_controller(coven, controller, new_host, key, tmp_path):
    host = new_host()
    coven.run("add-relay", "dev", "--to", f"ssh:{host.address}", "--private-key", key)
    agent = rebuilt("coven-agent", tmp_path)

    assert "Upgraded the relay" in coven.run("upgrade-controller", "--agent", agent).stderr

    installed = host.root / "var/lib/coven-relay/coven-agent"
    eventually(lambda: installed.stat().st_size == agent.stat().st_size)

    def is_current():
        return "the relay" not in coven.run("upgrade-controller", "--agent", agent).stderr

    eventually(is_current, "the relay to run its new program")
    eventually(lambda: coven.json("relays")[0]["connected"])
