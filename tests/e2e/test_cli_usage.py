"""What the command line does before it needs a controller."""

import json
import os
import re
import subprocess

import pytest

from harness import BIN


def test_mistakes_on_the_command_line(coven, snapshot):
    mistakes = [
        ("deplyo",),
        ("deploy",),
        ("deploy", "./web", "Web"),
        ("deploy", "./web", "--constraints", "memory=4G"),
        ("deploy", "./web", "--bogus"),
        ("add-unit", "web", "-n", "many"),
        ("config", "web", "title=two", "words"),
        ("expose", "web", "--to-cidrs", "10.0.0.1"),
        ("models", "--format", "csv"),
        ("remove-unit", "web"),
        ("remove-unit", "web/0", "--no-wait"),
        ("destroy-model", "a", "--timeout", "soon"),
        ("show-model", "a:b:c"),
    ]
    results = [coven.fails(*mistake) for mistake in mistakes]
    assert {result.returncode for result in results} == {2}
    snapshot(*results)


def test_what_only_juju_has_is_refused_by_name(coven, snapshot):
    snapshot(
        coven.fails("deploy", "./web", "--attach-storage", "data/0"),
        coven.fails("deploy", "./web", "--to", "kvm:0"),
        coven.fails("list-models", "--exact-time"),
        coven.fails("add-k8s", "cluster"),
    )


def test_older_habits_are_pointed_the_right_way(coven):
    assert "`coven run`" in coven.fails("run-action", "db/0", "backup").stderr
    assert "`coven exec`" in coven.fails("run", "--unit", "db/0", "uptime").stderr
    assert "`coven destroy-model`" in coven.fails("remove-model", "old").stderr
    assert "does not have the format" in coven.fails("status", "--format", "oneline").stderr
    assert 'did you mean "jammy"?' in coven.fails("add-machine", "--series", "jamy").stderr


def test_with_no_controller(coven, snapshot):
    snapshot(
        coven.run("controllers"),
        coven.run("controllers", "--format", "json"),
        coven.fails("status"),
        coven.fails("add-model", "demo"),
        coven.fails("status", "-m", "lab:demo"),
        coven.fails("status", env={"JUJU_MODEL": "Not A Model"}),
    )
    assert not coven.data.exists()


def test_the_version_has_jujus_form(coven):
    version = coven.run("version").stdout
    assert re.fullmatch(r"3\.6\.\d+-genericlinux-\w+\n", version)
    assert coven.json("version", "--all")["version"] == version.strip()


@pytest.mark.parametrize("arguments", [["help"], ["version"], ["deploy"], ["models"]])
def test_a_link_named_juju_behaves_the_same(coven, arguments):
    (coven.home / "juju").symlink_to(BIN / "coven")
    linked = subprocess.run(
        [coven.home / "juju", *arguments], env=coven.env, capture_output=True, text=True
    )
    own = coven.attempt(*arguments)
    assert (linked.returncode, linked.stdout, linked.stderr) == (
        own.returncode,
        own.stdout,
        own.stderr,
    )


@pytest.mark.parametrize("arguments", [["version"], ["help"], ["completion", "zsh"]])
def test_a_closed_pipe_is_no_error_and_a_full_disk_is(coven, arguments):
    def version_into(stdout):
        command = [BIN / "coven", *arguments]
        return subprocess.run(command, env=coven.env, stdout=stdout, stderr=subprocess.PIPE)

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, open("/dev/full", "w") as full:
        unread, lost = version_into(pipe), version_into(full)
    assert (unread.returncode, unread.stderr) == (0, b"")
    assert lost.returncode == 1
    assert b"No space left on device" in lost.stderr


def test_output_can_go_to_a_file(coven):
    assert coven.run("controllers", "--format", "json", "-o", "out.json").stdout == ""
    assert json.loads((coven.home / "out.json").read_text()) == {"controllers": {}}
    assert (coven.home / "out.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("variables", "coloured"),
    [({}, True), ({"NO_COLOR": "1"}, False), ({"NO_COLOR": "1", "CLICOLOR_FORCE": "1"}, False)],
)
def test_a_terminal_gets_colour_unless_told_not_to(coven, variables, coloured):
    screen, terminal = os.openpty()
    env = {**coven.env, "TERM": "xterm", **variables}
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as stderr:
        subprocess.run([BIN / "coven", "status"], env=env, stderr=stderr)
        line = shown.readline()
    assert b"there is no controller" in line
    assert (b"\x1b[" in line) == coloured


@pytest.mark.parametrize(
    ("content", "complaint"),
    [('{"format": 2, "new": []}', "written by a newer coven"), ('{"format": 1,', "line 1")],
)
def test_a_client_file_that_cannot_be_read_is_left_alone(coven, content, complaint):
    file = coven.data / "controllers.json"
    coven.data.mkdir()
    file.write_text(content)
    error = coven.fails("bootstrap", "dev").stderr
    assert str(file) in error
    assert complaint in error
    assert coven.files() == [file]
    assert file.read_text() == content
    file.unlink()


def test_help_lists_the_commands_by_subject(coven):
    overview = coven.run("help").stdout
    assert overview == coven.run().stdout == coven.run("--help").stdout
    assert re.search(r"^Models:\n  add-model +Make", overview, re.M)
    assert "write-reference" not in overview
    assert "--constraints" in coven.run("help", "deploy").stdout


def test_bash_completes_commands_and_flags(coven):
    def complete(*words):
        script = coven.run("completion", "bash").stdout
        script += 'COMP_WORDS=(coven "$@") COMP_CWORD=$#; _coven coven "${@: -1}" "${@: -2:1}"\n'
        shell = ["bash", "-s", "--", *words]
        done = subprocess.run(
            shell, input=script + 'echo "${COMPREPLY[@]}"', capture_output=True, text=True
        )
        return done.stdout.split()

    assert complete("depl") == ["deploy"]
    assert complete("deploy", "--constr") == ["--constraints"]
    assert complete("write-") == []
