"""Relations between models: on two clouds of one controller, and on two controllers."""

import json

import yaml

from harness import eventually
from harness.controller import loopback_address
from harness.definitions import clouds

DB = {
    "db-relation-created": """
        uri=$(secret-add --label password word=first)
        secret-grant "$uri"
        relation-set --app uri="$uri"
    """,
    "db-relation-changed": """
        if [ -n "${JUJU_REMOTE_UNIT:-}" ]; then
            status-set active "asked for $(relation-get want)"
        fi
    """,
    "db-relation-broken": """
        for id in $(secret-ids); do secret-remove "$id"; done
        status-set active alone
    """,
    "secret-remove": 'secret-remove "$JUJU_SECRET_ID" --revision "$JUJU_SECRET_REVISION"',
}

WEB = {
    "db-relation-created|config-changed": """
        for id in $(relation-ids db); do relation-set -r "$id" want="$(config-get want)"; done
    """,
    "db-relation-changed": """
        uri=$(relation-get --app uri "$JUJU_REMOTE_APP")
        if word=$(secret-get "${uri:-none}" word --label db); then status-set active "$word"; fi
    """,
    "secret-changed": 'status-set active "$(secret-get --label db word --refresh)"',
    "db-relation-broken": "status-set active alone",
}


def charms(charm):
    options = {"want": {"type": "string", "default": "books"}}
    return (
        charm("db", hooks=DB, provides={"db": "sql"}),
        charm("web", hooks=WEB, options=options, requires={"db": "sql"}),
    )


def says(model, unit, message):
    def check():
        said = model.unit(unit)["workload-status"].get("message")
        assert said == message
        return True

    eventually(check, f"{unit} to say {message!r}")


def inside(model, unit, script):
    return model.run("exec", "--unit", unit, script).stdout.strip()


def change_password(model, word):
    inside(model, "db/0", f'secret-set "$(secret-ids)" word={word}')


def connections(model):
    return model.json("offers")["pg"].get("connections", [])


def problems(model):
    return [problem["code"] for problem in model.status()["problems"]]


def test_two_clouds_exchange_data_and_a_secret(coven, controller, charm, snapshot):
    # A second controller is here only for its dev cloud.
    socket = coven.bootstrap("spare").dev_socket
    entry = {"type": "dev", "endpoint": f"unix://{socket}", "auth-types": ["empty"]}
    coven.run("switch", "dev")
    coven.run("add-cloud", "far", "-f-", stdin=clouds(far=entry))
    data, front = controller.add_model("data", "far"), controller.add_model("front")
    db, web = charms(charm)
    data.run("deploy", db)
    front.run("deploy", web)
    shown = [
        coven.fails("offer", "data.db"),
        coven.fails("offer", "data.db:dv"),
        coven.run("offer", "data.db:db", "pg"),
        coven.run("find-offers"),
        coven.run("show-offer", "data.pg"),
        front.fails("consume", "data.pq"),
        data.fails("consume", "data.pg"),
        front.fails("consume", "data.pg", "web"),
        front.run("consume", "data.pg", "store"),
        front.fails("deploy", db, "store"),
        front.run("integrate", "web", "store"),
    ]
    says(data, "db/0", "asked for books")
    says(front, "web/0", "first")
    assert (data.status()["model"]["cloud"], front.status()["model"]["cloud"]) == ("far", "dev")

    change_password(data, "second")
    says(front, "web/0", "second")
    eventually(lambda: "secret-remove" in db.hooks("db/0"), "the old revision to be unread")
    assert front.json("secrets") == {}
    front.run("wait", "store")

    asked = inside(front, "web/0", 'relation-model-get -r "$(relation-ids db)" --format json')
    assert json.loads(asked) == {"uuid": data.uuid}
    goals = json.loads(inside(front, "web/0", "goal-state --format json"))
    assert goals["relations"]["db"]["admin/data.pg"]["status"] == "joined"
    (relation,) = front.json("show-unit", "web/0")["web/0"]["relation-info"]
    assert relation["cross-model"] and list(relation["related-units"]) == ["store/0"]
    saas = front.status()["application-endpoints"]["store"]
    assert (saas["url"], saas["relations"]) == ("admin/data.pg", {"db": ["web"]})
    assert data.status()["offers"]["pg"]["active-connected-count"] == 1

    def table(model, heading):
        sections = model.run("status").stdout.split("\n\n")
        return next(section for section in sections if section.startswith(heading)).strip() + "\n"

    eventually(lambda: "asked for books" in table(front, "SAAS"), "the offer's status to cross")
    shown += [
        table(front, "SAAS"),
        table(data, "Offer"),
        data.run("offers"),
        coven.fails("remove-offer", "data.pg"),
        data.fails("remove-application", "db"),
        front.fails("remove-application", "store"),
        front.fails("suspend-relation", 0),
    ]
    snapshot(*shown, masks={r"remote-[0-9a-f]{32}": "remote-[HEX]"})

    data.run("suspend-relation", 0, "--message", "over quota")
    says(front, "web/0", "alone")
    says(data, "db/0", "alone")
    assert "suspended: over quota" in front.run("status", "--relations").stdout
    assert "not found" in front.fails("exec", "--unit", "web/0", "secret-get --label db").stdout
    data.run("resume-relation", 0)
    says(front, "web/0", "first")
    says(data, "db/0", "asked for books")

    data.destroy()
    says(front, "web/0", "alone")
    eventually(lambda: problems(front) == ["offer-gone"])
    front.run("remove-saas", "store")
    assert "application-endpoints" not in front.wait()


