"""Relays, for a controller that real NAT hides from the machines of a MAAS."""

import json
import os
import socket
import ssl
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from clouds.nat import NODES
from harness import PATIENCE, eventually, processes
from harness.problems import problems, until_clear
from rigs.ha.cluster import Cluster, Servers

HOST = "198.51.100.200"
PORT = 17071
HOME = "var/lib/coven-relay"
TITLED = {
    "options": {"title": {"type": "string", "default": "none"}},
    "hooks": {"start | config-changed": 'status-set active "$(config-get title)"'},
}


def on_host(site, *flags):
    return ("add-relay", site.cloud.name, "--to", f"ssh:{HOST}", "--private-key", site.key, *flags)


def relays_on(root):
    return [each.pid for each in processes.under(root) if each.arguments[1:] == ("relay",)]


def retitle(model, title):
    model.run("config", "app", f"title={title}")

    def shown():
        units = model.status()["applications"]["app"]["units"].values()
        return {unit["workload-status"].get("message") for unit in units} == {title}

    eventually(shown, f"every unit to show {title}")


def test_a_relay_gets_through_nat_and_follows_the_controller(site, charm):
    coven, cloud = site.coven, site.cloud
    with coven.start("check-cloud", cloud.name, "--probe", "--config", "agent-timeout=1s") as check:
        probe = site.adopt("probe-")
        verdict, _ = check.communicate(timeout=PATIENCE * 1.5)
    assert check.returncode == 1
    assert "unreachable: the instance cannot reach the controller" in verdict
    assert "10.0.8.5:17070" in verdict and "no route" in verdict and "coven add-relay" in verdict
    probe.ended()

    # Machine 0 takes no key of ours, and so cannot be rescued.
    model = cloud.add_model("--config", "agent-timeout=1s")
    model.run("deploy", app := charm(**TITLED))
    eventually(lambda: problems(model) == {"no-route": ["0"]})
    (coven.root / "bin/config").write_text(
        f"IdentityFile {site.key}\n" + (coven.root / "bin/config").read_text()
    )
    model.run("add-ssh-key", site.public_key)
    model.run("add-unit", "app")
    eventually(lambda: problems(model) == {"no-route": ["0", "1"]})
    for machine in model.booter.machines.values():
        eventually((machine.root / "etc/ssh/sshd.pid").exists)
    rescued = model.status()["machines"]["1"]["instance-id"]

    own, said = site.add_relay()
    assert f'Told machine 1 of model "{model.name}" of the relay' in said
    assert f"`coven retry-provisioning -m {model.name} 0`" in said
    eventually(lambda: problems(model) == {"no-route": ["0"]})
    eventually(lambda: "`coven retry-provisioning 0`" in model.status()["problems"][0]["next"])
    model.run("model-config", "agent-timeout=1h")
    model.run("retry-provisioning", 0)
    assert until_clear(model)["applications"]["app"]["application-status"]["current"] == "active"
    assert model.converge(2)["1"].id == rescued
    address = own.converge(1)["0"].addresses[0]
    eventually(
        lambda: [(r["connected"], r["machines"]) for r in coven.json("relays")] == [(True, 2)]
    )
    assert f"{address}:{PORT}" in coven.run("relays").stdout

    site.roam()
    retitle(model, "after-the-move")

    # Without --force, the units' last hooks need the relay to outlast them.
    coven.run("destroy-controller", "dev", "--no-prompt", "--destroy-all-models")
    assert "remove" in app.hooks("app/0") and "remove" in app.hooks("app/1")
    assert site.rig.leftovers(model.uuid) == site.rig.leftovers(own.uuid) == []


