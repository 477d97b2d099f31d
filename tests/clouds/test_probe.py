"""`check-cloud --probe` on clouds that have more to remove than an instance."""

from contextlib import closing

from clouds.booter import Booter
from clouds.marks import on
from harness import PATIENCE, eventually


@on("ec2")
def test_a_probe_calls_back_and_leaves_nothing(cloud, coven):
    quick = ("--config", "cloud-poll-interval=1s")
    with coven.start("check-cloud", cloud.name, "--probe", *quick) as process:
        model = eventually(lambda: coven.json("models")["models"][0]["model-uuid"])
        with closing(Booter(cloud.rig, model, cloud.controller.dev_cloud)):
            shown, said = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, shown + said
    assert "reachable: an instance called back" in shown
    assert cloud.rig.leftovers(model) == []
