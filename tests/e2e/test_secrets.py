"""Secrets, through the hook tools and the commands."""

import base64
import json

from harness import eventually
from harness.recorder import Recorder, leader_and_others

NOTE = """
echo "  $JUJU_SECRET_ID $JUJU_SECRET_LABEL ${JUJU_SECRET_REVISION:--}" >>"$notes/$unit"
"""

PEERS = """
import ops

class Charm(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        framework.observe(self.on.leader_elected, self.elected)
        framework.observe(self.on.peers_relation_changed, self.told)
        framework.observe(self.on.secret_changed, self.changed)
        framework.observe(self.on.secret_remove, self.unread)

    def elected(self, _):
        secret = self.app.add_secret({"word": "first"}, label="shared")
        self.model.get_relation("peers").data[self.app]["uri"] = secret.id

    def told(self, event):
        if uri := event.relation.data[self.app].get("uri"):
            self.unit.status = ops.ActiveStatus(self.model.get_secret(id=uri).get_content()["word"])

    def changed(self, event):
        assert event.secret.label == "shared"
        self.unit.status = ops.ActiveStatus(event.secret.get_content(refresh=True)["word"])

    def unread(self, event):
        event.remove_revision()

ops.main(Charm)
"""


def heard(charm, unit):
    """The secret hooks that a unit has run since this was last asked, with their variables."""
    lines = charm.news(unit)
    return [line + lines[n + 1] for n, line in enumerate(lines) if line.startswith("secret-")]


def traces(model, units, word):
    """Where a word can be found in the units' files, the log and the status."""
    places = {"log": model.log().encode(), "status": json.dumps(model.status()).encode()}
    for unit in units:
        for path in model.root(unit).rglob("*"):
            if path.is_file() and not path.is_symlink() and path.name != "coven-agent":
                places[str(path)] = path.read_bytes()
    assert any(name.endswith(".json") for name in places)
    spellings = (word.encode(), base64.b64encode(word.encode()))
    return [name for name, data in places.items() if any(each in data for each in spellings)]


def test_a_charm_shares_a_secret_over_a_relation(model, tmp_path):
    db = Recorder(model, tmp_path, "db", {"secret-*": NOTE}, provides={"db": "sql"})
    web = Recorder(model, tmp_path, "web", {"secret-*": NOTE}, requires={"db": "sql"})
    model.run("deploy", db.charm, "-n", 2)
    model.run("deploy", web.charm)
    model.run("integrate", "web", "db")
    model.wait()
    leader, follower = leader_and_others(model, "db")

    added, *within = db.run(
        leader,
        "printf swordfish >p && secret-add --label login --rotate daily pass#file=p && rm p",
        "secret-get --label login pass",
        "secret-info-get --label login --format json",
        "secret-ids",
    )
    long = added.stdout.strip()
    id = long.removeprefix(f"secret://{model.uuid}/")
    uri = f"secret:{id}"
    info = {"revision": 1, "label": "login", "owner": "application", "rotation": "daily"}
    assert [within[0].stdout, within[2].stdout] == ["swordfish\n", f"{id}\n"]
    assert json.loads(within[1].stdout) == {id: info}

    denied = f'1 ERROR permission denied: unit "web/0" may not read {uri}'
    web.check(
        "web/0",
        (f"secret-get {uri}", denied),
        ("secret-get --label login", '1 ERROR secret with the label "login" not found'),
        ("secret-get hunter2", "2 ERROR the secret's URI is not valid"),
        ("secret-add hunter2", "2 ERROR item 1 of the content is not KEY=VALUE"),
    )
    db.check(
        follower,
        ("secret-get --label login", "pass: swordfish"),
        ("secret-ids", ""),
        (
            f"secret-set {id} pass=x",
            "1 ERROR cannot change the application's secrets: this unit is not the leader",
        ),
        ("secret-add --owner unit --label mine raw#base64=/wA= >/dev/null", ""),
        ("secret-get --label mine raw#base64", "/wA="),
    )
    db.check(leader, (f"secret-grant {uri} -r $(relation-ids db)", ""))
    web.check(
        "web/0",
        (f"secret-get {long} --label theirs --format json", '{"pass":"swordfish"}'),
        ("secret-get --label theirs pass", "swordfish"),
        (f"secret-remove {uri}", f"1 ERROR permission denied: {uri} has another owner"),
    )
    shown = model.json("show-secret", uri)[id]
    assert (shown["owner"], shown["label"], shown["rotation"]) == ("db", "login", "daily")
    assert shown["rotates"] > shown["created"]
    grant = {"target": "application-web", "scope": "relation-web.db#db.db", "role": "view"}
    assert shown["access"] == [grant]

    db.check(leader, (f"secret-set {uri} --owner application pass=marlinspike", ""))
    assert heard(web, "web/0") == [f"secret-changed  {uri} theirs -"]
    assert heard(db, follower) == [f"secret-changed  {uri} login -"]
    web.check(
        "web/0",
        ("secret-get --label theirs --peek pass", "marlinspike"),
        ("secret-get --label theirs pass", "swordfish"),
        ("secret-get --label theirs --refresh pass", "marlinspike"),
    )
    assert heard(db, leader) == []
    assert traces(model, [leader, "web/0"], "marlinspike") == []

    # The last reader of revision 1 goes, and its own secret with it.
    model.run("remove-unit", follower, "--no-prompt")
    model.run("remove-relation", "web", "db")
    model.wait()
    assert heard(db, leader) == [f"secret-remove  {uri} login 1"]
    assert list(model.json("secrets")) == [id]
    web.check("web/0", ("secret-get --label theirs", denied))

    # Nothing but the clock brings this hook.
    db.check(leader, (f"secret-set {uri} --expire 2s && secret-remove {uri} --revision 1", ""))
    expired = f"secret-expired\n  {uri} login 2\n"
    eventually(lambda: expired in (db.notes / leader.replace("/", "-")).read_text())
    revisions = model.json("show-secret", uri, "--revisions")[id]["revisions"]
    assert [each["revision"] for each in revisions] == [2]


