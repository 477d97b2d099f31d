"""What is particular to EC2."""

from clouds.marks import on
from rigs.ec2.account import NOBLE

pytestmark = on("ec2")


def test_images_types_disks_and_subnets(cloud):
    rig, model = cloud.rig, cloud.add_model()
    subnet = rig.ec2.describe_subnets()["Subnets"][1]
    model.run("add-machine")
    constraints = "cores=4 root-disk=30G allocate-public-ip=false"
    model.run("add-machine", f"subnet={subnet['CidrBlock']}", "--constraints", constraints)
    model.run("add-machine", "--base", "ubuntu@22.04", "--constraints", "instance-type=m5.large")
    instances = model.converge(3)
    found = {each["InstanceId"]: each for each in rig.describe(model.uuid)}
    plain, large, named = (found[instances[number].id] for number in "012")

    assert (plain["ImageId"], plain["InstanceType"]) == (NOBLE, "t3a.small")
    assert plain["MetadataOptions"]["HttpTokens"] == "required"
    assert model.status()["machines"]["0"]["dns-name"] == plain["PublicIpAddress"]
    assert (large["InstanceType"], large["SubnetId"]) == ("t3a.xlarge", subnet["SubnetId"])
    assert "PublicIpAddress" not in large
    volume = large["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]
    assert rig.ec2.describe_volumes(VolumeIds=[volume])["Volumes"][0]["Size"] == 30
    assert (named["ImageId"], named["InstanceType"]) == ("ami-00000000000000004", "m5.large")


def test_a_wrong_secret_is_refused(cloud):
    wrong = cloud.rig.credential() | {"secret-key": "not-the-secret"}
    refusal = cloud.controller.client.fails(*cloud.adding_credential("wrong", wrong))
    assert "validate the provided access credentials" in refusal.stderr
