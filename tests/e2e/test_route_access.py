"""Every route that the controller has, tried as every kind of caller."""

import json
import re

from harness import REPOSITORY, eventually
from harness.agent import Machine
from harness.api import Api

SUPERUSER = {"superuser"}
ADMIN = {"admin"} | SUPERUSER
WRITE = {"writer"} | ADMIN
READ = {"reader"} | WRITE
CLOUD_ADMIN = {"cloud-admin"} | SUPERUSER
# The outsider owns another model.
ADD_MODEL = {"outsider"} | CLOUD_ADMIN
OFFER_ADMIN = {"offer-admin"} | ADMIN
OFFER_CONSUME = {"consumer"} | OFFER_ADMIN
OFFER_READ = {"offer-reader"} | OFFER_CONSUME
LOGIN = {"newcomer"} | OFFER_READ | READ | ADD_MODEL
AGENT = {"agent"}
AGENTS = {"other-agent"} | AGENT
ANYONE = {"nobody", "wrong-token", "disabled"} | AGENTS | LOGIN
# For a route that wants a proof of its own, which no token of a user or a machine stands in for.
NO_ONE = set()

LONG = "x" * 32
OFFER = "admin/shared.app"
PROSPECT = {"cloud": "dev", "credential": "none", "config": {}}
REVOCATION = {"user": "newcomer", "access": "admin", "revoke": True}
NO_CREDENTIALS = {"cloud": "dev", "credentials": {}, "replace": False}
NO_DEFAULTS = {"set": {}, "reset": []}

