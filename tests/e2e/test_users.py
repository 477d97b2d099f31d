"""Sharing a controller: accounts, access that ends at once, private credentials, and the audit."""

import base64
import json
import uuid

from harness import PATIENCE
from harness.api import receive
from harness.definitions import TIMING, credentials
from harness.terminal import Terminal
from harness.users import PASSWORD

MASKS = {r"(?<=coven register )\S+": "[TOKEN]", r"\d{4}-\d\d-\d\d": "YYYY-MM-DD", **TIMING}


def test_the_life_of_a_user(coven, controller, users, snapshot):
    controller.add_model("shop")
    bob, typed = users.client(), f"{PASSWORD}\r\n"
    added = coven.run("add-user", "bob", "Bob of ops")
    token = added.stdout.split()[-1]
    results = [
        added,
        coven.fails("add-user", "bob"),
        coven.fails("grant", "bob", "read"),
        coven.fails("grant", "bob", "read", "shop", "shpo"),
        coven.run("grant", "bob", "write", "shop"),
        bob.fails("register", token[:-9]),
        bob.fails("register", token, stdin="short\n"),
        bob.fails("register", token, stdin=f"{typed}something else\n"),
        bob.run("register", stdin=f"{added.stdout}{typed}{typed}"),
        users.client().fails("register", token, stdin=typed),
        bob.run("whoami"),
        bob.run("models"),
        bob.run("users"),
        bob.fails("models", "--all"),
        bob.fails("add-model", "own"),
        coven.run("grant-cloud", "bob", "add-model", "dev"),
        bob.run("add-model", "own"),
        coven.run("add-model", "gift", "--owner", "bob", "--no-switch"),
        coven.run("models"),
        coven.run("models", "--all"),
        coven.run("revoke", "bob", "write", "shop"),
        coven.run("models", "--user", "bob"),
        coven.fails("revoke", "bob", "admin", "bob/own"),
        bob.fails("add-machine", "-m", "admin/shop"),
        coven.run("show-user", "bob"),
        bob.run("logout"),
        bob.fails("status"),
        bob.run("login", stdin=typed),
        bob.fails("login", "-u", "admin"),
        coven.run("disable-user", "bob"),
        coven.run("users", "--all"),
        bob.fails("status"),
        bob.fails("login", stdin=typed),
        coven.run("enable-user", "bob"),
        coven.fails("disable-user", "admin"),
        coven.fails("remove-user", "admin", "-y"),
        coven.fails("logout"),
        coven.fails("unregister", "dev", "-y"),
        coven.fails("remove-user", "bob", "-y"),
    ]

    def levels(client):
        shown = client.json("show-model", "admin/shop")["shop"]["users"]
        return {name: user["access"] for name, user in shown.items()}

    assert (levels(coven), levels(bob)) == ({"admin": "admin", "bob": "read"}, {"bob": "read"})
    for name in ("own", "gift"):
        bob.run("destroy-model", name, "-y")
    reset = coven.run("change-user-password", "bob", "--reset")
    token = reset.stdout.split()[-1]
    snapshot(
        *results,
        reset,
        bob.fails("login", stdin=typed),
        bob.fails("register", token),
        bob.run("register", token, "--replace", stdin=typed),
        coven.run("remove-user", "bob", "-y"),
        bob.fails("whoami"),
        coven.fails("add-user", "bob"),
        bob.run("unregister", "dev", "-y"),
        masks=MASKS,
    )
    assert bob.files() == []
    assert levels(coven) == {"admin": "admin"}


def test_a_registration_goes_only_to_the_controller_that_its_token_pins(coven, users):
    token, other = users.invite("bob"), coven.bootstrap("other")
    invitation = json.loads(base64.urlsafe_b64decode(token + "=="))
    invitation["endpoint"]["addresses"] = [other.address]
    astray = base64.urlsafe_b64encode(json.dumps(invitation).encode()).decode().rstrip("=")
    assert "certificate" in users.client().fails("register", astray, stdin=PASSWORD).stderr


