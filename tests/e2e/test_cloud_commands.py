"""Clouds on a controller and in the client's files, and the defaults of their models."""

import pytest
import yaml

from harness.definitions import TIMING, clouds, credentials
from harness.terminal import Terminal


def regional(rig, *regions):
    return rig.cloud(rig.url) | {"regions": {name: {} for name in regions}}


def test_with_no_controller_the_client_s_files_are_used(coven):
    said, header, *rows = coven.run("clouds").stdout.splitlines()
    assert said == (
        "There are no controllers running. "
        "You can bootstrap a new controller using one of these clouds:"
    )
    assert header.split() == ["Cloud", "Regions", "Default", "Type", "Description"]
    assert ["aws-china", "2", "cn-north-1", "ec2"] in [row.split()[:4] for row in rows]
    assert coven.run("regions", "aws-gov").stdout.splitlines()[1:] == [
        "us-gov-west-1",
        "us-gov-east-1",
    ]

    entry = {"type": "maas", "endpoint": "http://127.0.0.1:9/MAAS"}
    assert "added to this client" in coven.run("add-cloud", "-f-", stdin=clouds(lab=entry)).stderr
    assert coven.json("list-clouds", "--client")["lab"]["auth-types"] == ["oauth1"]
    assert "already exists" in coven.fails("add-cloud", "-f-", stdin=clouds(lab=entry)).stderr
    coven.run("update-cloud", "lab", "-f-", stdin=clouds(lab=entry | {"description": "Racks"}))
    assert coven.json("show-cloud", "lab")["description"] == "Racks"
    assert "part of its plugin" in coven.fails("remove-cloud", "aws").stderr
    coven.run("remove-cloud", "lab")
    assert coven.files() == []


def test_the_life_of_a_cloud(maas, controller, coven, snapshot):
    (coven.home / "two.yaml").write_text(clouds(lab=regional(maas, "west", "east")))
    (coven.home / "one.yaml").write_text(clouds(lab=regional(maas, "west")))
    (coven.home / "keys.yaml").write_text(credentials("lab", {"ops": maas.credential()}))
    snapshot(
        coven.run("add-cloud", "lab", "two.yaml"),
        coven.fails("add-cloud", "lab", "two.yaml"),
        coven.fails("add-model", "far", "lab"),
        coven.run("add-credential", "lab", "-f", "keys.yaml"),
        coven.fails("add-model", "far", "lab/eats"),
        coven.run("add-model", "far", "lab/east"),
        coven.run("add-model", "near"),
        coven.run("clouds"),
        coven.run("show-cloud", "lab"),
        coven.fails("show-cloud", "lab", "--local"),
        coven.run("regions", "lab"),
        coven.fails("update-cloud", "lab", "-f", "one.yaml"),
        coven.fails("remove-cloud", "lab"),
        coven.run("destroy-model", "far", "--no-prompt").command + "\n",
        coven.run("update-cloud", "lab", "-f", "one.yaml"),
        coven.run("remove-cloud", "lab"),
        coven.run("credentials"),
        masks=TIMING | {r"`add-cloud`: .*": "`add-cloud`: [CLOUDS]"},
    )


def test_a_cloud_goes_from_the_client_to_a_controller_with_its_credential(maas, controller, coven):
    coven.run("add-cloud", "--local", "-f-", stdin=clouds(lab=maas.cloud(maas.url)))
    keys = credentials("lab", {"a": maas.credential(), "b": maas.credential()})
    coven.run("add-credential", "lab", "--local", "-f-", stdin=keys)
    assert list(coven.json("clouds")) == ["dev"]
    assert "copy it over" in coven.fails("show-cloud", "lab").stderr
    assert "not found" in coven.fails("add-cloud", "lab", "--credential", "c").stderr

    assert list(coven.json("credentials", "lab")["client-credentials"]) == ["lab"]

    coven.run("add-cloud", "lab", "--credential", "b")
    both = coven.json("credentials", "--client", "-c", "dev")
    assert coven.json("credentials") == both
    assert list(coven.json("credentials", "-c", "dev")) == ["controller-credentials"]
    assert list(both["controller-credentials"]["lab"]["cloud-credentials"]) == ["b"]
    assert list(both["client-credentials"]["lab"]["cloud-credentials"]) == ["a", "b"]
    removed = coven.run("remove-cloud", "lab", "--client", "-c", "dev").stderr
    assert 'from controller "dev"' in removed and "from this client" in removed


def test_a_known_cloud_is_listed_and_needs_only_a_credential(shared_controller):
    coven = shared_controller.client
    assert coven.json("clouds", "--all")["aws"]["defined"] == 'by a plugin of controller "dev"'
    assert "coven add-credential aws" in coven.fails("add-model", "far", "aws").stderr
    assert "was bootstrapped" in coven.fails("remove-cloud", "dev").stderr
    assert list(coven.json("clouds")) == ["dev"]


