"""`coven plugin test` on the dev cloud, with its own plugin and with one broken on purpose."""

import json
import re
import signal
from contextlib import suppress

import pytest

from harness import PATIENCE, eventually
from harness.conformance import PLUGINS, rules
from harness.controller import unix_call
from harness.definitions import clouds, credentials

DEV, FLAWED = PLUGINS / "dev.wasm", PLUGINS / "flawed.wasm"


class Lab:
    """A dev cloud with no controller: `lab` to the dev plugin, and `odd` to the flawed one."""

    def __init__(self, coven):
        self.directory = coven.root / "cloud"
        self.server = coven.start("devcloud", self.directory)
        where = {"endpoint": f"unix://{self.directory}/api.sock"}
        text = clouds(lab={"type": "dev", **where}, odd={"type": "flawed", **where})
        (coven.home / "clouds.yaml").write_text(text)

    def machines(self):
        return unix_call(self.directory / "api.sock", "GET", "/v1/machines")["machines"]

    def answers(self):
        try:
            return self.machines() == []
        except ConnectionError:
            return False

    def close(self):
        if self.server.poll() is None:
            with suppress(ConnectionError):
                unix_call(self.directory / "api.sock", "DELETE", "/v1/cloud")
        self.server.communicate(timeout=PATIENCE)


@pytest.fixture
def cloud(coven):
    lab = Lab(coven)
    eventually(lab.answers, "the dev cloud")
    yield lab
    lab.close()


def with_flaw(flaw, timeout="200ms"):
    # The dev cloud has finished each request when it replies, so a sound plugin never has to wait.
    flags = ("--cloud", "odd", "-f", "clouds.yaml", "--timeout", timeout)
    return ("plugin", "test", FLAWED, *flags, "--config", f"flaw={flaw}")


def test_the_dev_plugin_conforms_and_replays(coven, cloud, snapshot):
    command = ("plugin", "test", DEV, "--cloud", "lab", "-f", "clouds.yaml")
    live = coven.run(*command, "--record", "lab.json")
    assert cloud.machines() == []
    cloud.close()

    assert coven.run(*command, "--replay", "lab.json").stdout == live.stdout
    assert coven.run("plugin", "test", DEV, "--replay", "lab.json").stdout == live.stdout
    gone = coven.fails(*command)
    assert list(rules(gone, "BROKEN")) == ["check"]
    assert rules(gone, "ok") == {}
    snapshot(live, masks={re.escape(str(PLUGINS)): "[PLUGINS]"})


FLAWS = {
    "repeats-zones": {"zones": 'zone "zone-a" is listed twice'},
    "never-starts": {"start": "still working after 200ms: nearly there"},
    "marks-wrongly": {"listing": "gave the marks of controller"},
    "duplicates": {"start-twice": "one key gave instance", "lost-replies": "made 2 instances"},
    "panics": {"boot-log": "no console"},
    "keeps-groups": {"firewall": "`set-ingress` failed as `invalid`: a group needs a rule"},
    "misreads-429": {"throttling": "`check` failed as `quota`"},
    "hides-errors": {"throttling": "`instances` succeeded, and should have failed as `transient`"},
    "ignores-keys": {"keep": "removed by a stop of another key"},
    "ignores-keep": {"keep": "removed by a stop that had it in `keep`"},
    "stops-only-once": {
        "stop": "the second time, `stop` failed as `invalid`",
        "lost-replies": "no such machine",
        "strangers": "no such machine",
    },
    "gives-up": {"lost-replies": "after a lost reply, `start` failed as `invalid`"},
    "lists-strangers": {"strangers": "is listed as ours"},
    "stops-strangers": {"strangers": "removed by another model's stop"},
    "cleans-up-strangers": {"clean-up": "removed by another model's clean-up"},
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_each_flaw_breaks_its_own_rule(coven, cloud, flaw):
    result = coven.fails(*with_flaw(flaw))
    broken, expected = rules(result, "BROKEN"), FLAWS[flaw]
    assert result.returncode == 1
    assert list(broken) == list(expected), result
    assert all(words in broken[rule] for rule, words in expected.items()), result
    assert result.stderr.endswith(f": {', '.join(expected)}\n"), result
    assert cloud.machines() == []


def test_what_cannot_be_removed_is_named(coven, cloud):
    result = coven.fails(*with_flaw("never-stops"))
    assert "`stop` is done, but instance" in rules(result, "BROKEN")["stop"]
    models = {machine["marks"]["coven-model"] for machine in cloud.machines()}
    assert len(models) == 2
    assert all(model in result.stderr for model in models), result


def test_a_secret_that_the_plugin_sends_is_not_recorded(coven, cloud):
    coven.data.mkdir(exist_ok=True)
    entry = {"auth-type": "token", "token": "s3cr/t"}
    (coven.data / "credentials.yaml").write_text(credentials("odd", {"ci": entry}))
    live = coven.fails(*with_flaw("sends-its-secret"), "--credential", "ci", "--record", "odd.json")
    assert rules(live, "BROKEN") == {
        "credential": "`check` succeeded, and should have failed as `unauthorized`"
    }
    recording = (coven.home / "odd.json").read_text()
    assert "?token=REDACTED" in recording
    assert "s3cr" not in recording
    assert coven.fails("plugin", "test", FLAWED, "--replay", "odd.json").stdout == live.stdout


def test_a_replay_notices_a_plugin_that_has_changed(coven, cloud):
    assert rules(coven.run(*with_flaw("none"), "--record", "odd.json"), "skipped").keys() == {
        "credential"
    }
    file = coven.home / "odd.json"
    recording = json.loads(file.read_text())
    for flaw, rule, words in [
        ("ignores-keep", "keep", "the recording has no DELETE"),
        ("never-stops", "stop", "it did not send the recorded DELETE"),
    ]:
        recording["setup"]["config"]["flaw"] = flaw
        file.write_text(json.dumps(recording))
        broken = rules(coven.fails("plugin", "test", FLAWED, "--replay", file), "BROKEN")
        assert list(broken) == [rule]
        assert words in broken[rule]


def test_an_interrupted_run_cleans_up(coven, cloud):
    process = coven.start(*with_flaw("never-starts", "24h"), "--record", "odd.json")
    eventually(cloud.machines, "an instance")
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert "ERROR the test was interrupted" in stderr
    assert cloud.machines() == []
    assert [path.name for path in coven.home.iterdir()] == ["clouds.yaml"]


def test_plugin_test_mistakes(coven, cloud, snapshot):
    (coven.home / "later.json").write_text('{"format": 99}')
    lab = ("--cloud", "lab", "-f", "clouds.yaml")
    results = [
        coven.fails("plugin", "test", *arguments)
        for arguments in [
            ("clouds.yaml", *lab),
            (DEV, "--cloud", "lob", "-f", "clouds.yaml"),
            (DEV, "--cloud", "odd", "-f", "clouds.yaml"),
            (DEV, *lab, "--credential", "nobody"),
            (DEV, *lab, "--config", "colour=red"),
            (DEV, *lab, "--record", "missing/lab.json"),
            (DEV, "--replay", "clouds.yaml"),
            (DEV, "--replay", "later.json"),
        ]
    ]
    snapshot(*results, masks={re.escape(str(PLUGINS)): "[PLUGINS]"})