def test_a_large_charm_crosses_the_link_once(site, charm, tmp_path):
    size = 200_000_000
    source = charm(hooks={"install": f'[ "$(wc -c <payload)" = {size} ]'})
    packed = tmp_path / "large.charm"
    with zipfile.ZipFile(packed, "w") as archive:
        for file in source.path.iterdir():
            archive.write(file, file.name)
        archive.writestr("payload", os.urandom(size // 100) * 100)
    host = site.ssh_host(HOST)
    site.coven.run(*on_host(site))
    model = site.cloud.add_model()
    model.run("add-machine", "-n", 5)
    model.converge(5)

    before = site.home.bytes_sent(site.uplink)
    model.run("deploy", packed, "-n", 5, "--to", "0,1,2,3,4")
    units = model.wait()["applications"]["app"]["units"].values()
    assert [unit["workload-status"]["current"] for unit in units] == ["active"] * 5
    assert size < site.home.bytes_sent(site.uplink) - before < size * 1.5
    packed.unlink()

    model.destroy("--force")
    assert "has a relay" in site.coven.fails("remove-cloud", site.cloud.name, "-c", "dev").stderr
    site.coven.run("remove-relay", site.cloud.name)
    assert not (host.root / HOME).exists()
    assert "coven-relay" not in (host.root / "etc/rc.local").read_text()
    eventually(lambda: not relays_on(host.root), "the relay to end")
    assert site.coven.json("relays") == []


def memory_of(pid):
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access = line.split()[:2]
            start, end = (int(part, 16) for part in span.split("-"))
            if access.startswith("rw"):
                with suppress(OSError):
                    parts.append(os.pread(memory.fileno(), end - start, start))
    return b"".join(parts)


def exchange(site, name, authority, message, identity=None):
    """Sends bytes to the relay's port inside TLS, and gives the start of the answer."""
    context = ssl.create_default_context(cadata=authority)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if identity:
        context.load_cert_chain(identity)
    with site.host(HOST).entered():
        plain = socket.create_connection((HOST, PORT), PATIENCE)
    with plain, context.wrap_socket(plain, server_hostname=name) as connection:
        connection.sendall(message)
        return connection.recv(4096)


def test_a_relay_can_neither_read_nor_forge(site, charm, tmp_path):
    host = site.ssh_host(HOST)
    site.coven.run(*on_host(site))
    model = site.cloud.add_model()
    model.run("deploy", charm(**TITLED))
    model.wait()
    secret = os.urandom(16).hex()
    retitle(model, secret)
    (machine,) = model.booter.machines.values()
    token = json.loads((machine.root / "var/lib/coven/enrolment.json").read_text())["token"]
    keys = json.loads((host.root / HOME / "relay.json").read_text())["keys"]

    # It has carried the token and the config, and knows neither.
    (relay,) = relays_on(host.root)
    known = memory_of(relay) + b"".join(
        file.read_bytes() for file in (host.root / HOME).rglob("*") if file.is_file()
    )
    assert keys["key"].splitlines()[1].encode() in memory_of(relay)
    assert secret.encode() not in known and token.encode() not in known

    # Its key does not make it an agent, even with that agent's token.
    identity = tmp_path / "relay.pem"
    identity.write_text(keys["certificate"] + keys["key"])
    request = (
        "GET /v1/agent/connect HTTP/1.1\r\nhost: coven-controller\r\nconnection: upgrade\r\n"
        f"upgrade: coven-agent/1\r\nauthorization: Bearer {model.uuid}.0.{token}\r\n\r\n"
    ).encode()
    authority = site.controller.account()["ca-certificate"]
    answer = exchange(site, "coven-controller", authority, request, identity)
    assert answer.split()[1] in (b"401", b"403"), answer

    # Nor does it take orders from a stranger.
    for message, refusal in [
        ({"control": "any"}, b"only the controller"),
        ("retire", b"only the controller"),
        ({"fetch": {"token": token}}, b"no such grant"),
    ]:
        text = json.dumps(message).encode()
        assert refusal in exchange(
            site, "coven-relay", keys["authority"], len(text).to_bytes(2) + text
        )

    # A charm that it has altered is not used.
    (cached,) = (host.root / HOME / "cache").iterdir()
    cached.write_bytes(cached.read_bytes()[::-1])
    model.run("add-unit", "app", "--to", 0)
    model.wait()
    eventually(lambda: "the relay did not supply" in model.log())

    # No agent takes it for the controller.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity)
    with site.host(HOST).entered():
        impostor = socket.create_server((HOST, 0))
    with impostor:
        divert = f"ip saddr {NODES} tcp dport {PORT} dnat to {HOST}:{impostor.getsockname()[1]}"
        rules = site.host(HOST).add_rules("prerouting", divert, kind="nat")
        processes.kill(relay)
        impostor.settimeout(PATIENCE)

        def is_refused():
            with impostor.accept()[0] as agent, pytest.raises(OSError) as failure:
                context.wrap_socket(agent, server_side=True)
            # The authority has the controller's name, so it is the signature that gives it away.
            return "alert decrypt error" in str(failure.value)

        eventually(is_refused, "the agent to refuse the relay's certificate")
        site.host(HOST).remove_rules(rules)
    retitle(model, "after-a-restart")

    # The controller takes its relay along. The host goes too, so a file outside it bears witness.
    uninstall = host.root / HOME / "uninstall"
    uninstall.write_text(f"{uninstall.read_text()}touch {tmp_path}/uninstalled\n")
    site.coven.run("destroy-controller", "dev", "--no-prompt", "--destroy-all-models")
    assert (tmp_path / "uninstalled").exists()


def test_a_relay_that_fails_says_why_and_leaves_nothing(site):
    coven, cloud, host = site.coven, site.cloud.name, site.ssh_host(HOST)
    # Nothing boots this machine.
    assert "timed out waiting for" in coven.fails("add-relay", cloud, "--timeout", "2s").stderr
    assert coven.json("models")["models"] == []

    with site.host(HOST).entered():
        squatter = socket.create_server((HOST, PORT))
    with squatter:
        assert f"cannot listen on port {PORT}" in coven.fails(*on_host(site)).stderr
    assert not (host.root / HOME).exists()
    assert coven.json("relays") == []

    coven.run(*on_host(site))
    assert "has a relay already" in coven.fails(*on_host(site)).stderr
    other = ("add-relay", "dev", "--to", f"ssh:{HOST}", "--private-key", site.key)
    assert "runs a relay already" in coven.fails(*other).stderr

    block = site.router.add_rules("forward", f"tcp dport {PORT} reject with tcp reset")
    refused = f"{HOST}:{PORT}: cannot connect: Connection refused"
    eventually(lambda: refused in coven.run("relays").stdout)
    assert "--force" in coven.fails("remove-relay", cloud).stderr
    host.reboot()
    site.router.remove_rules(block)
    eventually(lambda: coven.json("relays")[0]["connected"])

    site.router.add_rules("forward", f"tcp dport {PORT} reject with tcp reset")
    assert f"/{HOME}/uninstall" in coven.run("remove-relay", cloud, "--force").stderr
    assert coven.json("relays") == []


def test_a_clusters_next_primary_dials_the_relay(site, charm, tmp_path):
    cluster = Cluster(site.controller)
    with site.home.entered():
        servers = Servers(tmp_path).__enter__()
    with ExitStack() as stack:
        stack.push(servers)
        cluster.enable(servers, "-n", 2)
        site.add_relay()
        model = site.cloud.add_model()
        model.run("deploy", charm(**TITLED))
        until_clear(model)
        assert cluster.nodes()[0]["ha-primary"]
        cluster.kill(0)
        retitle(model, "through the second node")
