"""What is particular to OpenStack."""

from clouds.marks import on
from harness import eventually

pytestmark = on("openstack")


def test_an_application_credential_a_named_image_and_a_floating_ip(cloud):
    rig, client = cloud.rig, cloud.controller.client
    client.run(*cloud.adding_credential("app", rig.application_credential()))
    config = ("--config", "image-name=ubuntu-{version}-x86_64", "--config", "network=private")
    model = cloud.add_model("--credential", "app", *config)
    constraints = "cores=2 allocate-public-ip=true"
    model.run("add-machine", "zone=az2", "--base", "ubuntu@22.04", "--constraints", constraints)
    assert model.converge(1)["0"].zone == "az2"

    (server,) = rig.servers(model.uuid)
    assert server["flavor"]["original_name"] == "m1.medium"
    assert server["image"]["id"] == rig.seeded.images["22.04", "x86_64"]
    (address,) = [each for each in rig.neutron("floatingips") if model.uuid in each["description"]]
    eventually(
        lambda: model.status()["machines"]["0"]["dns-name"] == address["floating_ip_address"]
    )
    assert "cores=2 mem=4096M" in model.status()["machines"]["0"]["hardware"]

    model.run("remove-machine", 0, "--no-prompt")
    eventually(lambda: not model.status()["machines"])
    assert rig.leftovers(model.uuid) == [f"group coven-{model.uuid}-model"]


def test_refusals_say_what_to_change(cloud):
    wrong = cloud.rig.credential() | {"password": "not-the-password"}
    refusal = cloud.controller.client.fails(*cloud.adding_credential("wrong", wrong))
    assert "requires authentication" in refusal.stderr

    model = cloud.add_model()
    model.run("add-machine", "--constraints", "instance-type=m1.tiny")
    model.run("add-machine", "--base", "ubuntu@20.04")
    for words in 'flavor "m1.tiny" does not have', "Glance has no active x86_64 image":
        eventually(lambda words=words: words in model.run("status").stdout, words)
    assert model.instances() == []
