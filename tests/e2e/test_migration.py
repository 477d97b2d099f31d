"""Moving a model between two controllers, each of which has a dev cloud of its own."""

import pytest

from harness import Model, eventually, processes
from harness.model import agent_under
from harness.users import Users
from harness.variants import Key, add_lab, digest, variant

PHASES = ["checking", "proving", "copying", "importing", "activating", "redirecting"]

HOOKS = {
    "install": """
        sleep 100000 </dev/null >/dev/null 2>&1 &
        echo $! >"$COVEN_ROOT/workload.pid"
        juju-log "workload launched"
        if is-leader | grep -qi true; then secret-add --label own word=hidden; fi
    """,
    "start | config-changed": """
        status-set active "$(config-get title) $(secret-get --label own word)"
    """,
}


@pytest.fixture
def old(coven):
    return coven.bootstrap("old")


@pytest.fixture
def new(coven):
    return coven.bootstrap("new")


@pytest.fixture
def app(charm):
    return charm(hooks=HOOKS, options={"title": {"type": "string", "default": "first"}})


def deployed(controller, app):
    model = controller.add_model("shop")
    model.run("deploy", app)
    model.wait()
    return model


def workload(root):
    pid = int((root / "workload.pid").read_text())
    assert processes.is_alive(pid)
    return pid


def retitle(model, title):
    model.run("config", "app", f"title={title}")
    model.wait()
    assert model.unit("app/0")["workload-status"]["message"] == f"{title} hidden"


def holders(*controllers):
    def models(controller):
        return controller.client.json("models", "-c", controller.name)["models"]

    return [each.name for each in controllers if models(each)]


def marks(controller):
    listed = controller.dev_cloud("GET", "/v1/machines")["machines"]
    return [machine["marks"]["coven-controller"] for machine in listed]


def note(model):
    return model.status()["model"]["model-status"].get("message", "")


def restart(controller, halt_at=None):
    controller.kill()
    controller.client.run("start-controller", controller.name, env={"COVEN_HALT_AT": halt_at})


def until_halted(controller, phase):
    eventually(lambda: f"halted at {phase}" in controller.log(), f"a halt at {phase}")


def test_a_model_outlives_the_controller_that_it_left(coven, new, old, app, snapshot):
    model = deployed(old, app)
    model.run("add-machine")
    model.wait()
    root, history = model.root(0), app.hooks("app/0")
    pid = workload(root)
    move = ("migrate", "old:shop", "new", "--cloud", "annex", "--quiet")

    said = [coven.fails("migrate", "old:shop", "old"), coven.fails(*move[:3], "--quiet")]
    with model.agent_down(1):
        eventually(lambda: model.status()["machines"]["1"]["juju-status"]["current"] == "down")
        said.append(coven.fails(*move))
        assert note(model).startswith("migration to new failed: machine 1 ")
    model.wait()
    assert "can move" in coven.run(*move[:-1], "--dry-run").stderr
    assert holders(old, new) == ["old"]
    assert "annex" not in coven.run("clouds", "-c", "new").stdout

    # An agent that is lost after the decision keeps the source in place until it is back.
    restart(old, halt_at="activating")
    coven.run(*move, "--no-wait")
    until_halted(old, "activating")
    moved = Model(new, "shop")
    with model.agent_down(0):
        restart(old)
        waiting = "migrating here: waiting for machine 0 to connect"
        eventually(lambda: note(moved) == waiting)
        refused = ("destroy-controller", "old", "--no-prompt")
        eventually(lambda: "waiting for machine 0 to connect\n" in coven.fails(*refused).stderr)
        said += [
            coven.fails(*refused),
            coven.fails("kill-controller", "old", "--no-prompt"),
            coven.fails("migrate", "old:shop", "--abort"),
            model.fails("status"),
        ]
    snapshot(*said)
    eventually(lambda: coven.attempt(*refused).returncode == 0, "the source to be let go")
    coven.controllers.remove(old)

    # The agent has only its own files to tell it where to go.
    processes.kill(eventually(lambda: agent_under(root)))
    retitle(moved, "second")
    assert workload(root) == pid
    assert not {"install", "start", "stop"} & set(app.hooks("app/0")[len(history) :])
    assert "workload launched" in moved.log()
    assert marks(old) == [new.account()["uuid"]] * 2
    moved.run("add-unit", "app")
    moved.run("remove-machine", 1, "--no-prompt")
    assert list(moved.wait()["machines"]) == ["0", "2"]
    assert len(marks(old)) == 2

    coven.run("destroy-controller", "new", "--no-prompt", "--destroy-all-models")
    coven.controllers.remove(new)
    assert not coven.processes() and not old.directory.exists()


