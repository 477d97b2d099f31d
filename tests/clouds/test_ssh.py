"""Manual machines, `ssh` and `scp`, against a real sshd."""

import pytest

from clouds.sshd import Host, new_key, redirect_ssh
from harness import eventually
from harness.client import BIN


@pytest.fixture
def key(tmp_path):
    new_key(tmp_path / "key")
    return tmp_path / "key"


@pytest.fixture
def host(coven, controller, key):
    redirect_ssh(coven)
    return Host(controller.dev_cloud, [key.with_suffix(".pub").read_text().strip()])


def enrolling(host, key):
    return ("add-machine", f"ssh:ubuntu@{host.address}", "--private-key", key)


def test_a_host_becomes_a_machine_and_is_left_as_it_was(controller, host, key, charm, tmp_path):
    model = controller.add_model()
    model.run(*enrolling(host, key))
    assert "already" in model.fails(*enrolling(host, key)).stderr
    model.run("deploy", charm("db"), "--to", 0, "--force")
    assert model.wait()["applications"]["db"]["application-status"]["current"] == "active"

    # A key that the model is given opens the machine, until it is taken away.
    public = new_key(guest := tmp_path / "guest")
    assert model.attempt("ssh", 0, "-i", guest, "true").returncode == 255
    model.run("add-ssh-key", public)
    model.wait()
    assert model.attempt("ssh", "db/leader", "-i", guest, "exit", 7).returncode == 7
    (sent := tmp_path / "sent file").write_text("hello")
    model.run("scp", "--", "-i", guest, sent, f"db/0:{host.root}/copy")
    assert (host.root / "copy").read_text() == "hello"
    model.run("remove-ssh-key", public)
    model.wait()
    assert model.attempt("ssh", 0, "-i", guest, "true").returncode == 255

    model.run("remove-application", "db", "--no-prompt")
    assert list(model.wait()["machines"]) == ["0"]
    model.run("remove-machine", 0, "--no-prompt")
    assert model.wait()["machines"] == {}
    installed = host.root / "var/lib/coven"
    eventually(lambda: not installed.exists(), "the agent to uninstall itself")
    model.run(*enrolling(host, key))


def test_ssh_refuses_a_machine_whose_host_key_is_not_the_one_reported(controller, host, key):
    reported = host.root / "etc/ssh/ssh_host_ed25519_key.pub"
    reported.write_text(key.with_suffix(".pub").read_text())
    model = controller.add_model()
    model.run(*enrolling(host, key))

    refused = model.attempt("ssh", 0, "-i", key, "true")

    assert refused.returncode == 255
    assert "Host key verification failed" in refused.stderr
    model.run("ssh", "--no-host-key-checks", 0, "-i", key, "true")


def test_a_host_that_refuses_the_login_adds_no_machine(controller, host, tmp_path):
    new_key(stranger := tmp_path / "stranger")
    model = controller.add_model()

    failed = model.fails(*enrolling(host, stranger))

    assert f"cannot log in to ubuntu@{host.address}" in failed.stderr
    assert "Permission denied" in failed.stderr
    assert model.status()["machines"] == {}


def test_a_controller_holds_an_agent_for_each_architecture(coven, controller, tmp_path):
    header = bytearray((BIN / "coven-agent").read_bytes()[:64])
    header[18:20] = (243).to_bytes(2, "little")
    (foreign := tmp_path / "agent").write_bytes(header)

    held = coven.run("add-agent", foreign).stderr.split("has agents for ")[1].strip().split(", ")

    assert len(held) == 2 and "riscv64" in held
    assert "is not a 64-bit Linux program" in coven.fails("add-agent", __file__).stderr