def test_an_unreachable_cloud_is_added_with_a_warning(controller, coven, closed_port):
    region = {"one": {"endpoint": f"http://{closed_port}/v3"}}
    entry = {"type": "openstack", "auth-types": ["userpass", "access-key"], "regions": region}
    entry["config"] = {"bootstrap-timeout": 60}
    said = coven.run("add-cloud", "-f-", stdin=clouds(stack=entry)).stderr
    assert 'no auth type "access-key"' in said and 'no model option "bootstrap-timeout"' in said
    assert f"WARNING cannot connect to http://{closed_port}" in said or "did not answer" in said
    assert coven.json("show-cloud", "stack")["regions"] == region


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"type": "mass"}, 'did you mean "maas"?'),
        ({"endpoint": None}, "there is no endpoint"),
        ({"endpoint": "http://bob:hunter2@127.0.0.1:9"}, "may not hold a user name or password"),
        ({"auth-types": ["userpass"]}, 'no auth type "userpass"'),
        ({"config": {"agent-timeout": "soon"}}, "is not a duration"),
        ({"ca-certificates": ["ca.pem"]}, "must hold PEM certificates"),
    ],
)
def test_a_bad_definition_is_refused(coven, change, error):
    entry = {"type": "maas", "endpoint": "http://127.0.0.1:9/MAAS"} | change
    said = coven.fails("add-cloud", "--local", "-f-", stdin=clouds(lab=entry)).stderr
    assert error in said and "hunter2" not in said
    assert coven.files() == []


def test_questions_come_from_the_manifest(maas, controller, coven):
    with Terminal(coven, "add-cloud") as terminal:
        terminal.answer("Select the cloud's type", "metal")
        terminal.answer("Select the cloud's type", "maas")
        terminal.answer("Enter a name", "lab")
        terminal.answer("Enter the URL of MAAS", "no url")
        terminal.answer("Enter the URL of MAAS", f"{maas.url}/MAAS")
    assert 'Cloud "lab" added to controller "dev"' in terminal.screen
    with Terminal(coven, "add-credential", "lab") as terminal:
        terminal.answer("Enter a name", "ops")
        terminal.answer("Enter maas-oauth", maas.key, hidden=True)
    assert maas.key not in terminal.screen
    shown = coven.json("show-credential", "lab", "ops", "--show-secrets")
    assert shown["controller-credentials"]["lab"]["ops"]["details"] == {"maas-oauth": maas.key}


def test_questions_can_be_answered_through_a_pipe(coven):
    answers = "openstack\nhttp://127.0.0.1:9/v3\nwest\neast\n"
    assert "input ended" in coven.fails("add-cloud", "stack", "--local", stdin=answers).stderr
    coven.run("add-cloud", "stack", "--local", stdin=answers + "\n")
    written = yaml.safe_load((coven.data / "clouds.yaml").read_text())["clouds"]["stack"]
    assert list(written["regions"]) == ["west", "east"]


def test_a_region_s_defaults_win_over_its_cloud_s_and_the_controller_s(maas, lab, coven):
    def update():
        entry = regional(maas, "west", "east") | {"config": {"hook-timeout": "9m"}}
        coven.run("update-cloud", "lab", "-f-", stdin=clouds(lab=entry))

    def timeouts(place):
        config = lab.add_model(None, place).json("model-config")
        return config["agent-timeout"]["Value"], config["hook-timeout"]["Value"]

    update()
    coven.run("model-defaults", "agent-timeout=1m")
    coven.run("model-defaults", "--cloud", "lab", "agent-timeout=2m")
    coven.run("model-defaults", "--region", "lab/east", "agent-timeout=3m")
    update()
    assert [timeouts(place) for place in ("dev", "lab", "lab/east")] == [
        ("1m", "30m"),
        ("2m", "9m"),
        ("3m", "9m"),
    ]
    assert coven.json("model-defaults", "--cloud", "lab", "agent-timeout")["agent-timeout"] == {
        "default": "10m",
        "controller": "1m",
        "cloud": "2m",
        "regions": [{"name": "east", "value": "3m"}],
    }
    coven.run("model-defaults", "--cloud", "lab", "--reset", "agent-timeout,hook-timeout")
    assert timeouts("lab/west") == ("1m", "30m")
    assert "did you mean" in coven.fails("model-defaults", "agent-timeot=1m").stderr
    assert "unknown" in coven.fails("model-defaults", "--cloud", "dev", "maas-pool=a").stderr
    assert "not found" in coven.fails("model-defaults", "--region", "lab/up", "maas-pool=a").stderr
