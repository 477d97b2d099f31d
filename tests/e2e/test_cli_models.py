"""The commands that act on a model."""

import base64
import hashlib
import json
import shutil
import struct

import pytest
import yaml

from harness import eventually

OPTIONS = {
    "title": {"type": "string", "default": "Hello", "description": "The page's title"},
    "port": {"type": "int", "default": 80},
    "ratio": {"type": "float"},
    "debug": {"type": "boolean", "default": False},
}


@pytest.fixture
def web(charm):
    return charm("web", options=OPTIONS, requires={"db": "sql"})


@pytest.fixture
def db(charm):
    return charm("db", provides={"db": "sql"})


def values(model, application="web"):
    settings = model.json("config", application)["settings"]
    return {key: option["value"] for key, option in settings.items() if "value" in option}


def test_growing_and_shrinking_a_model(model, web, db, snapshot):
    results = [
        model.run("add-machine", "--constraints", "mem=1G"),
        model.run("deploy", web, "--to", "0"),
        model.run("deploy", db, "store", "--to", "0"),
        model.run("add-unit", "web", "--to", "0"),
        model.run("relate", "web", "store"),
        model.run("expose", "web"),
    ]
    status = model.wait()
    assert set(status["applications"]["web"]["units"]) == {"web/0", "web/1"}
    assert status["applications"]["web"]["exposed"]
    assert "mem=1024M" in model.listed()["machines"]["0"]["hardware"]

    results += [
        model.run("resolved", "--all"),
        model.run("retry-provisioning", "--all"),
        model.run("unexpose", "web"),
        model.run("remove-relation", "web", "store"),
        model.run("remove-unit", "web/1"),
        model.run("remove-application", "store"),
    ]
    applications = model.wait()["applications"]
    assert list(applications) == ["web"]
    assert list(applications["web"]["units"]) == ["web/0"]
    assert not applications["web"]["exposed"]
    assert "db-relation-broken" in web.hooks("web/0")

    results += [model.fails("remove-machine", 0), model.run("remove-machine", 0, "--force")]
    assert model.wait()["machines"] == {}
    snapshot(*results)


def test_a_refused_command_changes_nothing(model, web, db, snapshot):
    model.run("deploy", web, "-n", 0)
    model.run("deploy", db, "-n", 0)

    def everything():
        status = model.status()
        kept = [status["applications"], status["machines"], values(model)]
        return [*kept, model.json("model-config"), model.json("constraints", "web")]

    before = everything()
    snapshot(
        model.fails("deploy", web),
        model.fails("deploy", web, "site", "--config", "port=eighty"),
        model.fails("deploy", web, "site", "--config", "options.yaml"),
        model.fails("deploy", web, "site", "-n", 2, "--to", "zone=zone-a,7"),
        model.fails("deploy", web.path.parent),
        model.fails("config", "web", "title=New", "prot=81"),
        model.fails("config", "web", "title=New", "--reset", "title"),
        model.fails("config", "web", "port=81", "title=@missing.txt"),
        model.fails("model-config", "hook-timeout=1m", "agent-timeout=never"),
        model.fails("set-constraints", "web", "mem=1G", "tags=fast"),
        model.fails("add-unit", "web", "-n", 1000000),
        model.fails("integrate", "web:nope", "db"),
        model.fails("expose", "web", "--endpoints", "db,nope"),
        model.fails("remove-application", "web", "cache"),
        model.fails("remove-relation", "web", "db"),
    )
    assert everything() == before
    assert model.run("add-unit", "web").stderr == "created unit web/0\n"
    assert list(model.status()["machines"]) == ["0"]


def test_showing_and_changing_options(model, web, snapshot):
    model.run("deploy", web, "-n", 0, "--config", "port=8080")
    snapshot(
        model.run("config", "web"),
        model.run("config", "web", "title=", "ratio=0.5", "--reset", "port"),
        model.run("config", "web", "--format", "json"),
        model.run("config", "web", "port"),
        model.fails("config", "web", "titel"),
        model.run("model-config", "update-status-hook-interval=10s"),
        model.run("model-config", "update-status-hook-interval"),
        model.run("model-config", "update-status-hook-interval", "--format", "json"),
        model.run("model-config", "--reset", "update-status-hook-interval"),
        model.run("model-config", "update-status-hook-interval"),
        model.run("model-constraints", "--format", "json"),
        model.run("set-model-constraints", "mem=1G", "cores=4"),
        model.run("model-constraints", "--format", "json"),
        model.run("set-constraints", "web", "root-disk=8G mem="),
        model.run("constraints", "web"),
    )
    rows = [line.split() for line in model.run("model-config").stdout.splitlines()]
    assert rows[0] == ["Attribute", "From", "Value"]
    assert ["update-status-hook-interval", "default", "5m"] in rows


def test_options_come_from_files_as_people_save_them(model, web, tmp_path):
    text = (
        "other: &shared\r\n  port: 81\r\nweb:\r\n  <<: *shared\r\n  title: 1.10\r\n  debug: yes\r\n"
    )
    (tmp_path / "options.yaml").write_bytes(text.encode("utf-8-sig"))
    model.run("deploy", web, "-n", 0, "--config", tmp_path / "options.yaml", "--config", "port=82")
    assert values(model) == {"title": "1.10", "port": 82, "debug": True}

    (tmp_path / "title.txt").write_bytes("two\nlines=2\n".encode("utf-8-sig"))
    changes = ("--file", "-", f"title=@{tmp_path}/title.txt")
    model.run("config", "web", *changes, stdin="port:\ntitle: overridden\n")
    assert values(model) == {"title": "two\nlines=2\n", "port": 80, "debug": True}