def test_passwords_are_unseen_outlast_a_restart_and_cannot_be_guessed_at(coven, controller, users):
    with Terminal(coven, "change-user-password") as terminal:
        terminal.answer("new password", "open sesame", hidden=True)
        terminal.answer("Confirm", "open sesame", hidden=True)
    assert "sesame" not in terminal.screen
    bob = users.add("bob")
    coven.run("logout")
    controller.kill()
    coven.run("start-controller")
    coven.run("login", stdin="open sesame")

    bob.run("logout")
    # Bob goes last, since his wait must not run out before his own password is tried.
    unknown, known = (
        [bob.fails("login", "-u", name, stdin="a guess").stderr.splitlines()[0] for _ in range(6)]
        for name in ("ghost", "bob")
    )
    assert known == unknown
    assert known[0] == known[4] == "ERROR the user name or the password is wrong"
    assert known[5] == "ERROR there have been too many failed logins"
    assert "too many" in bob.fails("login", stdin=PASSWORD).stderr


def test_revoking_ends_what_is_open(coven, controller, users):
    model = controller.add_model("shop")
    bob = users.add("bob")
    coven.run("grant", "bob", "write", "shop")
    api, path = users.api(bob), f"/v1/models/{model.uuid}"
    poll = api.send(
        "POST",
        f"{path}/read-log",
        {"from": {"last": 0}, "filter": {"include": ["x"]}, "wait": True},
    )
    body = json.dumps({"count": 1, "constraints": ""})
    slow = api.send("POST", f"{path}/add-machines", content_length=len(body))
    with poll, slow:
        coven.run("revoke", "bob", "write", "shop")
        slow.sendall(body.encode())
        assert receive(slow)[0] == 403
        status, page = receive(poll)
    # On a machine so slow that the poll ran out first, it must have had nothing to give.
    assert status == 403 or page["lines"] == []
    assert model.status()["machines"] == {}
    for command, lacking in (
        ("revoke bob write shop", 'write access to model "admin/shop"'),
        ("revoke bob superuser", "superuser access to the controller"),
        ("revoke-cloud bob add-model dev", 'add-model access to cloud "dev"'),
    ):
        assert f"has no grant of {lacking}" in coven.fails(*command.split()).stderr

    coven.run("grant", "bob", "write", "shop")
    model.run("add-machine")
    with bob.start("debug-log", "-m", "admin/shop", "--tail", "--replay") as tail:
        assert tail.stdout.readline()
        coven.run("disable-user", "bob")
        assert tail.wait(PATIENCE) == 1
        assert 'user "bob" is disabled' in tail.stderr.read()


def test_a_credential_is_its_owners_alone(maas, lab, coven, users, charm):
    model = lab.add_model("prod", "lab")
    app = charm()
    model.run("deploy", app, "-n", 0)
    bob = users.add("bob")
    coven.run("grant", "bob", "admin", "prod")
    coven.run("grant-cloud", "bob", "admin", "lab")
    bob.run("switch", "admin/prod")
    assert "ops" not in bob.run("credentials", "--show-secrets", "--format=json").stdout
    for command in [
        "add-model mine lab --credential ops",
        "check-cloud lab --credential ops",
        "set-credential lab ops",
        "remove-credential lab ops",
    ]:
        assert '"ops" for cloud "lab" not found' in bob.fails(*command.split()).stderr, command
    assert "you have no credential" in bob.fails("add-model", "mine", "lab").stderr

    for command in [
        ("trust", "app"),
        ("config", "app", "trust=true"),
        ("deploy", charm("spy"), "--trust", "-n", 0),
    ]:
        assert 'only user "admin" can trust' in bob.fails(*command).stderr, command
    assert "bob" in model.run("trust", "app").stderr
    (app.path / "dispatch").write_text("#!/bin/sh\ncredential-get\n")
    swap = bob.fails("refresh", "app", "--path", app)
    assert 'only user "admin" can change the charm' in swap.stderr
    model.run("add-unit", "app")
    peek = bob.fails("exec", "--unit", "app/0", "credential-get")
    assert 'only user "admin" can run a command' in peek.stderr

    # Nor is a newcomer's credential handed to what someone else has trusted.
    bob.run("add-credential", "lab", "-f", "-", stdin=credentials("lab", {"b": maas.credential()}))
    assert "could read your credential: app" in bob.fails("set-credential", "lab", "b").stderr
    bob.run("trust", "app", "--remove")
    bob.run("set-credential", "lab", "b")
    assert model.json("show-model")["prod"]["credential"]["owner"] == "bob"
    assert 'only user "bob" can trust' in model.fails("trust", "app").stderr
    assert "in use by" in coven.fails("remove-user", "bob", "-y").stderr