# The route, who gets in, and a body. With none, those who get in are told that it is malformed,
# so nothing is done. `M/` is the model's path, and WHO is the caller.
ROWS = [
    ("GET ping", ANYONE),
    ("GET /healthz", ANYONE),
    ("GET /readyz", ANYONE),
    ("GET /metrics", LOGIN),
    ("GET openapi.json", LOGIN),
    ("GET agent/connect", AGENTS),
    ("GET boot/agent/{arch}", AGENTS),
    ("GET blobs/{digest}", AGENT),
    ("PUT blobs/{digest}", WRITE | {"outsider"}),
    ("register", NO_ONE, {"user": "WHO", "code": LONG, "password": LONG, "token": LONG}),
    ("login", NO_ONE, {"user": "WHO", "password": LONG, "token": LONG}),
    ("logout", LOGIN),
    ("list-users", LOGIN),
    ("show-user", {"reader"} | SUPERUSER, {"user": "reader"}),
    ("set-password", {"reader"} | SUPERUSER, {"user": "reader", "password": "short"}),
    ("change-cloud-access", CLOUD_ADMIN, {"cloud": "dev", "change": REVOCATION}),
    ("show-controller", LOGIN),
    ("list-models", LOGIN),
    ("add-model", ADD_MODEL, {"name": "new", "credential": "none"}),
    ("add-model", SUPERUSER, {"name": "new", "credential": "none", "owner": "newcomer"}),
    ("list-cloud-types", LOGIN),
    ("list-clouds", LOGIN),
    ("list-credentials", LOGIN),
    ("save-credentials", ADD_MODEL, {"set": NO_CREDENTIALS, "force": False}),
    ("remove-credential", LOGIN),
    ("reset-preference", LOGIN),
    ("show-model-defaults", ADD_MODEL, {"cloud": "dev"}),
    ("set-model-defaults", CLOUD_ADMIN, {"cloud": "dev", **NO_DEFAULTS}),
    ("set-model-defaults", SUPERUSER, NO_DEFAULTS),
    ("show-preflight", ADD_MODEL, {"of": PROSPECT, "quick": True}),
    ("start-probe", ADD_MODEL, {"of": PROSPECT, "constraints": "", "timeout": "1m"}),
    ("show-probe", READ, {"model": "{model}"}),
    ("list-plugins", LOGIN),
    ("show-trust", LOGIN),
    ("list-offers", LOGIN),
    ("show-offer", OFFER_READ, {"url": OFFER}),
    ("take-offer", OFFER_CONSUME, {"url": OFFER, "preview": True}),
    ("change-offer-access", OFFER_ADMIN, {"url": OFFER, "user": "offer-reader", "level": "read"}),
    ("remove-offer", OFFER_ADMIN, {"url": "admin/shared.held", "force": False}),
    ("list-migrations", LOGIN),
    ("M/exchange-offer", NO_ONE),
    ("M/check-offer", NO_ONE),
    ("check-arrival", NO_ONE),
    ("list-missing-blobs", NO_ONE),
    ("import-arrival", NO_ONE),
    ("activate-arrival", NO_ONE),
    ("show-arrival", NO_ONE),
    ("discard-arrival", NO_ONE),
    ("PUT arrival-blobs/{digest}", NO_ONE),
    ("expect-model", SUPERUSER),
    ("migrate", SUPERUSER),
    ("abort-migration", SUPERUSER),
    ("add-user", SUPERUSER),
    ("reset-password", SUPERUSER),
    ("set-user-disabled", SUPERUSER),
    ("remove-user", SUPERUSER),
    ("change-controller-access", SUPERUSER),
    ("read-audit-log", SUPERUSER),
    ("add-cloud", SUPERUSER),
    ("update-cloud", SUPERUSER),
    ("remove-cloud", SUPERUSER),
    ("advertise", SUPERUSER),
    ("set-agent", SUPERUSER),
    ("create-backup", SUPERUSER),
    ("show-restore", LOGIN),
    ("activate-controller", SUPERUSER),
    ("list-absent-agents", SUPERUSER),
    ("list-unknown-models", SUPERUSER),
    ("show-program", SUPERUSER),
    ("upgrade-controller", SUPERUSER),
    ("upgrade-agents", SUPERUSER),
    ("M/upgrade-model", ADMIN),
    ("enable-ha", SUPERUSER),
    ("add-node", SUPERUSER),
    ("locate-node", SUPERUSER),
    ("remove-node", SUPERUSER),
    ("dissolve-cluster", SUPERUSER),
    ("show-peer-outlines", NO_ONE),
    ("show-peer-presence", NO_ONE),
    ("read-peer-audit-log", NO_ONE),
    ("keep-peer-agents", NO_ONE),
    ("add-plugin", SUPERUSER),
    ("roll-back-plugin", SUPERUSER),
    ("remove-plugin", SUPERUSER),
    ("change-trust", SUPERUSER),
    ("import-airgap", SUPERUSER),
    ("list-imports", SUPERUSER),
    ("remove-import", SUPERUSER),
    ("add-relay", SUPERUSER),
    ("locate-relay", SUPERUSER),
    ("list-relays", SUPERUSER),
    ("list-stranded", SUPERUSER),
    ("remove-relay", SUPERUSER),
    ("M/status", READ),
    ("M/status-log", READ),
    ("M/show-reasons", READ),
    ("M/show-units", READ),
    ("M/show-settings", READ),
    ("M/show-application", READ),
    ("M/show-removal", READ),
    ("M/show-bundle", READ),
    ("M/show-bundle-diff", READ),
    ("M/list-subnets", READ),
    ("M/list-resources", READ),
    ("M/list-actions", READ),
    ("M/list-secrets", READ),
    ("M/show-secret", READ),
    ("M/read-log", WRITE),
    ("M/list-operations", WRITE),
    ("M/show-operation", WRITE),
    ("M/show-task", WRITE),
    ("M/run-action", WRITE),
    ("M/cancel-tasks", WRITE),
    ("M/read-charm", WRITE),
    ("M/read-store-bundle", WRITE),
    ("M/list-downloads", WRITE),
    ("M/deploy", WRITE),
    ("M/show-bundle-changes", WRITE),
    ("M/deploy-bundle", WRITE),
    ("M/refresh", WRITE),
    ("M/attach-resources", WRITE),
    ("M/configure", WRITE),
    ("M/trust-application", WRITE),
    ("M/expose", WRITE),
    ("M/unexpose", WRITE),
    ("M/remove-applications", WRITE),
    ("M/add-units", WRITE),
    ("M/remove-units", WRITE),
    ("M/resolve", WRITE),
    ("M/integrate", WRITE),
    ("M/remove-relation", WRITE),
    ("M/add-storage", WRITE),
    ("M/detach-storage", WRITE),
    ("M/remove-storage", WRITE),
    ("M/add-machines", WRITE),
    ("M/enrol-machine", WRITE),
    ("M/show-login", WRITE),
    ("M/remove-machines", WRITE),
    ("M/prepare-upgrade", WRITE),
    ("M/complete-upgrade", WRITE),
    ("M/set-base", WRITE),
    ("M/retry-provisioning", WRITE),
    ("M/configure-model", WRITE),
    ("M/set-constraints", WRITE),
    ("M/add-secret", WRITE),
    ("M/update-secret", WRITE),
    ("M/remove-secret", WRITE),
    ("M/grant-secret", WRITE),
    ("M/revoke-secret", WRITE),
    ("M/consume", WRITE),
    ("M/integrate-offer", WRITE),
    ("M/remove-saas", WRITE),
    ("M/check-relation", WRITE),
    ("M/add-offer", ADMIN),
    ("M/suspend-relations", ADMIN),
    ("M/resume-relations", ADMIN),
    ("M/exec", ADMIN),
    ("M/reveal-secret", ADMIN),
    ("M/add-ssh-keys", ADMIN),
    ("M/remove-ssh-keys", ADMIN),
    ("M/set-credential", ADMIN),
    ("M/change-model-access", ADMIN),
    ("M/destroy-model", ADMIN),
]