def test_a_file_that_cannot_mean_what_it_says_is_pointed_out(model, web):
    model.run("deploy", web, "-n", 0)
    for pasted in ["port: 81\ntitle:\xa0Hi\n", "port: 81\ntitle:\xa0'Hi: there'\ndebug: true\n"]:
        error = model.fails("config", "web", "--file", "-", stdin=pasted).stderr
        assert "line 2: the colon is followed by a no-break space" in error
    empty = model.run("config", "web", "--file", "-", stdin="")
    assert empty.stderr == "WARNING there are no options in standard input\n"
    assert values(model)["port"] == 80


def test_a_value_stays_text_in_every_format(model, web):
    hostile = "\x1b[2J\x9b\u202e: $(x) 'é'\n- a"
    model.run("deploy", web, "-n", 0, "--config", f"title={hostile}")
    for name, read in [("json", json.loads), ("yaml", yaml.safe_load)]:
        printed = model.run("config", "web", "--format", name).stdout
        assert not set(printed) & set("\x1b\x9b\u202e")
        assert read(printed)["settings"]["title"]["value"] == hostile
    assert model.run("config", "web", "title").stdout == hostile + "\n"
    assert "\x1b" not in model.fails("deploy", f"./{hostile}").stderr


def test_a_large_packed_charm_shows_its_upload(model, web, tmp_path):
    (web.path / "payload").write_bytes(hashlib.shake_128().digest(9 << 20))
    packed = shutil.make_archive(tmp_path / "web", "zip", web.path)
    lines = model.run("deploy", packed, "-n", 0).stderr.splitlines()
    assert lines[0] == f"Uploading {packed}"
    assert lines[1].startswith('Deployed "web"')
    assert model.run("deploy", packed, "again", "-n", 0, "--quiet").stderr == ""


def test_ssh_keys(model, snapshot):
    def key(number, comment):
        blob = struct.pack(">I11sI32s", 11, b"ssh-ed25519", 32, bytes([number]) * 32)
        return f"ssh-ed25519 {base64.b64encode(blob).decode()} {comment}".strip()

    snapshot(
        model.run("ssh-keys"),
        model.run("add-ssh-key", key(1, "me@laptop"), key(2, "")),
        model.fails("add-ssh-key", key(3, "new"), "not a key"),
        model.run("ssh-keys"),
        model.run("remove-ssh-key", "me@laptop"),
        model.fails("remove-ssh-key", "me@laptop"),
        model.run("ssh-keys", "--full"),
    )


def test_reading_and_following_the_log(model, charm):
    hooks = {
        "install": "for n in $(seq 15); do juju-log -l WARNING line $n; done",
        "config-changed": 'juju-log -l ERROR "$(config-get title)"',
    }
    model.run("deploy", charm(hooks=hooks, options=OPTIONS))

    def messages(*flags):
        only = ("--level", "WARNING", "--include-module", "unit.app/0", "--format", "json")
        lines = model.run("debug-log", *only, *flags).stdout.splitlines()
        return [json.loads(line)["message"] for line in lines]

    written = [*(f"line {n}" for n in range(1, 16)), "Hello"]
    eventually(lambda: messages("--limit", 0) == written)
    assert messages() == written[-10:]
    assert messages("--limit", 3) == messages("-n", 3) == written[-3:]
    assert messages("--replay", "--limit", 2) == written[:2]
    assert messages("--exclude", "app") == []

    flags = ("--tail", "--replay", "--level", "ERROR", "-i", "app/0", "--exclude-module", "coven")
    with model.client.start("debug-log", "-m", model.full_name, *flags) as tail:
        try:
            assert tail.stdout.readline().endswith(" ERROR unit.app/0.juju-log Hello\n")
            model.run("config", "app", "title=\x1b[2JBye")
            assert tail.stdout.readline().endswith("juju-log \\u{1b}[2JBye\n")
        finally:
            tail.kill()


def test_a_failed_hook_holds_up_a_model_until_it_is_forced(model, charm):
    broken = charm(hooks={"stop": "exit 1"})
    model.run("deploy", broken)
    model.wait()
    flags = ("--no-prompt", "--timeout", "1s")
    error = model.client.fails("destroy-model", model.full_name, *flags).stderr
    assert "ERROR timed out waiting for 1 unit, 1 machine to go" in error
    eventually(lambda: model.unit("app/0")["workload-status"]["current"] == "error")
    assert model.json("show-model")[model.name]["status"]["current"] == "destroying"
    assert "is being removed" in model.fails("deploy", broken, "late").stderr

    model.destroy("--force")
    assert "not found" in model.fails("status").stderr


def test_jujus_own_options_are_refused_by_name_and_all_at_once(model):
    said = model.fails("model-config", "default-series=jammy", "test-mode=true", "x=1").stderr
    assert 'Juju\'s model option "default-series"; these are unknown too: test-mode, x' in said
    assert "use default-base" in said
