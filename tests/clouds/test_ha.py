"""A controller of several nodes, on real etcd and a real S3 server."""

import json
import os
import subprocess

import pytest

from harness import REPOSITORY, Controller, Model, eventually
from harness.controller import loopback_address
from harness.upkeep import Workloads, rebuilt
from harness.users import Users
from harness.variants import Key, add_lab, variant
from rigs.ha.cluster import SECRETS, Cluster, Servers
from rigs.ha.etcd import Etcd

WORD = {"word": {"type": "string", "default": "first"}}
SAY = 'status-set active "$(config-get word)"'


@pytest.fixture
def servers(tmp_path):
    with Servers(tmp_path) as servers:
        yield servers


@pytest.fixture
def secure_servers(tmp_path):
    with Servers(tmp_path, secure=True) as servers:
        yield servers


def reword(model, word):
    model.run("config", "app", f"word={word}")
    model.wait()
    assert model.unit("app/0")["workload-status"]["message"] == word


def deployed(controller, charm, tmp_path):
    workloads = Workloads(tmp_path)
    model = controller.add_model()
    hooks = {"install": workloads.start, "start | config-changed": SAY}
    model.run("deploy", charm(hooks=hooks, options=WORD, provides={"db": "sql"}))
    model.wait()
    return model, workloads


