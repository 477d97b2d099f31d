"""Deploying from a stand-in for Charmhub, and the commands that ask it directly."""

import contextlib
import hashlib
import ssl
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest
import yaml

from harness import PATIENCE, REPOSITORY, eventually
from harness.certificates import self_signed
from rigs.charmhub.store import Charmhub
from rigs.rig import Reply
from rigs.web import Listener, converse, json_reply

DATA = {"data": {"type": "file", "filename": "data.txt"}}
JAMMY, NOBLE = "ubuntu@22.04", "ubuntu@24.04"


@pytest.fixture
def shop(model, charmhub):
    """A model whose store is the stand-in."""
    model.run("model-config", f"charmhub-url={charmhub.url}")
    return model


def publish(charmhub, charm, *bases, **options):
    """A revision that differs from the last, and so has to be downloaded."""
    (charm.path / "build").write_text(f"{charmhub.url} {len(charmhub.blobs)}")
    listed = [
        {"name": "ubuntu", "channel": base[-5:], "architectures": ["amd64"]} for base in bases
    ]
    (charm.path / "manifest.yaml").write_text(yaml.safe_dump({"bases": listed}))
    return charmhub.publish(charm, **options)


def origin(model, name):
    app = model.status()["applications"][name]
    return app["charm-rev"], app["charm-channel"], app["base"]["channel"]


def test_a_charm_comes_from_its_channel_with_its_resources(shop, charmhub, charm):
    start = {"start|upgrade-charm": 'status-set active "$(cat "$(resource-get data)")"'}
    db = charm("db", hooks=start, resources=DATA)
    publish(charmhub, db, JAMMY, resources={"data": b"first"})
    publish(charmhub, db, "ubuntu@20.04")
    publish(charmhub, db, NOBLE, channel="14/edge", resources={"data": b"second"})

    said = shop.run("deploy", "db").stderr
    assert f'charm-hub charm "db", revision 1 in channel latest/stable on {JAMMY}' in said
    app = shop.wait()["applications"]["db"]
    assert (app["charm"], app["charm-origin"], app["charm-name"]) == ("db", "charmhub", "db")
    assert app["units"]["db/0"]["workload-status"]["message"] == "first"
    assert "latest/stable" in shop.run("status").stdout

    for name, flags, expected in [
        ("older", ("--base", "ubuntu@20.04"), (2, "latest/stable", "20.04")),
        ("focal", ("--series", "focal"), (2, "latest/stable", "20.04")),
        ("edge", ("--channel", "14/edge"), (3, "14/edge", "24.04")),
        ("closed", ("--channel", "beta"), (1, "latest/beta", "22.04")),
        ("pinned", ("--revision", 2, "--resource", "data=2"), (2, "latest/stable", "20.04")),
        ("forced", ("--base", NOBLE, "--force"), (1, "latest/stable", "24.04")),
    ]:
        shop.run("deploy", "ch:db", name, "-n", 0, *flags)
        assert origin(shop, name) == expected

    assert "already up-to-date" in shop.run("refresh", "db").stderr
    assert "Applied the settings" in shop.run("refresh", "db", "--trust").stderr
    assert shop.json("config", "db", "trust") is True
    publish(charmhub, db, JAMMY, resources={"data": b"third"})
    shop.run("refresh", "db")
    shop.wait()
    assert origin(shop, "db") == (4, "latest/stable", "22.04")
    assert shop.unit("db/0")["workload-status"]["message"] == "third"
    assert sorted(charmhub.downloads()) == sorted(charmhub.blobs)


def test_deploys_at_the_same_time_share_one_download(shop, charmhub, charm):
    publish(charmhub, charm("db"), NOBLE)
    release = threading.Event()

    def hold(request):
        if request.target.startswith("/cdn/"):
            release.wait(PATIENCE)

    charmhub.intercept = hold
    with contextlib.ExitStack() as stack:
        command = ("deploy", "-m", shop.full_name, "-n", 0, "db")
        deploys = [stack.enter_context(shop.client.start(*command, name)) for name in "ab"]
        stack.callback(release.set)
        for deploy in deploys:
            assert deploy.stderr.readline() == 'Downloading charm "db"\n'
        # Each asks twice whether it is a bundle, and twice for the charm.
        eventually(lambda: sum(each.method == "POST" for each in charmhub.requests) >= 8)
        release.set()
        assert [deploy.wait(PATIENCE) for deploy in deploys] == [0, 0]
    assert len(charmhub.downloads()) == 1


def test_what_cannot_be_deployed_is_explained(shop, charmhub, charm, snapshot):
    db = charm("db", resources=DATA)
    publish(charmhub, db, JAMMY, NOBLE, channel="14/stable", resources={"data": b"x"})
    publish(charmhub, db, NOBLE, channel="16/edge")
    charmhub.publish(charm("arm"), bases=[f"{NOBLE}:arm64"])
    charmhub.publish(charm("pod", containers={"web": {"resource": "image"}}))
    results = [
        shop.fails("deploy", *arguments)
        for arguments in [
            ("nothing",),
            ("db",),
            ("db", "--channel", "16/edge", "--base", JAMMY),
            ("db", "--channel", "14/stabel"),
            ("db", "--revision", 9),
            ("arm",),
            ("pod",),
            (db, "--channel", "edge"),
        ]
    ]
    assert charmhub.downloads() == []
    results.append(shop.fails("deploy", "db", "--channel", "14", "--resource", "data=7"))
    shop.run("model-config", "--reset", "charmhub-url")
    # A download is mentioned only if it lasts.
    snapshot(*results, shop.fails("deploy", "db"), masks={r"! Downloading .*\n": ""})
    assert shop.status()["applications"] == {}


