"""The tools that need no relation, and a hook's environment."""

import re

import yaml

from harness.recorder import Recorder

OPTIONS = {
    "flag": {"type": "boolean", "default": True},
    "ratio": {"type": "float", "default": 0.5},
    "text": {"type": "string", "default": "007"},
    "unset": {"type": "string"},
}


def test_config_state_status_and_ports(model, tmp_path):
    app = Recorder(model, tmp_path, options=OPTIONS, provides={"web": "http", "admin": "http"})
    model.run("deploy", app.charm)
    model.wait()
    blocked = '"message":"-m","status":"blocked","status-data":{}'
    app.check(
        "app/0",
        ("config-get --format=json", '{"flag":true,"job":1,"ratio":0.5,"text":"007"}'),
        ("config-get -a --format json | grep -o '.unset.*'", '"unset":null}'),
        ("config-get flag", "True"),
        ("config-get text -o file && cat file", "007"),
        ("config-get nothing --format=json", "null"),
        ("config-get --colour", "2 ERROR option provided but not defined: --colour"),
        ("state-set a=1 b=2 && echo 'c: 1.10' | state-set --file - && state-delete b", ""),
        ("state-get --format=json", '{"a":"1","c":"1.10"}'),
        ("state-get b --format=json", '""'),
        ("state-get --strict b", '1 ERROR "b" not found'),
        (
            "printf 'big: %04194304d' 0 | state-set --file -",
            "1 ERROR the unit's state would be over 4 MiB",
        ),
        ("status-set --application=False blocked -- -m && status-get", "blocked"),
        ("status-get --include-data --format=json", f"{{{blocked}}}"),
        ("status-set --application waiting all && status-get --application", "waiting"),
        (
            "status-get --application --include-data --format=json",
            '{"application-status":{"message":"all","status":"waiting","status-data":{},'
            f'"units":{{"app/0":{{{blocked}}}}}}}}}',
        ),
        ("application-version-set 1.10", ""),
        ("open-port 80 && open-port 80/TCP && open-port icmp && open-port 1-9/udp", ""),
        ("open-port --endpoints web,admin 443 && close-port --endpoints admin 443", ""),
        ("close-port 1-9/udp && close-port 22", ""),
        ("opened-ports --endpoints", "icmp (*)\n80/tcp (*)\n443/tcp (web)"),
        (
            "open-port 70-90",
            '1 ERROR cannot open 70-90/tcp: port range conflicts with 80/tcp (unit "app/0")',
        ),
        ("open-port --endpoints x 1", '1 ERROR cannot open 1/tcp: the charm has no endpoint "x"'),
        ("relation-set --help | grep -c -e --file", "1"),
        ("relation-get", "2 ERROR no relation id specified"),
        ("relation-list -r 3", '2 ERROR invalid value "3" for option -r: relation not found'),
        ("relation-ids web --format=json", "[]"),
        ("action-get", "1 ERROR not running an action"),
    )
    shown = model.status()["applications"]["app"]
    assert (shown["version"], shown["application-status"]["message"]) == ("1.10", "all")
    assert set(shown["units"]["app/0"]["open-ports"]) == {"icmp", "80/tcp", "443/tcp"}
    app.check(
        "app/0",
        ("state-get c", "1.10"),
        ("opened-ports --format=json", '["icmp","80/tcp","443/tcp"]'),
    )


def test_addresses_goals_and_the_environment(model, tmp_path):
    app = Recorder(model, tmp_path, **{"extra-bindings": {"data": None}})
    model.run("deploy", app.charm)
    model.wait()
    machine = model.instance(0)
    address, juju = machine["address"], f"{machine['root']}/var/lib/juju"
    app.check(
        "app/0",
        ("unit-get private-address", address),
        ("unit-get public-address --format=json", f'"{address}"'),
        ("network-get data --primary-address", address),
        ("network-get data --egress-subnets", f"{address}/32"),
        (
            "network-get data --bind-address --ingress-address --format=json",
            f'{{"bind-address":"{address}","ingress-address":"{address}"}}',
        ),
        ("network-get other", '1 ERROR no network config found for binding "other"'),
        ("pwd", f"{juju}/agents/unit-app-0/charm"),
        (f"{juju}/tools/machine-0/jujud version | cut -d- -f1,2", "3.6.11-ubuntu"),
    )
    network, goals, env = app.run("app/0", "network-get data --format yaml", "goal-state", "env")
    [bound] = yaml.safe_load(network.stdout)["bind-addresses"][0]["addresses"]
    assert bound["value"] == bound["address"] == address
    goals = yaml.safe_load(goals.stdout)
    assert goals["units"]["app/0"]["status"] == "active"
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ", goals["units"]["app/0"]["since"])

    env = dict(line.split("=", 1) for line in env.stdout.splitlines())
    expected = {
        "CHARM_DIR": f"{juju}/agents/unit-app-0/charm",
        "JUJU_API_ADDRESSES": model.controller.address,
        "JUJU_AVAILABILITY_ZONE": machine["zone"],
        "JUJU_DISPATCH_PATH": "hooks/config-changed",
        "JUJU_MACHINE_ID": "0",
        "JUJU_MODEL_NAME": model.name,
        "JUJU_MODEL_UUID": model.uuid,
        "JUJU_PRINCIPAL_UNIT": "",
        "JUJU_VERSION": "3.6.11",
        "HOME": None,
    }
    assert {name: env.get(name) for name in expected} == expected
    assert env["PATH"].startswith(f"{juju}/tools/unit-app-0:")


def test_tools_work_under_a_root_too_long_for_a_socket(coven, charm):
    model = coven.bootstrap("c" * 90).add_model()
    model.run("deploy", charm())
    model.wait()
    assert len(str(model.root(0))) > 108
    assert model.unit("app/0")["workload-status"]["current"] == "active"