def test_the_store_keeps_the_same_promises_on_etcd(servers):
    """Runs the Rust tests that need servers. `make debug` has built them."""
    blobs = {"url": "s3://blobs", "endpoint": f"http://{servers.s3.address}"}
    blobs |= {"access-key": SECRETS["AWS_ACCESS_KEY_ID"]}
    blobs |= {"secret-key": SECRETS["AWS_SECRET_ACCESS_KEY"]}
    places = json.dumps({"etcd": {"endpoints": servers.etcd.urls}, "blobs": blobs})
    tested = ["--locked", "--workspace", "--exclude", "coven-bench", "--lib"]
    done = subprocess.run(
        ["cargo", "test", *tested, "--", "--ignored", "tests::shared"],
        cwd=REPOSITORY,
        env={**os.environ, "COVEN_TEST_SERVERS": places},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "tests::shared::" in done.stdout, done.stdout + done.stderr


def test_a_live_controller_becomes_three_nodes_and_outlives_its_first(
    secure_servers, coven, controller, charm, tmp_path
):
    first, workloads = deployed(controller, charm, tmp_path)
    first.run("add-secret", "password", "word=sesame")
    cluster = Cluster(controller)
    cluster.enable(secure_servers, "-n", 3)
    stored = secure_servers.etcd.ctl("get", "--prefix", "/coven/")
    assert "sesame" not in stored and "password" not in stored and "/head" in stored

    # A plugin that is added through one node runs on all.
    vendor = Key(coven, "vendor")
    coven.run("plugin", "trust", vendor.public)
    coven.run("plugin", "add", vendor.sign(variant(coven.home, "1.0.0")))
    add_lab(controller)
    second, third = controller.add_model(None, "lab"), controller.add_model(None, "lab")
    nodes = cluster.spread()
    assert [len(node["models"]) for node in nodes.values()] == [1, 1, 1]
    assert [node["ha-primary"] for node in nodes.values()] == [True, False, False]
    addresses = [node["addresses"][0] for node in nodes.values()]
    assert controller.account()["addresses"] == addresses
    for number in nodes:
        for model in controller.models:
            path = f"/v1/models/{model.uuid}/status"
            assert cluster.api(number).request("POST", path, {})[1]["model"]["name"] == model.name
    forged = json.dumps({"token": "guess", "key": None, "from": None, "cut-off": False})
    for path in ("/v1/show-peer-outlines", f"/v1/models/{third.uuid}/status"):
        assert cluster.api(1, "guess").request("POST", path, {}, coven_referral=forged)[0] == 401

    # An upload to one node is deployed on another, and an offer is consumed across them.
    with Users(controller) as users:
        bob = users.add("bob")
        coven.run("grant", "bob", "write", second.name)
        web = charm("web", requires={"db": "sql"})
        bob.run("deploy", web, "-m", f"admin/{second.name}")
    coven.run("offer", f"{first.name}.app:db")
    second.run("integrate", "web", f"admin/{first.name}.app")
    eventually(lambda: "db-relation-joined" in web.hooks("web/0"), "the offer's unit to join")
    third.run("add-machine")
    third.wait()
    assert {"deploy", "add-machines"} <= {each["call"] for each in coven.json("audit-log")}

    cluster.kill(0)
    reword(first, "without node 0")
    assert [node["status"] for node in cluster.spread().values()] == ["down", "up", "up"]
    assert "sesame" in first.run("show-secret", "password", "--reveal").stdout
    coven.run("remove-controller-node", 0)
    assert list(cluster.nodes()) == [1, 2] and not (cluster.state(0) / "cluster.json").exists()
    listen = ("--listen", f"{loopback_address()}:0")
    astray = coven.fails("join-controller", *listen, "--advertise", f"{loopback_address()}:1")
    assert "check its address" in astray.stderr and list(cluster.nodes()) == [1, 2]
    coven.run("join-controller", *listen)
    audited = coven.json("audit-log")
    coven.run("remove-controller-node", 1)
    assert coven.json("audit-log")[:-1] == audited
    assert [node["status"] for node in cluster.spread().values()] == ["up", "up"]
    reword(first, "on nodes 2 and 4")
    workloads.assert_untouched("app/0")

    logs = [log.read_text() for log in controller.directory.rglob("*.log") if "dev" not in log.name]
    assert not [secret for secret in SECRETS.values() if " " in secret and secret in "".join(logs)]
    coven.run("destroy-controller", "dev", "--destroy-all-models", "--no-prompt", "--force")
    assert (secure_servers.etcd.stored(), secure_servers.s3.objects(), coven.files()) == (
        [],
        [],
        [],
    )


def test_a_kill_in_any_phase_of_the_move_leaves_one_store(
    servers, coven, controller, charm, tmp_path
):
    model, workloads = deployed(controller, charm, tmp_path)
    cluster = Cluster(controller)
    for phase in ("ha-blobs", "ha-frozen", "ha-copied", "ha-marked"):
        controller.stop()
        coven.run("start-controller", env={"COVEN_HALT_AT": phase})
        model.run("config", "app", f"word=before {phase}")
        with coven.start("enable-ha", *servers.flags(), env=SECRETS) as command:
            eventually(lambda phase=phase: f"halted at {phase}" in controller.log(), phase)
            command.kill()
        controller.kill()
        controller.start()
        eventually(lambda: coven.attempt("models").returncode == 0, "the controller")
        assert model.run("config", "app", "word").stdout.strip() == f"before {phase}"
        assert list(cluster.nodes()) == ([0] if phase == "ha-marked" else [])
        reword(model, f"after {phase}")
    assert len({key.split("/")[2] for key in servers.etcd.stored()}) == 1
    assert len({name.split("/")[1] for name in servers.s3.objects()}) == 1
    assert "1 node" in cluster.enable(servers).stderr
    workloads.assert_untouched("app/0")


def test_bad_settings_are_refused_and_change_nothing(secure_servers, coven, controller, snapshot):
    etcd, flags = secure_servers.etcd, secure_servers.flags()

    def swapped(old, new):
        return [new if flag == old else flag for flag in flags]

    results = [
        coven.fails("enable-ha", "-n", 3),
        coven.fails("join-controller", "--listen", "127.0.0.1:0"),
        coven.fails("enable-ha", "--etcd", "etcd.example:2379", "--blobs", "s3://b", env=SECRETS),
        coven.fails("enable-ha", "--etcd", etcd.urls[0], "--blobs", "bucket", env=SECRETS),
        coven.fails("enable-ha", "--etcd", etcd.urls[0], "--blobs", "s3://b"),
    ]
    snapshot(*results)
    for arguments, environment, words in [
        (flags, {"COVEN_ETCD_PASSWORD": "wrong"}, "invalid user ID or password"),
        (swapped(etcd.file("ca.pem"), etcd.file("stranger.pem")), {}, "certificate"),
        (swapped(flags[1], f"https://{loopback_address()}:1"), {}, "cannot reach a quorum"),
        (flags, {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        (swapped("s3://blobs/site", "s3://other"), {}, "NoSuchBucket"),
    ]:
        said = coven.fails("enable-ha", *arguments, env=SECRETS | environment).stderr
        assert words in said and "the controller stays as it was" in said
    assert Cluster(controller).nodes() == {} and etcd.stored() == []
    controller.add_model()

    # One member with the wrong certificate is only a member that is down.
    stranger = Etcd(coven.tmp / "stranger", size=1, secure=True)
    try:
        stranger.start()
        urls = ",".join([*stranger.urls, *etcd.urls])
        coven.run("enable-ha", *swapped(flags[1], urls), env=SECRETS)
        controller.add_model()
    finally:
        stranger.close()


def test_without_a_quorum_commands_say_so_and_workloads_run_on(
    servers, coven, controller, charm, tmp_path
):
    model, workloads = deployed(controller, charm, tmp_path)
    cluster = Cluster(controller)
    cluster.enable(servers, "-n", 2)
    servers.etcd.kill_member(0)
    reword(model, "with two members")

    servers.etcd.kill_member(1)
    for command in (("status",), ("config", "app", "word=lost")):
        assert "cannot reach a quorum of etcd" in model.fails(*command).stderr
    # Even a node that starts meanwhile can say why.
    cluster.kill(1)
    controller.start()
    for api in (cluster.api(0), cluster.api(1)):
        status, refusal = api.request("GET", "/readyz")
        assert status == 503 and "quorum" in refusal["message"]
        assert api.request("GET", "/healthz")[0] == 200
    workloads.assert_untouched("app/0")

    servers.etcd.start_member(0)
    for api in (cluster.api(0), cluster.api(1)):
        eventually(lambda api=api: api.request("GET", "/readyz")[0] == 200, "the node to be ready")
    assert model.run("config", "app", "word").stdout.strip() == "with two members"
    reword(model, "back")


def test_a_node_serves_nothing_from_memory_once_etcd_has_lost_it(servers, coven, controller):
    controller.add_model()
    Cluster(controller).enable(servers)
    blobs = servers.s3.objects()
    servers.etcd.ctl("del", "--prefix", "/coven/")
    eventually(
        lambda: "etcd holds nothing" in coven.attempt("add-user", "bob").stderr, "the reason"
    )
    assert (servers.etcd.stored(), servers.s3.objects()) == ([], blobs)
    killed = coven.run("kill-controller", "dev", "--no-prompt")
    assert "its data stays in etcd and S3" in killed.stderr


def test_a_cluster_is_upgraded_takes_and_gives_models_and_is_restored(
    servers, coven, controller, charm, tmp_path
):
    other = coven.bootstrap("other")
    model, workloads = deployed(other, charm, tmp_path)
    controller.add_model("resident")
    cluster = Cluster(controller)
    cluster.enable(servers, "-n", 2)
    for source, target in ((other, controller), (controller, other), (other, controller)):
        coven.run("migrate", model.full_name, target.name, "--cloud", "lent")
        source.models.remove(model)
        target.models.append(model := Model(target, model.name))
        cluster.spread()
        reword(model, f"on {target.name}")

    program = rebuilt("coven", tmp_path)
    agent = rebuilt("coven-agent", tmp_path)
    coven.run("upgrade-controller", "-c", "dev", "--binary", program, "--agent", agent)
    for node in (0, 1):
        assert os.stat(f"/proc/{cluster.pid(node)}/exe").st_size == program.stat().st_size

    (passphrase := tmp_path / "passphrase").write_text("correct horse\n")
    secret = ("--passphrase-file", passphrase)
    backup = coven.home / coven.run("create-backup", "-c", "dev", *secret).stdout.strip()
    address = controller.address
    controller.stop()
    coven.run("restore-backup", backup, "--here", "--listen", address, *secret)
    coven.run("activate-controller", "dev", "--no-prompt")
    assert Cluster(Controller(coven, "dev")).nodes() == {}
    reword(model, "restored")
    cluster.enable(servers, "-n", 2)
    assert list(cluster.spread()) == [0, 1]
    reword(model, "in a second cluster")
    workloads.assert_untouched("app/0")
