"""A site with no network at all."""

import json

from clouds.netns import ClientIn, Lab
from harness.variants import Key, add_lab, variant


def test_from_bootstrap_to_an_active_unit_with_only_loopback(coven, charm):
    key, archive = Key(coven, "release"), coven.home / "site.tar"
    content = ("--plugin", key.sign(variant(coven.home, "1.0.0")), "--charm", charm("db"))
    coven.run("airgap", "export", archive, "--key", key.private, *content)

    with Lab() as lab, ClientIn(namespace := lab.namespace()) as site:
        links = json.loads(namespace.run("ip", "-json", "link", "show", "up"))
        assert [link["ifname"] for link in links if link] == ["lo"]
        policy = ("--controller-config", "allow-unsigned-plugins=false")
        controller = site.bootstrap("site", "--trust", key.public, *policy)
        site.run("airgap", "import", archive)
        add_lab(controller)
        model = controller.add_model("trial", "lab")
        model.run("deploy", "db")
        model.wait()
        assert model.unit("db/0")["workload-status"]["current"] == "active"