def test_either_controller_may_be_killed_in_each_phase(coven, new, old, app):
    model, moved = deployed(old, app), Model(new, "shop")
    root = model.root(0)
    pid = workload(root)
    there = ("migrate", "old:shop", "new", "--cloud", "annex")

    # Without the target, no agent can reach it. That ends the migration.
    restart(old, halt_at="proving")
    coven.run(*there, "--no-wait")
    until_halted(old, "proving")
    new.kill()
    restart(old, halt_at="withdrawing")
    eventually(lambda: "machine 0 did not reach" in note(model))
    coven.run("start-controller", "new", env={"COVEN_HALT_AT": "withdrawing"})
    until_halted(new, "withdrawing")
    restart(new)
    until_halted(old, "withdrawing")

    # A model that is frozen and imported can still stay.
    restart(old, halt_at="importing")
    eventually(lambda: coven.attempt(*there, "--no-wait").returncode == 0)
    until_halted(old, "importing")
    assert "is moving" in model.fails("config", "app", "title=lost").stderr
    restart(new)
    assert "is moving in" in coven.fails("destroy-controller", "new", "--no-prompt").stderr
    assert holders(old, new) == ["old"]
    coven.run("migrate", "old:shop", "--abort")
    eventually(lambda: model.attempt("config", "app", "title=thawed").returncode == 0)
    retitle(model, "stayed")
    assert marks(old) == [old.account()["uuid"]]

    def kill_in_turn(victim, phases, move):
        for phase in phases:
            seen = victim.log().count(f"halted at {phase}")
            restart(victim, halt_at=phase)
            if phase == "checking":
                eventually(lambda: coven.attempt(*move, "--no-wait").returncode == 0)
            eventually(lambda p=phase, n=seen: victim.log().count(f"halted at {p}") > n, phase)
        restart(victim)

    kill_in_turn(old, PHASES, there)
    retitle(moved, "there")
    assert holders(old, new) == ["new"] and marks(old) == [new.account()["uuid"]]

    # On the way back, it is the target that dies. It has no work in "proving".
    back = ("migrate", "new:shop", "old", "--cloud", "dev")
    eventually(lambda: coven.attempt(*back, "--dry-run").returncode == 0)
    kill_in_turn(old, [phase for phase in PHASES if phase != "proving"], back)
    retitle(model, "back")
    assert holders(old, new) == ["old"] and marks(old) == [old.account()["uuid"]]
    assert workload(root) == pid
    eventually(lambda: coven.attempt("destroy-controller", "new", "--no-prompt").returncode == 0)
    coven.controllers.remove(new)


