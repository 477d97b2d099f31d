"""Backups of a running controller, and what a restored one may and may not do."""

import itertools
import resource
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import eventually
from harness.client import BIN
from harness.controller import loopback_address
from harness.problems import problems
from harness.terminal import Terminal
from harness.upkeep import Workloads


@pytest.fixture
def secret(tmp_path):
    (file := tmp_path / "passphrase").write_text("correct horse\n")
    return ("--passphrase-file", file)


@pytest.fixture
def admit(coven):
    """Stands in for `ssh`, which then reaches only the dev machines that are given to this."""
    (tools := coven.root / "bin").mkdir()
    (tools / "ssh").write_text(
        "#!/bin/sh\n"
        f'for word; do [ -L "{tools}/$word" ] && root={tools}/$word; done\n'
        '[ -n "$root" ] || { echo "No route to host" >&2; exit 255; }\n'
        'COVEN_ROOT=$root exec sh -c "$word"\n'
    )
    (tools / "ssh").chmod(0o755)
    coven.env["PATH"] = f"{tools}:{coven.env['PATH']}"
    return lambda instance: (tools / instance["address"]).symlink_to(instance["root"])


def test_a_backup_under_load_restores_at_a_new_address(
    coven, controller, charm, secret, admit, tmp_path
):
    workloads = Workloads(tmp_path)
    app = charm(
        hooks={
            "start": workloads.start,
            "config-changed": 'relation-set -r "$(relation-ids ring)" n="$(config-get n)"',
        },
        options={"n": {"type": "int", "default": 0}},
        peers={"ring": "ring"},
    )
    model = controller.add_model()
    model.run("deploy", app, "-n", 2)
    model.run("add-secret", "password", "word=sesame")
    model.wait()
    first, second = model.instance(0), model.instance(1)
    acknowledged, done = [], threading.Event()

    def write():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
            model.run("config", "app", f"n={number}")
            acknowledged.append(number)

    # The task is waiting when the backup is taken, and runs afterwards.
    with model.agent_frozen(1), ThreadPoolExecutor() as pool:
        model.run("exec", "--unit", "app/1", "--background", f"echo ran >>{tmp_path}/task")
        writing = pool.submit(write)
        try:
            before = eventually(lambda: acknowledged[2:])[-1]
            backup = coven.home / coven.run("create-backup", *secret).stdout.strip()
        finally:
            done.set()
        writing.result()
    assert backup.stat().st_mode & 0o077 == 0 and b"sesame" not in backup.read_bytes()

    model.run("deploy", late := charm("late", hooks={"start": workloads.start}), "--to", 0)
    model.run("add-unit", "app")
    (app.path / "later").touch()
    model.run("refresh", "app", "--path", app)
    later = controller.add_model()
    later.run("add-machine")
    model.wait()
    unknown, of_later = model.instance(2)["id"], f"{later.instance(0)['id']} of model {later.uuid}"

    controller.kill()
    shutil.rmtree(controller.directory / "state")
    (controller.directory / "footprint.json").unlink()
    (coven.data / "controllers.json").unlink()
    controller.models.remove(later)
    coven.run("restore-backup", backup, "--here", "--listen", f"{loopback_address()}:0", *secret)

    assert problems(model) == {"restored": []}
    assert "coven activate-controller" in model.fails("add-unit", "app").stderr
    restored = int(model.run("config", "app", "n").stdout)
    assert restored >= before
    assert "sesame" in model.run("show-secret", "password", "--reveal").stdout

    admit(first)
    said = coven.fails("activate-controller", "--no-prompt", "--timeout", "1s").stderr
    assert f'cannot point machine 1 of model "{model.name}"' in said
    assert "cannot point machine 0" not in said
    assert of_later in said
    admit(second)
    coven.run("activate-controller", "--timeout", "3m")

    expected = {"unknown-instances": [], "unknown-units": [], "charm-ahead": ["app/0", "app/1"]}
    eventually(lambda: problems(model) == expected, "what the backup lacks to be reported")
    status = model.run("status").stdout
    assert unknown in status and "Machine 0 has late/0" in status
    model.wait()
    assert (tmp_path / "task").read_text() == "ran\n"
    assert app.hooks("app/0").count("upgrade-charm") == 1

    def as_its_peer_sees():
        line = 'relation-get -r "$(relation-ids ring)" n app/1'
        return int(model.run("exec", "--unit", "app/0", line).stdout)

    assert as_its_peer_sees() == restored

    model.run("config", "app", "n=-1")
    model.run("deploy", late, "--to", 0)
    model.run("add-unit", "app")
    model.run("refresh", "app", "--path", app)
    applications = model.wait()["applications"]
    assert list(applications["late"]["units"]) == ["late/1"]
    assert applications["app"]["units"]["app/1002"]["machine"] == "1002"
    assert as_its_peer_sees() == -1
    assert "charm-ahead" not in problems(model)
    workloads.assert_untouched("app/0", "app/1", "app/2", "late/0")


