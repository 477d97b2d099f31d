"""The shell step with which a MAAS machine posts its first boot's verdicts as events."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from rigs.maas.rig import MaasRig

MANIFEST = Path(__file__).parents[2] / "plugins" / "maas" / "plugin.toml"


@pytest.fixture
def rig(tmp_path):
    rig = MaasRig(tmp_path, machines=1)
    rig.start()
    yield rig
    rig.close()


def report(root, line):
    step = tomllib.loads(MANIFEST.read_text())["boot-report"]
    env = {"PATH": os.environ["PATH"], "COVEN_ROOT": str(root)}
    subprocess.run(["sh", "-c", step, "coven-report", line], env=env, check=True)


def configure(rig, instance, root, flow=False):
    for path, text in rig.first_boot_files(instance).items():
        file = root / path.lstrip("/")
        file.parent.mkdir(parents=True)
        file.write_text(yaml.safe_dump(yaml.safe_load(text), default_flow_style=flow))


def posted(rig, instance):
    events = rig.api("GET", f"events/?op=query&level=DEBUG&id={instance}")["events"]
    return [event["description"] for event in events if event["description"].startswith("'coven'")]


@pytest.mark.parametrize("flow", [False, True], ids=["block-yaml", "flow-yaml"])
def test_a_line_arrives_as_it_was_written_less_what_maas_refuses(rig, tmp_path, flow):
    instance = rig.add_bystander()
    configure(rig, instance, tmp_path, flow)
    report(tmp_path, 'coven-boot: "a\\b" $(id) `id` 100%\té')
    assert posted(rig, instance) == ["'coven' coven-boot: \"a\\b\" $(id) `id` 100%"]


def test_a_report_cannot_fail_a_deployment_that_maas_has_yet_to_finish(rig, tmp_path):
    rig.maas.paused = True
    instance = rig.add_bystander()
    configure(rig, instance, tmp_path)
    report(tmp_path, "coven-boot: 10.0.8.5:17070 timed out")
    assert len(posted(rig, instance)) == 1
    assert rig.record(instance)["status_name"] == "Deploying"
