"""One controller, with a model on each of the four clouds."""

import base64
import contextlib
import subprocess

import pytest

from clouds.marks import NAMES, NEEDS_OPENSTACK
from rigs import debian


@pytest.fixture(scope="module")
def cloud_init_schema(tmp_path_factory):
    """Runs what `cloud-init schema --config-file` does, without the rest of cloud-init."""
    libraries = debian.unpacked("cloud-init-1", ["cloud-init"]) / debian.LIBRARIES
    file = tmp_path_factory.mktemp("cloud-init") / "user-data"

    def check(user_data):
        file.write_bytes(user_data)
        command = [*debian.PYTHON, "-m", "cloudinit.config.schema", "--config-file", file]
        done = subprocess.run(
            command, env={"PYTHONPATH": libraries}, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    # Without its jsonschema library, it would accept anything.
    assert "schema errors" in check(b"#cloud-config\nruncmd: 7\n")
    return check


def contents(files):
    """Of the logs, the database and the machines' files, but not of the agent or links to it."""
    found = {}
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            if file.is_file() and not file.is_symlink() and file.name != "coven-agent":
                found[str(file)] = file.read_bytes()
    return found


@NEEDS_OPENSTACK
def test_a_charm_goes_active_on_every_cloud_and_no_secret_is_left_in_the_clear(
    rigs, attach, controller, charm, cloud_init_schema
):
    clouds = [attach(rigs(name), controller) for name in NAMES]
    models = [cloud.add_model("--config", "logging-config=<root>=DEBUG") for cloud in clouds]
    app = charm()
    for model in models:
        model.run("deploy", app, "-n", 2)

    shown = []
    for model in models:
        rig = model.cloud.rig
        first, second = model.converge(2).values()
        units = model.wait()["applications"]["app"]["units"].values()
        assert [unit["workload-status"]["current"] for unit in units] == ["active"] * 2
        assert first.zone != second.zone and {first.zone, second.zone} <= set(rig.zones())
        assert cloud_init_schema(first.user_data).startswith("Valid cloud-config")
        assert rig.user_data_limit is None or len(first.user_data) <= rig.user_data_limit

        log = model.log()
        assert f"plugin.{rig.name}" in log
        shown += [log, str(model.status()), first.user_data.decode()]

    places = {f"output {number}": text.encode() for number, text in enumerate(shown)}
    places |= contents(controller.client.files())
    assert any(place.endswith(".redb") for place in places)
    secrets = [secret.encode() for cloud in clouds for secret in cloud.rig.secrets()]
    forms = [*secrets, *(base64.b64encode(secret).rstrip(b"=") for secret in secrets)]
    assert [place for place, content in places.items() if any(f in content for f in forms)] == []

    for model in models:
        model.destroy()