def test_a_user_gives_a_charm_a_secret(model, tmp_path):
    show = """
        uri=$(config-get login)
        [ -z "$uri" ] || status-set active "$(secret-get "$uri" --refresh user)"
    """
    options = {"login": {"type": "secret"}}
    app = Recorder(model, tmp_path, hooks={"config-changed|secret-changed": show}, options=options)
    model.run("deploy", app.charm)
    model.wait()
    uri = model.run("add-secret", "login", "--file", "-", stdin="user: 007").stdout.strip()
    model.run("grant-secret", "login", "app")
    model.run("config", "app", f"login={uri}")
    model.wait()
    assert model.unit("app/0")["workload-status"]["message"] == "007"
    model.run("update-secret", uri, "user=bond", "--auto-prune")
    model.wait()
    assert model.unit("app/0")["workload-status"]["message"] == "bond"
    (shown,) = model.json("show-secret", "login", "--revisions").values()
    assert [each["revision"] for each in shown["revisions"]] == [2]

    refusal = model.fails("config", "app", "login=secret:hunter2").stderr
    assert "takes the URI of a secret" in refusal
    assert "hunter2" not in refusal

    # A hook that fails leaves no secret behind.
    model.run("model-config", "automatically-retry-hooks=false")
    app.begin("app/0", "secret-add key=value && exit 1")
    eventually(lambda: model.unit("app/0")["workload-status"]["current"] == "error")
    assert model.json("secrets", "--owner", "app") == {}
    model.run("resolved", "app/0", "--no-retry")
    model.wait()


def test_ops_keeps_a_secret_among_peers(model, charm):
    app = charm(peers={"peers": {"interface": "peers"}}, hooks={"*": "exec python3 charm.py"})
    (app.path / "charm.py").write_text(PEERS)
    model.run("deploy", app, "-n", 2)
    model.wait()
    leader, follower = leader_and_others(model, "app")
    model.run("exec", "--unit", leader, "secret-set $(secret-ids) word=second")
    model.wait()
    assert model.unit(follower)["workload-status"]["message"] == "second"
    # The charm removes the first revision, which nobody reads any more.
    (id,) = model.json("secrets")
    revisions = model.json("show-secret", id, "--revisions")[id]["revisions"]
    assert [each["revision"] for each in revisions] == [2]


def test_the_secret_commands(model, snapshot):
    results = [
        model.attempt(*line.split())
        for line in (
            "secrets",
            "secrets --format json",
            "add-secret login user=me pass=one --info Staging",
            "add-secret login user=me",
            "add-secret pass=one user=me",
            "add-secret other",
            "add-secret other Pass=one",
            "update-secret login",
            "update-secret login pass=two --name db-login",
            "update-secret db-logon pass=three",
            "grant-secret db-login web",
            "secrets",
            "show-secret db-login --reveal",
            "show-secret db-login --reveal --revision 1 --format json",
            "remove-secret db-login --revision 1",
            "remove-secret db-login --revision 1",
            "show-secret db-login --revision 1",
            "show-secret db-login --revisions",
            "remove-secret db-login",
            "show-secret db-login",
        )
    ]
    masks = {
        # YAML quotes some ids.
        r'(?m)^"?[0-9a-v]{20}"?:$': "[ID]:",
        r"\b[0-9a-v]{20}\b": "[ID]",
        r"\d{4}-\d\d-\d\dT[\d:]{8}Z": "[DATE]",
    }
    snapshot(*results, masks=masks)
