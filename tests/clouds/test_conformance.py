"""`coven plugin test` passes each built-in plugin on its own cloud."""

import json
from contextlib import closing

from clouds.proxy import Proxy
from harness import PATIENCE
from harness.conformance import PLUGINS, rules
from harness.definitions import clouds, credentials
from rigs.azure.rig import AzureRig

# The others choose some requests by the clock, so a replay of theirs could stray under load.
REPLAYED = ("maas", "ec2")


def test_built_in_plugins_conform(coven, rig):
    conform(coven, rig)


def test_the_azure_plugin_conforms(coven, tmp_path):
    with closing(AzureRig(tmp_path)) as rig:
        rig.start()
        conform(coven, rig)


def conform(coven, rig):
    command = ("plugin", "test", PLUGINS / f"{rig.name}.wasm")
    with closing(Proxy(rig)) as proxy:
        # Closing the proxy takes the cloud away. But LXD's hangs up on a certificate that it does
        # not know, where LXD itself answers.
        url = rig.url if rig.name == "lxd" else proxy.url
        coven.run("add-cloud", "--local", "lab", "-f", "-", stdin=clouds(lab=rig.cloud(url)))
        given = credentials("lab", {"ci": rig.credential()})
        coven.run("add-credential", "--local", "lab", "-f", "-", stdin=given)
        live = coven.run(*command, "--cloud", "lab", "--record", "lab.json", timeout=PATIENCE * 3)

    assert list(rules(live, "skipped")) == (["firewall"] if rig.name in ("lxd", "maas") else [])
    recording = (coven.home / "lab.json").read_text()
    assert not [secret for secret in rig.secrets() if secret in recording]
    cast = json.loads(recording)["setup"]["cast"]
    for party in ("own", "stranger"):
        assert rig.leftovers(cast[party]["model"]) == []

    if rig.name in REPLAYED:
        (coven.data / "credentials.yaml").unlink()
        assert coven.run(*command, "--replay", "lab.json").stdout == live.stdout
