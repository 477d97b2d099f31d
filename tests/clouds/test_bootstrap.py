"""`bootstrap CLOUD` on the LXD simulator, through a real sshd, and `--here`."""

import shutil
import signal
import subprocess

import pytest
import yaml

from clouds.booter import Booter
from clouds.sshd import Host, redirect_ssh
from harness import PATIENCE, REPOSITORY, Controller, eventually
from harness.variants import Key
from rigs.ha.cluster import SECRETS, Cluster, Servers
from rigs.lxd.rig import LxdRig


class Site:
    """A user beside an LXD that has only its unix socket, as on a laptop."""

    def __init__(self, coven, dev_cloud, directory):
        self.coven, self.dev_cloud, self.directory = coven, dev_cloud, directory
        self.rig = LxdRig(coven.root / "lxd", https=False, members=())
        self.rig.start()
        self.hosts, self.booters = [], []
        redirect_ssh(coven)
        socket = f"unix://{self.rig.lxd.socket}"
        self.define("lab", {"type": "lxd", "auth-types": ["empty"], "endpoint": socket}, "--local")

    def define(self, name, cloud, *flags):
        file = self.directory / f"{name}.yaml"
        file.write_text(yaml.safe_dump({"clouds": {name: cloud}}))
        self.coven.run("add-cloud", name, "-f", file, *flags)

    def await_instance(self, process):
        """The next instance, once it runs."""

        def running():
            if process.poll() is not None:
                pytest.fail(f"the bootstrap ended early: {process.communicate()}")
            models = [each["config"]["user.coven-model"] for each in self.rig.records().values()]
            booted = [host.address for host in self.hosts]
            bootable = [it for model in models for it in self.rig.instances(model) if it.bootable]
            return [it for it in bootable if it.addresses[0] not in booted]

        return eventually(running, "the controller's instance")[0]

    def boot(self, instance, *, impostor=False):
        """Does what cloud-init would with the keys in its user-data."""
        config = yaml.safe_load(instance.user_data)
        keys = config["ssh_keys"]
        host_key = None if impostor else (keys["ed25519_private"], keys["ed25519_public"])
        authorized, address = config["ssh_authorized_keys"], instance.addresses[0]
        self.hosts.append(Host(self.dev_cloud, authorized, address=address, host_key=host_key))
        return self.hosts[-1]

    def bootstrap(self, *flags):
        with self.coven.start("bootstrap", "lab", "prod", *flags) as process:
            host = self.boot(self.await_instance(process))
            _, stderr = process.communicate(timeout=PATIENCE * 2)
        assert process.returncode == 0, stderr
        return Controller(self.coven, "prod"), host

    def add_model(self, controller, rig, cloud):
        model = controller.add_model(None, cloud, "--config", "cloud-poll-interval=1s")
        self.booters.append(Booter(rig, model.uuid, self.dev_cloud))
        return model

    def assert_nothing_is_left(self):
        assert self.rig.records() == {}
        assert [each.name for each in self.rig.lxd.trusted.values()] == ["client"]
        assert [file.name for file in self.coven.files()] == ["clouds.yaml"]

    def close(self):
        for booter in self.booters:
            booter.close()
            for machine in booter.machines.values():
                self.dev_cloud("DELETE", f"/v1/machines/{machine.id}", None)
        for host in self.hosts:
            host.close()
        self.rig.close()


@pytest.fixture
def site(rigs, coven, shared_controller, tmp_path):
    site = Site(coven, shared_controller.dev_cloud, tmp_path)
    yield site
    site.close()


def test_a_controller_on_a_machine_outlives_the_socket_and_a_reboot(site, rigs, coven, charm):
    controller, host = site.bootstrap()
    on_it = coven.run("ssh", "controller", "echo $COVEN_ADDRESS").stdout
    assert on_it.splitlines()[-1] == host.address

    socket = site.rig.lxd.socket
    hidden = socket.rename(socket.with_suffix(".hidden"))
    first = site.add_model(controller, site.rig, "lab")
    first.run("deploy", charm("db"))
    first.wait()

    def pid():
        return coven.json("show-controller", "prod")["prod"]["details"]["pid"]

    before = pid()
    host.reboot()
    eventually(lambda: coven.attempt("models").returncode == 0, "the controller to come back")
    assert pid() != before

    maas = rigs("maas")
    site.define("metal", maas.cloud(maas.url), "-c", "prod")
    file = site.directory / "credentials.yaml"
    file.write_text(yaml.safe_dump({"credentials": {"metal": {"main": maas.credential()}}}))
    coven.run("add-credential", "metal", "-f", file, "-c", "prod")
    second = site.add_model(controller, maas, "metal")
    second.run("add-machine")
    first.run("add-machine")
    for model, count in [(first, 2), (second, 1)]:
        states = [each["juju-status"]["current"] for each in model.wait()["machines"].values()]
        assert states == ["started"] * count

    hidden.rename(socket)
    second_uuid = second.uuid
    coven.run("destroy-controller", "prod", "--destroy-all-models", "--no-prompt")
    assert maas.leftovers(second_uuid) == []
    site.assert_nothing_is_left()


