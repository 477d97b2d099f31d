"""Plugins on a running controller: adding, upgrading, trusting, and the policy."""

import subprocess

import pytest

from harness import eventually
from harness.variants import DEV, Key, add_lab, cloud, digest, variant

MASKS = {r"SHA256:[\w+/]{43}": "[KEY]", r"\b[0-9a-f]{64}\b": "[DIGEST]"}
REPORT = 'status-set active "n=$(config-get n)"'
SECRET = """type='t'
attributes=[{name='key',secret=true}]
signing={scheme='headers',headers.X-Key='{key}'}"""


@pytest.fixture
def vendor(coven):
    return Key(coven, "vendor")


@pytest.fixture
def acme(controller, vendor):
    """The file of acme 1.0.0, which is signed, added, and serves the cloud `lab`."""
    coven = controller.client
    plugin = vendor.sign(variant(coven.home, "1.0.0"))
    coven.run("plugin", "trust", vendor.public)
    coven.run("plugin", "add", plugin)
    add_lab(controller)
    return plugin


def shown(coven, name="acme"):
    return coven.json("plugin", "show", name)[name]


def instances(model):
    return model.controller.dev_cloud("GET", f"/v1/machines?coven-model={model.uuid}")["machines"]


def test_the_life_of_a_plugin(controller, coven, vendor, snapshot):
    old = variant(coven.home, "1.0.0").name
    new = vendor.sign(variant(coven.home, "2.0.0", extra="extra-hosts=['images.example']")).name
    results = [
        coven.fails("plugin", "add", old),
        coven.run("plugin", "sign", old, "--key", "vendor"),
        coven.fails("plugin", "add", old),
        coven.run("plugin", "trust", "vendor.pub"),
        coven.run("plugin", "verify", old),
        coven.run("plugin", "add", old),
        coven.run("plugin", "add", old),
        coven.fails("plugin", "rollback", "acme"),
    ]
    add_lab(controller)
    results += [
        coven.fails("plugin", "add", new),
        coven.run("plugin", "add", new, "--accept-permissions"),
        coven.fails("plugin", "add", old),
    ]
    controller.kill()
    controller.start()
    assert shown(coven)["digest"] == digest(coven.home / new)
    results += [
        coven.run("plugin", "show", "acme"),
        coven.run("plugin", "rollback", "acme"),
        coven.fails("plugin", "remove", "acme"),
        coven.fails("plugin", "remove", "dev"),
        coven.run("remove-cloud", "lab"),
        coven.run("plugin", "remove", "acme"),
        coven.fails("plugin", "show", "acme"),
    ]
    snapshot(*results, masks=MASKS)


def test_an_upgrade_and_a_rollback_while_twenty_machines_start(controller, coven, vendor, acme):
    newer = vendor.sign(variant(coven.home, "1.1.0"))
    model = controller.add_model("trial", "lab", "--config", "cloud-poll-interval=1s")
    pid = controller.pid

    def let_in(count):
        controller.dev_cloud("PUT", "/v1/limits", {"quota": count})

    # The quota lets machines in by waves, so each version inherits some that are on their way,
    # however slow or fast this computer is.
    let_in(5)
    model.run("add-machine", "-n", 20)
    eventually(lambda: len(instances(model)) == 5)
    let_in(10)
    coven.run("plugin", "add", newer)
    assert shown(coven)["version"] == "1.1.0"
    let_in(12)
    eventually(lambda: len(instances(model)) == 12)
    let_in(17)
    coven.run("plugin", "rollback", "acme")
    assert shown(coven)["digest"] == digest(acme)
    early = {each["id"] for each in instances(model)}
    # With room to spare, so that a double could be made.
    let_in(100)

    machines = model.wait()["machines"].values()
    assert [each["juju-status"]["current"] for each in machines] == ["started"] * 20
    ids = sorted(each["instance-id"] for each in machines)
    assert ids == sorted(each["id"] for each in instances(model))
    assert early <= set(ids)
    assert controller.pid == pid


