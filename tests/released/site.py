"""Makes a controller that has every kind of record, by using it."""

import base64
import json
import subprocess
from pathlib import Path

from harness import Client, Controller, Model, eventually
from harness.agent import Machine
from harness.api import Api
from harness.certificates import self_signed
from harness.definitions import clouds, credentials
from harness.users import Users
from harness.variants import Key, add_lab
from released import NAME, PASSPHRASE, offer_agent, with_small_agent

CHARMS = Path(__file__).with_name("charms")

# A closed port. What is sent to these clouds stays under way for ever.
NOWHERE = "https://127.0.0.1:1"


def build(coven: Client, plugin: Path) -> Controller:
    offer_agent(coven)
    program = with_small_agent(coven.root / "small")
    other, site = (bootstrap(coven, program, name) for name in ("other", NAME))
    add_plugin(site, plugin)
    add_users(site)
    shop = deploy_shop(site)
    consume(site)
    restore(site, shop)
    add_container(shop)
    fail_an_upgrade(site)
    leave_work_undone(site, shop)
    migrate(other, site)
    coven.run("switch", f"{NAME}:shop")
    return site


def bootstrap(coven: Client, program: Path, name: str) -> Controller:
    listen = f"127.{200 + len(coven.controllers)}.17.70:17070"
    command = [str(program), "bootstrap", "dev", name, "--listen", listen]
    subprocess.run(command, env=coven.env, check=True)
    coven.controllers.append(Controller(coven, name))
    return coven.controllers[-1]


def add_plugin(site: Controller, plugin: Path) -> None:
    coven = site.client
    key = Key(coven, "vendor")
    coven.run("plugin", "trust", key.public)
    content = ("--plugin", key.sign(plugin), "--charm", CHARMS / "logs")
    coven.run("airgap", "export", "site.tar", "--key", key.private, *content)
    coven.run("airgap", "import", "site.tar")
    add_lab(site)
    coven.run("model-defaults", "--cloud", "lab", "logging-config=<root>=DEBUG")


def add_users(site: Controller) -> None:
    coven = site.client
    with Users(site) as users:
        alice = users.add("alice")
        users.invite("bob")
        coven.run("remove-user", "bob", "--yes")
        coven.run("grant-cloud", "alice", "add-model", "dev")
        alice.run("add-model", "own")
        alice.run("deploy", CHARMS / "logs")


def deploy_shop(site: Controller) -> Model:
    shop = site.add_model("shop", "lab")
    shop.run("deploy", CHARMS / "bundle.yaml", "--trust")
    shop.run("add-machine")
    secret = shop.run("add-secret", "licence", "key=first").stdout.strip()
    shop.run("grant-secret", "licence", "web")
    shop.run("config", "web", f"licence={secret}")
    shop.wait()
    shop.run("run", "db/0", "dump")
    site.client.run("grant", "alice", "read", "shop")
    return shop


def consume(site: Controller) -> None:
    far = site.add_model("far")
    far.run("deploy", CHARMS / "web", "-n", 0)
    far.run("integrate", "web", "admin/shop.sql")
    far.run("wait")


def restore(site: Controller, shop: Model) -> None:
    """Machine 2 sleeps through it."""
    coven = site.client
    site.dev_cloud("POST", f"/v1/machines/{shop.instance(2)['id']}/stop")
    (coven.home / "passphrase").write_text(PASSPHRASE)
    coven.run("create-backup", "--filename", "first", "--passphrase-file", "passphrase")
    site.stop()
    coven.run("restore-backup", "first", "--here", "--passphrase-file", "passphrase")
    coven.fails("activate-controller", "--timeout", "1s", "--no-prompt")
    settled(shop)


def settled(shop: Model) -> None:
    def is_idle() -> bool:
        return all(shop.unit(it)["juju-status"]["current"] == "idle" for it in ("db/0", "web/0"))

    eventually(is_idle, "the units to be idle")


def add_container(shop: Model) -> None:
    """On the machine that is off, so that nothing sets up LXD."""
    shop.run("add-machine", "lxd:2")
    report = {"profile": {"container": "2/lxd/0", "outcome": {"Err": "LXD is not there"}}}
    host = Machine(shop.root(2), shop.client.tmp)
    _, results = host.converse(shop.instance(2)["address"], [{"host": report}])
    assert results == [{"Ok": "done"}], results