def test_two_controllers_lose_nothing_when_either_restarts(coven, charm, tmp_path):
    east, west = coven.bootstrap("east"), coven.bootstrap("west")
    data, front = east.add_model("data"), west.add_model("front")
    db, web = charms(charm)

    def deploy(model, *flags, **bundle):
        (tmp_path / "bundle.yaml").write_text(yaml.safe_dump(bundle))
        return model.run("deploy", tmp_path / "bundle.yaml", *flags)

    offers = {"pg": {"endpoints": ["db"]}}
    deploy(data, applications={"db": {"charm": str(db.path), "num_units": 1, "offers": offers}})
    bundle = {
        "saas": {"pg": {"url": "east:admin/data.pg"}},
        "applications": {"web": {"charm": str(web.path), "num_units": 1}},
        "relations": [["web:db", "pg:db"]],
    }
    assert "consume offer east:admin/data.pg as pg" in deploy(front, "--dry-run", **bundle).stdout
    deploy(front, **bundle)
    assert "No changes" in deploy(front, **bundle).stderr
    assert yaml.safe_load(front.run("export-bundle").stdout)["saas"] == bundle["saas"]

    def diff(model, **bundle):
        (tmp_path / "bundle.yaml").write_text(yaml.safe_dump(bundle))
        return yaml.safe_load(model.run("diff-bundle", tmp_path / "bundle.yaml").stdout)

    assert diff(front, **bundle | {"saas": {"pg": {"url": "east:data.pg"}}}) == {}
    others = {"pg": {"url": "west:data.pg"}, "logs": {"url": "ops.logs"}}
    assert diff(front, **bundle | {"saas": others})["saas"] == {
        "logs": {"missing": "model"},
        "pg": {"url": {"bundle": "admin/data.pg", "model": "east:admin/data.pg"}},
    }
    assert diff(front, applications=bundle["applications"])["saas"] == {"pg": {"missing": "bundle"}}
    plain = {"charm": str(db.path), "num_units": 1}
    assert diff(data, applications={"db": plain | {"offers": offers}}) == {}
    assert diff(data, applications={"db": plain}) == {
        "applications": {"db": {"offers": {"pg": {"bundle": None, "model": offers["pg"]}}}}
    }
    exported, overlay = yaml.safe_load_all(data.run("export-bundle").stdout)
    assert "relations" not in exported and overlay["applications"]["db"]["offers"] == offers
    says(data, "db/0", "asked for books")
    says(front, "web/0", "first")

    east.kill()
    front.run("config", "web", "want=maps")
    # That shortens the time for which an outage goes unreported.
    front.run("model-config", "agent-timeout=1s")
    eventually(lambda: problems(front) == ["offer-unreachable"])
    assert east.address in front.run("why", "pg").stdout
    front.run("model-config", "--reset", "agent-timeout")
    east.start()
    says(data, "db/0", "asked for maps")

    west.kill()
    change_password(data, "second")
    west.start()
    says(front, "web/0", "second")
    assert not any("departed" in hook for hook in db.hooks("db/0") + web.hooks("web/0"))

    front.run("remove-saas", "pg")
    assert "application-endpoints" not in front.wait()
    eventually(lambda: connections(data) == [], "the offer to lose its consumer")
    front.run("integrate", "web", "east:data.pg:db")
    says(data, "db/0", "asked for maps")
    says(front, "web/0", "first")

    idle = west.add_model("idle")
    idle.run("consume", "east:data.pg")
    east.kill()
    assert "cannot reach" in front.fails("consume", "east:data.pg", "again").stderr
    said = coven.fails("destroy-model", idle.full_name, "--no-prompt", "--timeout", "1s").stderr
    assert "waiting for 1 consumed offer to be told" in said
    idle.destroy("--force")
    front.run("remove-saas", "pg")
    says(front, "web/0", "alone")
    assert front.status()["application-endpoints"]["pg"]["life"] == "dying"
    front.run("remove-saas", "pg", "--force")
    assert "application-endpoints" not in front.wait()
    east.start()
    coven.run("remove-offer", "east:data.pg", "--force")
    says(data, "db/0", "alone")
    assert "offers" not in data.wait()