def test_a_bad_version_never_replaces_a_good_one(controller, coven, vendor, acme):
    def refusal(plugin, *flags):
        result = coven.fails("plugin", "add", vendor.sign(plugin), "--accept-permissions", *flags)
        assert shown(coven)["digest"] == digest(acme)
        return result.stderr

    # It is valid WebAssembly, but lacks a call of the contract.
    unlinked = variant(coven.home, "2.0.0")
    unlinked.write_bytes(unlinked.read_bytes().replace(b"boot-log", b"boot-lug"))
    assert "does not load" in refusal(unlinked, "--force")
    assert 'does not fit cloud "lab"' in refusal(variant(coven.home, "2.0.1", auth=SECRET))

    # It leaves itself too little memory to make any call.
    lost = variant(coven.home, "2.0.2", extra="limits.memory-mib=1")
    assert 'fails its check on cloud "lab"' in refusal(lost, "--force")
    controller.add_model("trial", "lab")
    assert 'for model "trial"' in refusal(lost, "--force")

    # With the cloud gone, nothing tells a good version from a bad one.
    coven.run("update-cloud", "lab", "-f", "-", stdin=cloud(coven.home / "gone.sock"))
    good = variant(coven.home, "1.1.0")
    assert "--force" in refusal(good)
    assert "WARNING" in coven.run("plugin", "add", good, "--force").stderr
    assert shown(coven)["version"] == "1.1.0"


def test_distrust_stops_a_plugin_and_harms_no_machine(controller, coven, vendor, acme, charm):
    # A waiver that is not needed does not outlast the signer's trust.
    coven.run("plugin", "add", acme, "--allow-unsigned")
    model = controller.add_model("trial", "lab")
    model.run("deploy", charm(options={"n": {"type": "int"}}, hooks={"config-changed": REPORT}))
    model.wait()
    agent, before = model.agent_pid(0), instances(model)

    assert 'stopped: plugin "acme"' in coven.run("plugin", "distrust", vendor.fingerprint).stderr
    assert shown(coven)["status"] == "stopped"
    eventually(lambda: "plugin-stopped" in [it["code"] for it in model.status()["problems"]])
    model.run("add-machine")
    model.run("config", "app", "n=7")
    eventually(lambda: model.unit("app/0")["workload-status"]["message"] == "n=7")
    assert "too few trusted signers" in coven.fails("add-model", "other", "lab").stderr
    assert (model.agent_pid(0), instances(model)) == (agent, before)

    assert "runs again" in coven.run("plugin", "trust", vendor.public).stderr
    model.wait()
    eventually(lambda: model.status()["problems"] == [])
    assert len(instances(model)) == 2


def test_the_policy(controller, coven, vendor, acme, snapshot):
    site, unsigned = Key(coven, "site"), variant(coven.home, "1.0.0", name="draft").name
    coven.run("plugin", "trust", site.public)
    results = [
        coven.run("controller-config"),
        coven.run("plugin", "add", unsigned, "--allow-unsigned"),
        coven.run("controller-config", "allow-unsigned-plugins=false"),
        coven.fails("plugin", "add", unsigned, "--allow-unsigned"),
        coven.run("controller-config", "required-plugin-signers=2"),
    ]
    # The site's signature arrives alone, and joins the vendor's.
    acme.with_suffix(".wasm.sig").unlink()
    results += [
        coven.run("plugin", "add", site.sign(acme).name),
        coven.run("controller-config", f"blocked-plugins={digest(acme)}"),
        coven.fails("plugin", "add", acme.name),
        coven.run("controller-config", "--reset", "blocked-plugins"),
        coven.fails("controller-config", "built-in-plugins=false", "required-plugin-signers=0"),
        coven.fails("controller-config", "blocked-plugins=abc"),
        coven.fails("controller-config", "builtin-plugins=false"),
        coven.run("controller-config", "built-in-plugins"),
    ]
    snapshot(*results, masks=MASKS)

    coven.run("controller-config", "built-in-plugins=false")
    controller.kill()
    controller.start()
    plugins = coven.json("plugins")
    assert [name for name in plugins if plugins[name]["status"] == "active"] == ["acme"]
    assert "turned off" in coven.fails("add-model", "trial", "dev").stderr


def test_a_damaged_file_stops_only_its_plugin(controller, coven, acme):
    controller.stop()
    (controller.directory / "state/blobs" / digest(acme)).write_bytes(DEV.read_bytes())
    controller.start()
    assert "is damaged" in shown(coven)["message"]
    assert shown(coven, "dev")["status"] == "active"
    coven.run("plugin", "add", acme)
    assert shown(coven)["status"] == "active"


