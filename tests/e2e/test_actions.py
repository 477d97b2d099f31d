"""Actions, `exec` and `juju-exec`, on the dev cloud."""

import base64
import json
import subprocess
import textwrap

import pytest

from harness import PATIENCE
from harness.waiting import eventually

ACTIONS = """
backup:
  description: Takes a backup.
  required: [name]
  additionalProperties: false
  params:
    name: {type: string, description: What to call it.}
    copies: {type: integer, minimum: 1, default: 2}
    target:
      type: object
      properties: {path: {type: string}, mode: {type: string, default: 0600}}
give-up:
crash:
hold:
hold-aside: {parallel: true}
"""

HOOKS = {
    "backup": """
        action-log starting now
        action-set given="$(action-get --format json)" file.mode="$(action-get target.mode)"
        action-set file.by="$JUJU_ACTION_NAME $JUJU_ACTION_TAG [$JUJU_HOOK_NAME]"
        action-set stdout=x 2>/dev/null || action-set Bad=x 2>/dev/null || echo refused
        relation-set -r "$(relation-ids mates)" backup="$(action-get name)"
    """,
    "give-up": "state-set gave=up; action-set so=far; action-fail 'no room'",
    "crash": r"state-set crashed=yes; printf '\377' ; echo oops >&2; exit 3",
    "hold|hold-aside": """
        state-set held=yes
        sleep 1000 &
        echo $! >>"$COVEN_ROOT/held"
        action-log holding
        wait
    """,
    "mates-relation-changed": """
        [ -z "$JUJU_REMOTE_UNIT" ] || status-set active "$(relation-get backup)"
    """,
    "config-changed": '[ "$(config-get broken)" = False ]',
}


@pytest.fixture
def db(model, charm):
    """Two units on machine 0."""
    options = {"broken": {"type": "boolean", "default": False}}
    db = charm("db", hooks=HOOKS, options=options, peers={"mates": "mates"})
    (db.path / "actions.yaml").write_text(textwrap.dedent(ACTIONS))
    model.run("deploy", db)
    model.run("add-unit", "db", "--to", 0)
    model.wait()
    return db


def shell(model, unit, line):
    return model.run("exec", "--unit", unit, line).stdout


def start(model, command, *arguments):
    [task] = model.json(command, "--background", *arguments).values()
    return task["id"]


def status(model, task):
    return model.json("show-task", task)["status"]


def ended(model, task):
    return model.json("show-task", task, "--watch")


def holding(model, unit, action):
    task = start(model, "run", unit, action)
    eventually(lambda: model.json("show-task", task)["log"], f"task {task} to hold")
    return task


def test_actions_and_their_outcomes(model, db):
    assert model.json("actions", "db")["backup"] == "Takes a backup."
    assert model.json("actions", "db", "--schema")["backup"]["required"] == ["name"]
    assert "What to call it." in model.run("show-action", "db", "backup").stdout

    words = ["db/0", "backup", "--params", "-", "name=new", "target.path=/srv"]
    done = model.run("run", "--format", "json", *words, stdin="name: old\ncopies: 3")
    task = json.loads(done.stdout)["db/0"]
    assert (task["id"], task["status"], task["unit"]) == ("2", "completed", "db/0")
    assert json.loads(task["results"].pop("given")) == {
        "name": "new",
        "copies": 3,
        "target": {"path": "/srv", "mode": "0600"},
    }
    assert task["results"] == {
        "file": {"mode": "0600", "by": "backup action-2 []"},
        "return-code": 0,
        "stdout": "refused\n",
    }
    assert task["log"][0].endswith(" +0000 UTC starting now")
    assert "starting now" in done.stderr
    assert set(task["timing"]) == {"enqueued", "started", "completed"}
    model.wait()
    assert model.unit("db/1")["workload-status"]["message"] == "new"

    both = model.json("run", "db/0", "db/1", "db/leader", "backup", "name=1.10", "--string-args")
    assert [json.loads(t["results"]["given"])["name"] for t in both.values()] == ["1.10"] * 2

    gave_up = model.run("run", "db/0", "give-up").stdout
    assert gave_up == "Action id 7 failed: no room\nso: far\n"
    crashed = model.fails("run", "db/0", "crash", "--format", "json")
    assert 'the following task failed:\n - id "9" with return code 3' in crashed.stderr
    task = json.loads(crashed.stdout)["db/0"]
    assert (task["status"], task["message"]) == ("failed", "exit status 3")
    assert task["results"] == {
        "return-code": 3,
        "stdout": base64.b64encode(b"\xff").decode(),
        "stdout-encoding": "base64",
        "stderr": "oops\n",
    }
    assert shell(model, "db/0", "state-get") == "gave: up\n"

    for words, why in [
        ("db/0 bakup", 'did you mean "backup"?'),
        ("db/9 crash", 'unit "db/9" not found'),
        ("db/0 backup", '"name" is required'),
        ("db/0 backup name=1 copies=0", '"copies" must be at least 1; "name" must be of type'),
        ("db/0 backup name=a nmae=b", '"nmae" is not allowed'),
    ]:
        refused = model.run("run", *words.split())
        assert refused.stdout == ""
        assert "failed to schedule any tasks:" in refused.stderr
        assert why in refused.stderr

    assert list(model.json("operations", "--status", "failed")) == ["6", "8"]
    assert list(model.json("operations", "--units", "db/1", "--actions", "backup")) == ["3"]
    assert "backup run on db/0,db/1" in model.run("operations", "--apps", "db").stdout
    operation = model.json("show-operation", 3)
    assert (operation["status"], operation["action"]["name"]) == ("completed", "backup")
    assert [task["host"] for task in operation["tasks"].values()] == ["db/0", "db/1"]
    assert "coven show-operation 3" in model.fails("show-task", 3).stderr

    model.run("config", "db", "broken=true")
    eventually(lambda: model.unit("db/0")["workload-status"]["current"] == "error")
    assert model.json("run", "db/0", "backup", "name=rescue")["db/0"]["status"] == "completed"
    assert "hook failed" in model.fails("wait").stderr