def test_a_faulty_store_leaves_nothing_behind(shop, charmhub, charm):
    publish(charmhub, charm("db"), NOBLE)
    [blob] = charmhub.blobs.values()
    for path, reply, why in [
        ("/cdn", Reply(200, body=b"x" * blob.size), "the store promised"),
        ("/cdn", Reply(200, body=blob.content[:-1]), f"not the {blob.size} bytes"),
        ("/cdn", Reply(200, body=blob.content + b"x"), f"not the {blob.size} bytes"),
        ("/cdn", Reply(403), "answered 403"),
        ("/api", Reply(302, {"Location": "/api"}), "redirects more than 5 times"),
        ("/v2", Reply(200, body=b"<html>"), "cannot be read"),
        ("/v2", Reply(200, body=b" " * (17 << 20)), "over 16 MiB"),
        ("/v2", json_reply({"results": []}), "gave no answer"),
        ("/v2", json_reply({"error-list": [{"code": "x", "message": "\x1b[2J"}]}), "\\u{1b}[2J"),
    ]:
        charmhub.intercept = lambda it, path=path, reply=reply: it.target.startswith(path) and reply
        assert why in shop.fails("deploy", "db", "-n", 0).stderr
        assert why in shop.client.fails("download", "db", "--charmhub-url", charmhub.url).stderr
    assert shop.status()["applications"] == {}
    assert not list(shop.client.home.glob(".tmp*")) + list(shop.client.home.glob("db_*"))

    busy = [Reply(503)]
    charmhub.intercept = lambda request: busy and busy.pop()
    shop.run("deploy", "db", "-n", 0)


def test_the_store_is_browsed_with_no_controller(coven, charmhub, charm, snapshot):
    options = {"port": {"type": "int", "default": 5432}}
    db = charm("db", options=options, provides={"db": "sql"}, resources=DATA, tags=["databases"])
    publish(charmhub, db, JAMMY, NOBLE, resources={"data": b"rows"})
    publish(charmhub, db, NOBLE, channel="14/edge")
    charmhub.publish_bundle("db-site", "applications: {db: {charm: db}}")
    coven.env["CHARMHUB_URL"] = charmhub.url
    snapshot(
        coven.run("find", "db"),
        coven.run("find", "--type", "bundle"),
        coven.run("find", "nothing"),
        coven.run("info", "db", "--config"),
        coven.run("info", "db-site"),
        coven.fails("info", "nothing"),
        coven.run("charm-resources", "db"),
        coven.run("download", "db", "--resources"),
        masks={r" +[\d.]+ k?B": " [SIZE]", r" +Size": " Size"},
    )
    assert (coven.home / "resource_data_r1_data.txt").read_bytes() == b"rows"
    digest = hashlib.sha256((coven.home / "db_r1.charm").read_bytes()).hexdigest()
    assert digest == charmhub.packages["db"].revisions[0].blob.sha256

    info = coven.json("info", "db", "--base", JAMMY)
    assert info["tracks"] == ["latest"]
    assert info["charm"]["config"] == {"options": options}
    assert [each["name"] for each in coven.json("find", "--category", "databases")] == ["db"]
    with coven.start("download", "db", "-", "--channel", "14/edge") as piped:
        assert piped.stdout.buffer.read() == charmhub.packages["db"].revisions[1].blob.content


def test_a_sites_authority_and_proxy_are_used(model, charm, tmp_path):
    certificate, key = self_signed()
    (pem := tmp_path / "site.pem").write_text(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with contextlib.closing(Charmhub(tls=tls)) as store:
        publish(store, charm("db"), NOBLE)
        model.run("model-config", f"charmhub-url={store.url}")
        assert "ca-certificates" in model.fails("deploy", "db").stderr
        model.run("model-config", f"ca-certificates={certificate}")
        model.run("deploy", "db", "-n", 0)

    hosts = []

    def forward(request):
        hosts.append(urlsplit(request.target).hostname)
        return json_reply({"results": []})

    with contextlib.closing(Listener(("127.0.0.1", 0), lambda it: converse(it, forward))) as proxy:
        # Plain loopback is never proxied, and this spelling of it could reach nothing else.
        env = {"HTTP_PROXY": "http://{}:{}".format(*proxy.address)}
        model.client.run("find", "--charmhub-url", "http://[::ffff:127.0.0.1]:1", env=env)
    assert hosts == ["::ffff:7f00:1"]


def test_the_stand_in_serves_a_directory(coven, charm):
    db = charm("db", resources=DATA)
    (db.path.parent / "db.resources").mkdir()
    (db.path.parent / "db.resources/data").write_text("rows")
    command = [sys.executable, "-m", "rigs.charmhub", db.path.parent]
    with subprocess.Popen(command, cwd=REPOSITORY / "tests", stdout=subprocess.PIPE) as store:
        try:
            url = store.stdout.readline().decode().strip()
            [resource] = coven.json("charm-resources", "db", "--charmhub-url", url)
        finally:
            store.kill()
    assert (resource["name"], resource["revision"], resource["size"]) == ("data", 1, 4)
