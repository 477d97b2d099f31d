"""What earlier releases stored still opens, and what they promised still holds."""

import json
import lzma
import re

import pytest

from harness import REPOSITORY, Controller, Model, eventually
from harness.api import Api
from harness.controller import loopback_address
from harness.variants import add_lab, cloud
from released import NAME, PASSPHRASE, RELEASES, interface, records

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.directory.name)

# One listens where the recorded controller did, and the other makes sure that nothing does.
AT_ITS_ADDRESS = pytest.mark.xdist_group("released")

# A restore moves the controller, skips numbers, has relation data seen again, and fails the task
# that was waiting. That last prunes the other operations, once they are two weeks old.
RESTORED = (
    r"registry (info\.addresses|restore|advertised)",
    r" (counters|unit_numbers|ledger|recounts|hosts/\S+\.next)\b",
    r"\.home\.addresses",
    r" (members|app_bags)/\S+\.version",
    r" (operations|tasks|task_logs|task_queues)/",
)


def recorded(release):
    return json.loads(lzma.decompress((release / "records.json.xz").read_bytes()))


def present(controller):
    return records.read(Api(controller, controller.account()["token"]))


@AT_ITS_ADDRESS
def test_a_data_directory_opens_whole_and_its_machines_go_on(release, unchecked):
    coven = unchecked
    site = release.install(coven, "controller.tar.xz")
    site.start()
    records.assert_whole(recorded(release), present(site), *records.UNDER_WAY)
    assert "add-relay" in coven.run("audit-log", "--limit", 1000).stdout

    site.stop()
    release.unpack("machines.tar.xz", coven.data)
    journals = list(site.directory.glob("dev/machines/*/root/*.hooks"))
    assert len(journals) == 2
    for journal in journals:
        journal.write_text("")
    site.start()
    coven.run("update-cloud", "lab", "-f", "-", "-c", NAME, stdin=cloud(site.dev_socket))
    shop = Model(site, "shop")
    site.models.append(shop)

    # These need the relation's data, the unit's own, and a secret of each kind.
    asked = "state-get installed; secret-get --label login password; cat $(resource-get schema)"
    said = shop.run("exec", "--unit", "db/0", asked, "--execution-group", "x").stdout.splitlines()
    assert said == ["yes", "hunter2", "create table orders (id integer);"]
    shop.run("exec", "--unit", "web/0", "true")
    # A machine that has booted runs `start`, and nothing else has changed.
    ran = {hook for journal in journals for hook in journal.read_text().split()}
    assert ran <= {"start", "leader-elected", "update-status"}
    shop.run("update-secret", "licence", "key=second")
    shop.run("config", "web", "title=New")
    shop.run("add-unit", "web")
    for unit in shop.status()["applications"]["web"]["units"]:
        eventually(
            lambda it=unit: shop.unit(it)["workload-status"]["message"] == "New second orders"
        )


@AT_ITS_ADDRESS
def test_a_backup_restores_whole(release, unchecked):
    coven = unchecked
    (coven.home / "passphrase").write_text(PASSPHRASE)
    flags = ("--here", "--listen", f"{loopback_address()}:0", "--passphrase-file", "passphrase")
    coven.run("restore-backup", release / "site.backup", *flags)
    assert (
        "lacks 5 agents"
        in coven.fails("activate-controller", "--no-prompt", "--timeout", "1s").stderr
    )
    site = Controller(coven, NAME)
    records.assert_whole(recorded(release), present(site), *records.UNDER_WAY, *RESTORED)
    shown = Model(site, "shop").json("show-secret", "licence", "--reveal")
    assert [secret["content"]["Data"] for secret in shown.values()] == [{"key": "first"}]


def test_a_client_directory_opens(release, unchecked):
    coven = unchecked
    release.install(coven)
    assert coven.run("switch").stdout == f"{NAME}:admin/shop\n"
    assert coven.json("show-cloud", "stack", "--client")
    assert (
        '"password":"p"'
        in coven.run("credentials", "--client", "--show-secrets", "--format=json").stdout
    )


def test_a_plugin_that_was_built_then_runs(release, controller, coven, charm):
    coven.run("controller-config", "allow-unsigned-plugins=true")
    coven.run("plugin", "add", release / "plugin.wasm", "--allow-unsigned")
    add_lab(controller)
    model = controller.add_model("old", "lab")
    model.run("deploy", charm())
    assert model.wait()["applications"]["app"]["application-status"]["current"] == "active"
    model.destroy()
    assert controller.dev_cloud("GET", "/v1/machines") == {"machines": []}


def test_its_contract_has_not_been_edited(release):
    def code(path):
        return re.sub(r"//.*", "", path.read_text()).split()

    assert code(release / "provider.wit") in map(code, (REPOSITORY / "wit").rglob("*.wit"))


def test_its_commands_flags_routes_and_fields_are_all_there(release, coven):
    promised = set((release / "interface.txt").read_text().splitlines())
    assert {"coven deploy --config", "Deploy.units: integer"} <= promised
    assert sorted(promised - interface.of(coven)) == []