def test_commands(model, db):
    words = ["echo", "a  b", "$HOME", "|", "tr", "a", "c"]
    assert model.run("exec", "--all", "--", *words).stdout == "c  b $HOME\n"
    each = model.run("exec", "--application", "db", "echo $JUJU_UNIT_NAME ${PWD##*/}").stdout
    assert each == "db/0:\ndb/0 charm\n\ndb/1:\ndb/1 charm\n\n"
    failed = model.fails("exec", "--format", "json", "--machine", 0, "is-leader")
    task = json.loads(failed.stdout)["0"]
    assert (task["status"], task["results"]["return-code"]) == ("completed", 127)
    assert "task failed" in model.fails("exec", "-u", "db/0", "state-set a=b; false").stderr
    assert shell(model, "db/0", "state-get a") == "b\n"

    flood = model.run("exec", "--machine", 0, "yes | head -c 5000000")
    assert len(flood.stdout) == 4 << 20
    assert "was cut at 4 MiB" in flood.stderr
    # A daemon keeps the pipes open, and must not hold the task up.
    assert shell(model, "db/0", "sleep 1000 & echo started") == "started\n"

    root = model.root(0)

    def local(*words, name="juju-exec"):
        command, env = [root / "usr/bin" / name, *words], {"COVEN_ROOT": str(root)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
        return done.returncode, done.stdout + done.stderr

    assert local("db/0", "state-set cron=ran; state-get a; exit 7") == (7, "b\n")
    assert local("-u", "unit-db-0", "state-get cron", name="juju-run") == (0, "ran\n")
    relation = shell(model, "db/0", "relation-ids mates").strip()
    assert local("-r", relation, "db/0", "echo $JUJU_REMOTE_UNIT") == (0, "db/1\n")
    assert local("--no-context", "echo [$JUJU_UNIT_NAME]") == (0, "[]\n")
    assert local("db/0", "action-get") == (1, "ERROR not running an action\n")
    assert local("db/7", "true") == (1, 'ERROR unit "db/7" not found on this machine\n')
    nested = model.fails("exec", "-u", "db/0", "$COVEN_ROOT/usr/bin/juju-exec db/0 true")
    assert "cannot be called from within a hook" in nested.stdout


def test_locks_cancelling_and_a_crash(model, db):
    held = model.root(0) / "held"
    first = holding(model, "db/0", "hold")
    assert model.unit("db/0")["juju-status"]["message"] == "running action hold"
    assert model.run("exec", "--machine", 0, "echo beside").stdout == "beside\n"
    late = model.fails("run", "db/1", "give-up", "--wait", "0.001s")
    assert "timed out waiting for results from: unit db/1" in late.stderr
    locked = start(model, "exec", "--machine", 0, "--parallel=false", "echo after")
    [waiting] = model.json("operations", "--actions", "give-up").popitem()[1]["tasks"]
    assert (status(model, waiting), status(model, locked)) == ("pending", "pending")

    assert model.json("cancel-task", waiting)["actions"][0]["status"] == "cancelled"
    second = holding(model, "db/1", "hold-aside")
    model.run("cancel-task", first)
    assert ended(model, first)["status"] == "aborted"
    assert ended(model, locked)["results"]["stdout"] == "after\n"
    assert shell(model, "db/0", "state-get held") == ""
    assert "has completed already" in model.fails("cancel-task", locked).stderr

    model.kill_agent(0)
    task = ended(model, second)
    assert task["status"] == "failed"
    assert task["message"] == "the agent stopped while the task was running"
    model.wait()
    assert len(held.read_text().split()) == 2
    assert "give-up" not in db.hooks("db/1")

    def grouped(group, line):
        return start(model, "exec", "--machine", 0, "--execution-group", group, line)

    blocker, follower = grouped("a", "sleep 1000"), grouped("a", "true")
    assert ended(model, grouped("b", "true"))["status"] == "completed"
    eventually(lambda: status(model, blocker) == "running")
    assert status(model, follower) == "pending"
    assert "timed out" in model.fails("wait", "--timeout", "0.2s").stderr
    model.run("cancel-task", blocker)
    model.wait()
    assert (status(model, blocker), status(model, follower)) == ("aborted", "completed")