def test_the_target_must_trust_the_plugin_know_the_users_and_reach_the_cloud(coven, new, old):
    vendor = Key(coven, "vendor")
    plugin = vendor.sign(variant(coven.home, "1.0.0"))
    coven.run("plugin", "trust", vendor.public, "-c", "old")
    coven.run("plugin", "add", plugin, "-c", "old")
    add_lab(old)
    old.add_model("shop", "lab")
    new.add_model("shop")
    coven.run("switch", "old:shop")

    assert "too few trusted signers" in coven.fails("migrate", "shop", "new").stderr
    coven.run("plugin", "trust", vendor.public, "-c", "new")
    assert "--name" in coven.fails("migrate", "shop", "new").stderr

    with Users(old) as users:
        bob = users.add("bob")
        coven.run("grant", "bob", "read", "shop")
        assert "add-user bob" in coven.fails("migrate", "shop", "new", "--name", "outlet").stderr
        Users(new).invite("bob")
        coven.run("migrate", "shop", "new", "--name", "outlet")
        told = bob.fails("status", "-m", "admin/shop").stderr
        assert 'has moved to controller "new"' in told and new.address in told
    assert coven.json("plugin", "show", "acme", "-c", "new")["acme"]["digest"] == digest(plugin)
    coven.run("add-machine")
    outlet = Model(new, "outlet")
    assert list(outlet.wait()["machines"]) == ["0"]
    assert "bob" in outlet.json("show-model")["outlet"]["users"]
    coven.run("switch", f"new:{outlet.uuid}")
    coven.run("destroy-model", "outlet", "--no-prompt")

    # A cloud that the target cannot reach.
    nowhere = f"clouds: {{far: {{type: dev, endpoint: 'unix://{coven.home}/none.sock'}}}}"
    coven.run("add-cloud", "far", "-f", "-", "-c", "old", "--force", stdin=nowhere)
    old.add_model("remote", "far")
    refused = coven.fails("migrate", "old:remote", "new").stderr
    assert "could not be tried on the cloud" in refused and "--cloud and --credential" in refused
    coven.run("migrate", "old:remote", "new", "--cloud", "dev")


def test_a_relation_between_models_follows_each_of_them(coven, new, old, charm):
    ask = 'for id in $(relation-ids db); do relation-set -r "$id" want="$(config-get want)"; done'
    tell = '[ -z "${JUJU_REMOTE_UNIT:-}" ] || status-set active "$(relation-get want)"'
    db = charm("db", hooks={"db-relation-changed": tell}, provides={"db": "sql"})
    web = charm(
        "web",
        hooks={"db-relation-created | config-changed": ask},
        options={"want": {"type": "string"}},
        requires={"db": "sql"},
    )
    data, front = old.add_model("data"), old.add_model("front")
    data.run("deploy", db)
    front.run("deploy", web)
    coven.run("offer", "data.db:db", "pg", "-c", "old")
    front.run("integrate", "web", "admin/data.pg")

    def crosses(word):
        front.run("config", "web", f"want={word}")
        eventually(lambda: data.unit("db/0")["workload-status"].get("message") == word, word)

    crosses("books")
    data.wait()
    front.wait()
    coven.run("migrate", "old:data", "new", "--cloud", "annex")
    data = Model(new, "data")
    crosses("maps")
    coven.run("migrate", "old:front", "new", "--cloud", "annex")
    front = Model(new, "front")
    coven.run("destroy-controller", "old", "--no-prompt")
    coven.controllers.remove(old)
    crosses("songs")
    assert "db-relation-broken" not in db.hooks("db/0") + web.hooks("web/0")


def test_the_target_can_give_a_model_back_and_the_source_can_be_killed_off(coven, new, old, app):
    model, moved = deployed(old, app), Model(new, "shop")
    root = model.root(0)
    pid = workload(root)
    move = ("migrate", "old:shop", "new")

    # The target drops its copy before the source has decided.
    restart(old, halt_at="importing")
    coven.run(*move, "--cloud", "annex", "--no-wait")
    until_halted(old, "importing")
    coven.run("migrate", "new:shop", "--abort")
    restart(old, halt_at="proving")
    eventually(lambda: "failed" in note(model))
    eventually(lambda: model.attempt("config", "app", "title=thawed").returncode == 0)
    retitle(model, "kept")

    # A second command follows what the first began.
    eventually(lambda: coven.attempt(*move, "--cloud", "annex", "--no-wait").returncode == 0)
    until_halted(old, "proving")
    assert "has begun" in coven.fails(*move, "--cloud", "annex").stderr
    restart(old, halt_at="redirecting")
    until_halted(old, "redirecting")
    coven.run(*move, "--no-wait")
    coven.run("kill-controller", "old", "--no-prompt", "--abandon-migrations")
    coven.controllers.remove(old)
    retitle(moved, "alone")
    assert workload(root) == pid