def fail_an_upgrade(site: Controller) -> None:
    model = site.add_model("stale")
    model.run("add-machine")
    model.wait()
    # It gives its version, and fails at all else.
    broken, version = site.client.tmp / "agent", site.client.run("--version").stdout.split()[-1]
    source = f"""
        #include <stdio.h>
        int main(int count, char **words) {{
            return words[1][0] != '-' || puts("coven-agent {version}") < 0;
        }}
    """
    subprocess.run(["cc", "-s", "-x", "c", "-o", broken, "-"], input=source, text=True, check=True)
    model.run("upgrade-model", "--agent", broken)
    eventually(lambda: "agent-not-upgraded" in json.dumps(model.status()))
    site.dev_cloud("POST", f"/v1/machines/{model.instance(0)['id']}/stop")


def leave_work_undone(site: Controller, shop: Model) -> None:
    coven = site.client
    shop.run("exec", "--machine", 2, "--background", "true")
    coven.run("check-cloud", "dev", "--probe")

    site.dev_cloud("PUT", "/v1/limits", {"quota": 0})
    full = site.add_model("full")
    full.run("add-machine")
    eventually(lambda: "quota" in json.dumps(full.status()))
    full.run("remove-machine", 0, "--no-prompt")
    eventually(lambda: not full.status()["machines"])
    site.dev_cloud("PUT", "/v1/limits", {})

    stack = {"type": "openstack", "auth-types": ["userpass"], "endpoint": NOWHERE}
    stack["regions"] = {"one": {}}  # type: ignore[assignment]
    remote = {"type": "lxd", "auth-types": ["certificate", "trust-token"], "endpoint": NOWHERE}
    login = {"auth-type": "userpass", "username": "u", "password": "p", "tenant-name": "t"}
    for where in (("-c", NAME), ("--client",)):
        coven.run("add-cloud", "stack", "-f", "-", *where, stdin=clouds(stack=stack))
        given = credentials("stack", {"ops": login})
        coven.run("add-credential", "stack", "-f", "-", "--force", *where, stdin=given)
    coven.run("default-region", "stack", "one")
    coven.run("advertise", "--cloud", "stack", "127.0.0.1:1")
    coven.run("add-cloud", "remote", "-f", "-", "-c", NAME, stdin=clouds(remote=remote))
    token = {"client_name": "c", "fingerprint": "0" * 64, "addresses": [], "secret": "s"}
    encoded = base64.b64encode(json.dumps(token).encode()).decode()
    offered = credentials("remote", {"new": {"auth-type": "trust-token", "trust-token": encoded}})
    coven.fails("add-credential", "remote", "-f", "-", "-c", NAME, stdin=offered)

    # `coven add-relay` would take it all back when the machine fails to start.
    certificate, key = self_signed()
    public = Key(coven, "relay").public.read_text().strip()
    machine = {"config": {}, "constraints": "", "ssh-key": public}
    relay = {
        "cloud": "stack",
        "port": 17071,
        "keys": {"authority": certificate, "certificate": certificate, "key": key},
        "on": {"new": {**machine, "host-key": {"private": "none", "public": public}}},
    }
    status, reply = Api(site, site.account()["token"]).request("POST", "/v1/add-relay", relay)
    assert status == 200, reply


def migrate(other: Controller, site: Controller) -> None:
    """One model leaves. Another arrives, but its machine never calls its new controller."""
    coven = site.client
    site.add_model("gone")
    coven.run("migrate", f"{NAME}:gone", "other", "--cloud", "lent")
    site.models.pop()

    guest = other.add_model("guest")
    guest.run("add-machine")
    guest.wait()
    instance = guest.instance(0)["id"]
    other.kill()
    coven.run("start-controller", "other", env={"COVEN_HALT_AT": "activating"})
    coven.run("migrate", "other:guest", NAME, "--cloud", "annex", "--no-wait")
    eventually(lambda: "halted at activating" in other.log())
    other.dev_cloud("POST", f"/v1/machines/{instance}/stop")
    other.kill()
    other.start()
    eventually(lambda: Model(site, "guest").run("set-model-constraints", "mem=1G"))
    other.stop()