def test_signatures_are_those_of_ssh_keygen(coven, vendor):
    plugin, site = vendor.sign(variant(coven.home, "1.0.0")), Key(coven, "site", "open sesame")
    signature, allowed = plugin.with_suffix(".wasm.sig"), coven.home / "allowed"
    allowed.write_text(f"vendor {vendor.public.read_text()}")
    ssh = ["ssh-keygen", "-n", "coven-plugin", "-Y"]
    verify = [*ssh, "verify", "-f", allowed, "-I", "vendor", "-s", signature]
    subprocess.run(verify, input=plugin.read_bytes(), check=True)

    signature.unlink()
    subprocess.run([*ssh, "sign", "-f", vendor.private, plugin], check=True)
    both = ("plugin", "verify", plugin, "--key", vendor.public, "--key", site.public)
    assert "not signed by" in coven.fails(*both).stderr
    sign = ("plugin", "sign", plugin, "--key", site.private)
    assert "wrong passphrase" in coven.fails(*sign, stdin="guess\n").stderr
    coven.run(*sign, stdin="open sesame\n")
    assert coven.run(*both).stdout.count("Good signature") == 2

    plugin.write_bytes(plugin.read_bytes().replace(b"version='1.0.0'", b"version='1.0.1'"))
    assert "does not match" in coven.fails(*both).stderr
    assert "replaced" in coven.run("plugin", "sign", plugin, "--key", vendor.private).stderr
    assert coven.json("plugin", "inspect", plugin)["signers"] == [vendor.fingerprint]
    plugin.write_bytes(plugin.read_bytes()[:-1000])
    assert "damaged" in coven.fails("plugin", "inspect", plugin).stderr


def test_reading_a_secret_is_shown_and_needs_consent(controller, coven):
    extra = "extra-hosts=['a.example']\nreveal=['key']"
    plugin = variant(coven.home, "1.0.0", extra=extra, auth=SECRET)
    report = coven.json("plugin", "inspect", plugin)
    assert (report["digest"], report["signers"]) == (digest(plugin), [])
    assert any(name.startswith("coven:provider/") for name in report["imports"])
    assert "reach https://a.example, unsigned" in report["hosts"]
    assert "sending key in the header X-Key" in report["credentials"][0]
    assert report["credentials"][1] == "read the secret key"

    add = ("plugin", "add", plugin, "--allow-unsigned")
    assert "+ read the secret key" in coven.fails(*add).stderr
    assert "acme" not in coven.json("plugins")
    coven.run(*add, "--accept-permissions")
    assert shown(coven)["source"] == "unsigned"


def test_bootstrap_vets_its_plugin_first(controller, coven, vendor):
    plugin = vendor.sign(variant(coven.home, "1.0.0"))
    definition = cloud(controller.dev_socket)
    coven.run("add-cloud", "lab", "--local", "--plugin", plugin, "-f", "-", stdin=definition)
    trusted = ("--plugin", plugin, "--trust", vendor.public)
    files = coven.files()
    for arguments, why in [
        (("lab",), "--plugin gives another"),
        (("lab", "--plugin", plugin), "0 of 1"),
        (("lab", *trusted, "--controller-config", "required-plugin-signers=2"), "1 of 2"),
        (("dev", *trusted), "is not for clouds of type"),
        (("dev", "--controller-config", "built-in-plugins=false"), "turned off"),
        (("dev", "--controller-config", f"blocked-plugins={digest(DEV)}"), "is blocked"),
    ]:
        assert (
            why in coven.fails("bootstrap", arguments[0], "site", "--here", *arguments[1:]).stderr
        )
    assert coven.files() == files

    policy = ("--controller-config", "built-in-plugins=false")
    site = coven.bootstrap("site", *trusted, *policy, cloud="lab")
    assert shown(coven, "dev")["status"] == "stopped"
    model = site.add_model()
    model.run("add-machine")
    model.wait()

    # With the controller dead and the file gone, the client cleans up with its own copy.
    assert len(controller.dev_cloud("GET", "/v1/machines")["machines"]) == 1
    plugin.unlink()
    site.kill()
    (site.directory / "state/listen").write_text("nowhere")
    coven.run("kill-controller", "site", "--no-prompt")
    assert controller.dev_cloud("GET", "/v1/machines")["machines"] == []


def test_an_upgrade_does_not_silently_drop_an_option(controller, coven, vendor, acme):
    def add(version, option, *flags):
        plugin = variant(coven.home, version, extra=f"config.{option}.type='string'")
        return coven.attempt("plugin", "add", vendor.sign(plugin), *flags)

    assert add("1.1.0", "network").returncode == 0
    controller.add_model("trial", "lab", "--config", "network=prod")
    loss = 'ignores what model "trial" has set: network'
    assert loss in add("2.0.0", "net").stderr and shown(coven)["version"] == "1.1.0"
    assert loss in add("2.0.0", "net", "--force").stderr and shown(coven)["version"] == "2.0.0"