def test_a_restored_copy_leaves_the_original_and_its_cloud_alone(coven, controller, secret):
    model = controller.add_model()
    model.run("add-machine")
    model.wait()
    model.listed()
    with Terminal(coven, "create-backup", "--filename", "b") as terminal:
        terminal.answer("Passphrase", "correct horse", hidden=True)
        terminal.answer("Again", "correct horse", hidden=True)
    assert "horse" not in terminal.screen
    assert "1 model and 1 machine" in coven.run("restore-backup", "b", "--dry-run", *secret).stdout
    assert "is running" in coven.fails("restore-backup", "b", "--here", *secret).stderr

    controller.stop()
    real = controller.dev_socket
    hidden = real.rename(real.with_suffix(".hidden"))
    with socket.socket(socket.AF_UNIX) as cloud:
        cloud.bind(str(real))
        cloud.listen()
        cloud.setblocking(False)
        beside = ("--name", "copy", "--listen", f"{loopback_address()}:0")
        coven.run("restore-backup", "b", "--here", *beside, *secret)
        assert "restored from a backup" in coven.fails("wait", "-m", f"copy:{model.name}").stderr
        hidden.replace(real)
        with pytest.raises(BlockingIOError):
            cloud.accept()
    controller.start()

    assert "still answers" in coven.fails("activate-controller", "copy", "--no-prompt").stderr
    coven.run("destroy-controller", "copy", "--no-prompt", "--destroy-all-models")
    assert model.wait()["machines"]["0"]["machine-status"]["current"] == "running"


def with_room_for(size, coven, *arguments):
    """Runs a command that must fail, as if the disk were full for any larger file."""
    line = ["sh", "-c", f'ulimit -f {size // 512} && exec "$0" "$@"', BIN / "coven", *arguments]
    ran = subprocess.run(line, env=coven.env, cwd=coven.home, capture_output=True, text=True)
    assert ran.returncode == 1 and "File too large" in ran.stderr, ran
    return ran.stderr


def test_full_disks_and_damage_are_explained_and_destroy_nothing(
    coven, controller, secret, admit, tmp_path
):
    model = controller.add_model()
    model.run("add-machine")
    model.wait()
    # From here on, the controller writes only when a command has it do so.
    model.listed()
    assert "cannot write b" in with_room_for(
        1 << 20, coven, "create-backup", "--filename=b", *secret
    )
    assert list(coven.home.iterdir()) == []

    # A controller that cannot write refuses changes, and can still be backed up.
    usual = resource.prlimit(controller.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(controller.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    assert "File too large" in model.fails("model-config", "agent-timeout=2h").stderr
    coven.run("create-backup", "--filename", "b", *secret)
    resource.prlimit(controller.pid, resource.RLIMIT_FSIZE, usual)
    model.run("model-config", "agent-timeout=3h")
    assert "exists already" in coven.fails("create-backup", "--filename", "b", *secret).stderr

    controller.stop()
    database = controller.directory / "state/store.redb"
    damaged = database.read_bytes()[:512].ljust(database.stat().st_size, b"\xa5")
    database.write_bytes(damaged)
    assert "store.redb is damaged" in coven.fails("start-controller").stderr
    damaged, files = database.read_bytes(), coven.files()

    whole = (coven.home / "b").read_bytes()
    for content, words in (
        (whole[:-1], "cut short"),
        (whole[:200_000] + b"damage" + whole[200_006:], "it is damaged after byte"),
        (b"# notes\n", "not a backup"),
    ):
        (coven.home / "bad").write_bytes(content)
        assert words in coven.fails("restore-backup", "bad", "--here", *secret).stderr
    (other := tmp_path / "other").write_text("wrong horse\n")
    wrong = coven.fails("restore-backup", "b", "--here", "--passphrase-file", other)
    assert "the passphrase is wrong" in wrong.stderr
    with_room_for(4 << 20, coven, "restore-backup", "b", "--here", *secret)
    assert coven.files() == files

    # At the same address, agents come back with no help.
    other.write_bytes(b"\xef\xbb\xbfcorrect horse\r\n")
    coven.run("restore-backup", "b", "--here", "--passphrase-file", other)
    (kept,) = controller.directory.glob("state.replaced-*/store.redb")
    assert kept.read_bytes() == damaged
    coven.run("activate-controller", "--no-prompt", "--timeout", "3m")
    assert model.wait()["problems"] == []