def test_a_relation_follows_its_users_access_and_its_models_moves(coven, controller, users, charm):
    data, front = controller.add_model("data"), controller.add_model("front")
    db, web = charms(charm)
    data.run("deploy", db)
    front.run("deploy", web)
    coven.run("offer", "data.db:db", "pg")
    bob = users.add("bob")
    coven.run("grant", "bob", "write", "front")
    relate = ("integrate", "-m", "admin/front", "web", "admin/data.pg")
    assert bob.json("find-offers") == {} and "not found" in bob.fails(*relate).stderr
    coven.run("grant", "bob", "read", "data.pg")
    assert "needs consume access" in bob.fails(*relate).stderr
    coven.run("grant", "bob", "consume", "data.pg")
    bob.run(*relate)
    says(front, "web/0", "first")

    coven.run("revoke", "bob", "consume", "data.pg")
    assert [each["status"]["current"] for each in connections(data)] == ["suspended"]
    says(front, "web/0", "alone")
    says(data, "db/0", "alone")
    assert "coven grant bob consume" in data.fails("resume-relation", 0).stderr
    coven.run("grant", "bob", "consume", "data.pg")
    data.run("resume-relation", 0)
    says(front, "web/0", "first")

    other = coven.bootstrap("other")
    coven.run("add-user", "bob", "-c", "other")
    assert "is not being migrated" in coven.fails("migrate", data.full_name, "--abort").stderr
    data.wait()
    coven.run("migrate", data.full_name, "other", "--cloud", "first", "--dry-run")
    assert "expect-model dry-run" in " ".join(coven.run("audit-log", "-c", "other").stdout.split())
    for model, word, url in (
        (data, "second", "other:admin/data.pg"),
        (front, "third", "admin/data.pg"),
    ):
        model.wait()
        coven.run("migrate", model.full_name, "other", "--cloud", "first")
        model.controller, model.full_name = other, f"other:{model.name}"
        change_password(data, word)
        says(front, "web/0", word)
        assert front.status()["application-endpoints"]["pg"]["url"] == url

    audited = coven.run("audit-log", "-c", controller.name, "-m", "admin/data").stdout
    rows = " ".join(audited.split())
    assert "change-offer-access done level=consume revoke=true url=" in rows
    assert "bob admin/data take-offer done url=" in rows
    assert "resume-relations done relations=0" in rows
    assert "admin/data migrate dry-run" in rows
    assert f"migrate started model={data.uuid} target=other" in rows

    coven.run("disable-user", "bob", "-c", "other")
    says(front, "web/0", "alone")
    assert "coven enable-user bob" in data.fails("resume-relation", 0).stderr
    coven.run("destroy-controller", "other", "--no-prompt", "--destroy-all-models")
    coven.controllers.remove(other)


def test_consumers_find_a_controller_that_is_restored_at_a_new_address(coven, charm, tmp_path):
    east, west = coven.bootstrap("east"), coven.bootstrap("west")
    data, front = east.add_model("data"), west.add_model("front")
    # Without units, there is no agent to point at the new address.
    for model, name, made in zip((data, front), ("db", "web"), charms(charm), strict=True):
        bundle = {"applications": {name: {"charm": str(made.path), "num_units": 0}}}
        (tmp_path / "bundle.yaml").write_text(yaml.safe_dump(bundle))
        model.run("deploy", tmp_path / "bundle.yaml")
    coven.run("switch", "east")
    coven.run("offer", "data.db:db", "pg")
    front.run("integrate", "web", "east:data.pg")
    assert "already consumed as pg" in front.run("consume", "east:data.pg").stderr
    eventually(lambda: connections(data), "the offer to hear of its consumer")
    near = east.add_model("near")
    near.run("consume", "data.pg")

    (tmp_path / "passphrase").write_text("correct horse\n")
    secret = ("--passphrase-file", tmp_path / "passphrase")
    coven.run("create-backup", "--filename", tmp_path / "backup", *secret)
    east.kill()
    listen = ("--listen", f"{loopback_address()}:0")
    coven.run("restore-backup", tmp_path / "backup", "--here", *listen, *secret)
    coven.run("activate-controller", "--no-prompt")

    assert "Updated the addresses" in front.run("consume", "east:data.pg").stderr
    assert len(connections(data)) == 1
    front.run("remove-relation", "web", "pg")
    eventually(lambda: connections(data) == [], "the offer to hear from its consumer again")

    near.wait()
    coven.run("migrate", near.full_name, "west", "--cloud", "first")
    east.models.remove(near)
    # This ends only once the offer has been told, from the other controller.
    coven.run("destroy-model", "west:near", "--no-prompt")