def test_nodes_are_added_on_machines_of_the_controllers_cloud(site, coven, tmp_path):
    controller, first = site.bootstrap()
    cluster = Cluster(controller)
    with Servers(tmp_path) as servers:
        with coven.start("enable-ha", *servers.flags(), "-n", 3, env=SECRETS) as process:
            added = [site.boot(site.await_instance(process)) for _ in range(2)]
            _, stderr = process.communicate(timeout=PATIENCE * 2)
        assert process.returncode == 0, stderr
        addresses = [node["addresses"] for node in cluster.nodes().values()]
        assert addresses == [[f"{host.address}:17070"] for host in (first, *added)]

        first.close()
        coven.run("remove-controller-node", 0)
        assert len(site.rig.records()) == 2
        model = site.add_model(controller, site.rig, "lab")
        model.run("add-machine")
        model.wait()
        coven.run("destroy-controller", "prod", "--destroy-all-models", "--no-prompt")
        assert servers.etcd.stored() == []
    site.assert_nothing_is_left()


def test_kill_controller_cleans_up_after_a_dead_controller(site, coven):
    controller, host = site.bootstrap()
    model = site.add_model(controller, site.rig, "lab")
    model.run("add-machine", "-n", 2)
    model.wait()
    bystander = site.rig.add_bystander()
    host.close()

    killed = coven.run("kill-controller", "prod", "--no-prompt")

    assert "Removing 2 instances" in killed.stderr
    assert list(site.rig.records()) == [bystander]
    site.rig.delete(bystander)
    site.assert_nothing_is_left()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_bootstrap_leaves_nothing(site, coven, how):
    with coven.start("bootstrap", "lab", "prod") as process:
        site.await_instance(process)
        process.send_signal(how)
        _, stderr = process.communicate(timeout=PATIENCE)
    if how == signal.SIGKILL:
        assert site.rig.records()
        coven.run("kill-controller", "prod", "--no-prompt")
    else:
        assert "ERROR the bootstrap was interrupted" in stderr
    site.assert_nothing_is_left()


def test_a_machine_with_another_host_key_is_given_nothing(site, coven):
    with coven.start("bootstrap", "lab", "prod") as process:
        host = site.boot(site.await_instance(process), impostor=True)
        log = host.root / "etc/ssh/sshd.log"
        eventually(lambda: log.read_text().count("[preauth]") >= 2, "the client to turn away twice")
        process.terminate()
        process.communicate(timeout=PATIENCE)
    assert "Accepted" not in log.read_text()
    site.assert_nothing_is_left()


def test_a_machine_that_never_answers_fails_the_bootstrap_and_is_removed(site, coven):
    failed = coven.fails("bootstrap", "lab", "prod", "--bootstrap-timeout", "6s")

    assert "timed out waiting for the controller's machine" in failed.stderr
    site.assert_nothing_is_left()


def test_a_controller_here_costs_no_machine(site, coven):
    controller = coven.bootstrap("mine", cloud="lab")
    assert site.rig.records() == {}

    model = site.add_model(controller, site.rig, "lab")
    model.run("add-machine")
    assert model.wait()["machines"]["0"]["juju-status"]["current"] == "started"

    coven.run("destroy-controller", "mine", "--destroy-all-models", "--no-prompt")
    site.assert_nothing_is_left()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize(
    "unit",
    ["host/cli/src/bootstrap/coven-controller.service", "host/model/src/boot/coven-agent.service"],
)
def test_systemd_accepts_the_unit(unit, tmp_path):
    """The program must exist for the check, so its directory is moved under `tmp_path`."""
    text = (REPOSITORY / unit).read_text().replace("ExecStart=/", f"ExecStart={tmp_path}/")
    program = tmp_path / text.split(f"ExecStart={tmp_path}/")[1].split()[0]
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    (copy := tmp_path / unit.rsplit("/")[-1]).write_text(text)

    checked = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)

    complaints = [line for line in checked.stderr.splitlines() if copy.name in line]
    assert (checked.returncode, complaints) == (0, [])


def test_a_controller_on_a_machine_gets_the_plugin_and_policy_of_its_bootstrap(site, coven):
    key, plugin = Key(coven, "site"), coven.home / "lxd.wasm"
    shutil.copy(REPOSITORY / "target/plugins/lxd.wasm", plugin)
    flags = ("--plugin", key.sign(plugin), "--trust", key.public, "--accept-permissions")
    site.bootstrap(*flags, "--controller-config", "built-in-plugins=false")
    plugins = coven.json("plugins")
    active = {name: it["source"] for name, it in plugins.items() if it["status"] == "active"}
    assert active == {"lxd": "signed"}

    plugin.unlink()
    coven.run("destroy-controller", "prod", "--no-prompt")
    site.assert_nothing_is_left()


def test_a_cloud_that_a_kill_missed_is_cleaned_afterwards(site, coven):
    controller = coven.bootstrap()
    coven.run("add-cloud", "lab")
    controller.add_model("stray", "lab").run("add-machine")
    eventually(site.rig.records, "the instance")
    controller.kill()
    (controller.directory / "state/store.redb").write_text("damaged")
    uuid = controller.account()["uuid"]
    assert "give its name" in coven.fails("kill-controller", uuid, "--cloud", "lab", "-y").stderr

    said = coven.run("kill-controller", "dev", "--no-prompt").stderr
    assert f"`coven kill-controller {uuid} --cloud CLOUD`" in said and site.rig.records()
    coven.run("kill-controller", uuid, "--cloud", "lab", "--no-prompt")
    site.assert_nothing_is_left()