def test_knowing_an_id_or_a_digest_gives_nothing_away(coven, controller, users, charm, tmp_path):
    model = controller.add_model("shop")
    (tmp_path / "key").write_text("private")
    needy = charm(resources={"key": {"type": "file", "filename": "key"}})
    model.run("deploy", needy, "-n", 0, "--resource", f"key={tmp_path / 'key'}")
    bob = users.add("bob")
    coven.run("grant", "bob", "read", "shop")
    coven.run("grant-cloud", "bob", "add-model", "dev")
    api = users.api(bob)

    status, own = api.request("POST", "/v1/add-model", {"name": "own"}, idempotency_key=model.uuid)
    assert (status, own["owner"]) == (200, "bob")
    key, change = uuid.uuid4(), ("POST", "/v1/remove-credential", {"cloud": "dev", "name": "x"})
    reset = {"cloud": "dev", "what": "region"}
    assert (
        users.api(coven).request("POST", "/v1/reset-preference", reset, idempotency_key=key)[0]
        == 200
    )
    assert api.request(*change, idempotency_key=key)[0] == 404

    bob.run("deploy", "-m", "own", needy, "-n", 0)
    _, listed = api.request(
        "POST", f"/v1/models/{model.uuid}/list-resources", {"application": "app"}
    )
    wanted = {
        "application": "app",
        "resources": {"key": {"upload": listed["supplied"]["key"]["blob"]}},
    }
    attach = ("POST", f"/v1/models/{own['uuid']}/attach-resources", wanted)
    assert api.request(*attach)[0] == 404
    coven.run("grant", "bob", "write", "shop")
    assert api.request(*attach)[0] == 200


def test_the_audit_log_has_names_and_no_values(maas, lab, coven, users, charm):
    model = lab.add_model("shop")
    bob = users.add("bob")
    coven.run("grant", "bob", "write", "shop")
    assert 'did you mean "admin/shop"?' in bob.fails("status", "-m", "shop").stderr
    bob.run("switch", "admin/shop")
    options = {"name": {"type": "string"}, "port": {"type": "int"}}
    bob.run("deploy", charm(options=options), "-n", 0, "--config", "name=hunter2")
    bob.fails("config", "app", "port=hunter2")
    bob.run("add-secret", "key", "name=hunter2")
    bob.run("status")
    bob.fails("destroy-model", "admin/shop", "-y")
    assert "superuser" in bob.fails("audit-log").stderr
    lab.kill()
    lab.start()

    entries = coven.json("audit-log", "--user", "bob", "-m", model.name, "--since", "1h")
    assert [(each["call"], each.get("about"), each.get("refused")) for each in entries] == [
        ("deploy", {"application": ["app"], "config": ["name"], "units": ["0"]}, None),
        ("configure", {"application": ["app"], "set": ["port"]}, "invalid"),
        ("add-secret", {"name": ["key"]}, None),
        ("destroy-model", None, "forbidden"),
    ]
    assert "access=write user=bob" in coven.run("audit-log").stdout
    assert len(coven.json("audit-log", "-n", 2)) == 2
    kept = (lab.directory / "state/audit.log").read_text()
    assert '"credentials":["ops"]' in kept
    assert not [secret for secret in ("hunter2", PASSWORD, maas.key) if secret in kept]
