"""What a trusted charm learns of a cloud that has a credential, and who else does not."""

import json

from clouds.marks import on
from harness.recorder import Recorder


@on("maas")
def test_a_trusted_charm_reads_the_credential_and_no_log_does(cloud, tmp_path):
    model = cloud.add_model()
    app = Recorder(model, tmp_path)
    model.run("deploy", app.charm, "--trust")
    model.wait()
    [result] = app.run("app/0", "credential-get --format=json")
    spec, attributes = json.loads(result.stdout), dict(cloud.rig.credential())
    assert spec["credential"] == {"auth-type": attributes.pop("auth-type"), "attrs": attributes}
    assert (spec["type"], spec["endpoint"].startswith("http")) == ("maas", True)
    secret = attributes["maas-oauth"].split(":")[-1]
    assert secret not in model.log() + model.controller.log()