def route(row):
    method, _, name = row.rpartition(" ")
    path = name if name.startswith("/") else "/v1/" + name.replace("M/", "models/{model}/")
    return method or "POST", path


def agent(model, number, tmp_path):
    machine = Machine(model.root(number), tmp_path)
    return Api(model.controller, machine.bearer.removeprefix("Bearer "), machine.pem)


def test_every_route_lets_in_only_whom_it_should(coven, controller, users, charm, tmp_path):
    model = controller.add_model("shared")
    model.run("deploy", charm(provides={"db": "sql"}))
    for offer in ("app", "held"):
        coven.run("offer", "shared.app:db", offer)
    model.run("add-machine")
    # The model's admin is a plain user, so the first user goes by "superuser" here.
    accounts = {who: "boss" if who == "admin" else who for who in LOGIN - SUPERUSER | {"disabled"}}
    clients = {who: users.add(name) for who, name in accounts.items()} | {"superuser": coven}
    for command in [
        "grant reader read shared",
        "grant writer write shared",
        "grant boss admin shared",
        "grant-cloud outsider add-model dev",
        "grant-cloud cloud-admin admin dev",
        "grant offer-reader read shared.app shared.held",
        "grant consumer consume shared.app shared.held",
        "grant offer-admin admin shared.app shared.held",
        "grant disabled superuser",
        "disable-user disabled",
    ]:
        coven.run(*command.split())
    clients["outsider"].run("add-model", "elsewhere")
    # An offer that is in use outlasts those who may remove it.
    consuming = controller.add_model("user")
    consuming.run("deploy", charm("web", requires={"db": "sql"}), "-n", 0)
    consuming.run("integrate", "web", "admin/shared.held")
    eventually(lambda: "remote-" in coven.run("status", "-m", "shared", "--format=json").stdout)
    model.wait()
    callers = {who: users.api(client) for who, client in clients.items()} | {
        "nobody": Api(controller, None),
        "wrong-token": Api(controller, LONG),
        "agent": agent(model, 0, tmp_path),
        "other-agent": agent(model, 1, tmp_path),
    }
    assert set(callers) == ANYONE

    paths = callers["superuser"].request("GET", "/v1/openapi.json")[1]["paths"]
    served = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert served == {route(row[0]) for row in ROWS}, "each route needs a row, and each row a route"

    shown = f"/v1/models/{model.uuid}/show-application"
    archive = callers["superuser"].request("POST", shown, {"application": "app"})[1]["archive"]
    values = {"model": model.uuid, "digest": archive, "arch": "none"}

    def fill(text):
        return re.sub(r"\{(\w+)\}", lambda found: values[found[1]], text)

    def target(row):
        method, path = route(row[0])
        return method, fill(path)

    bare, bodied = ([row for row in ROWS if len(row) == length] for length in (2, 3))
    wrong = []
    for who, api in callers.items():
        replies = api.request_each(map(target, bare))
        for row in bodied:
            replies.append(api.request(*target(row), fill(json.dumps(row[2])).replace("WHO", who)))
        for (name, allowed, *body), (status, reply) in zip(bare + bodied, replies, strict=True):
            is_hidden = status == 404 and reply["message"].startswith('offer "')
            is_refused = status in (401, 403) or is_hidden
            is_malformed = status == 400 and "malformed request" in reply["message"]
            if is_refused == (who in allowed) or status >= 500 or (body and is_malformed):
                wrong.append(f"{name} as {who}: {status} {reply}")
    assert not wrong, "\n".join(wrong)


def test_no_route_is_added_behind_the_list():
    sources = (REPOSITORY / "host/controller/src").rglob("*.rs")
    adding = re.compile(r"\.(route|route_service|nest|nest_service)\(|Router::new")
    assert [file.name for file in sources if adding.search(file.read_text())] == ["routes.rs"]
