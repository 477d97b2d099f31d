"""Credentials on a controller, and finding them where other tools keep them."""

import pytest

from harness import eventually
from harness.definitions import TIMING, clouds, credentials


def key(value):
    return {"auth-type": "oauth1", "maas-oauth": value}


def stored(coven, *flags):
    """Each credential's attributes, secrets included, by `cloud/name`."""
    (place,) = coven.json("show-credential", "--show-secrets", *flags).values()
    return {
        f"{cloud}/{name}": credential["details"]
        for cloud, named in place.items()
        for name, credential in named.items()
    }


def with_instance(controller):
    model = controller.add_model("prod", "lab", "--config", "cloud-poll-interval=500ms")
    model.run("add-machine")
    model.listed()
    return model


def test_the_life_of_a_credential(maas, lab, coven, snapshot):
    keys = {"good": maas.maas.issue_key("operator"), "wrong": "no:such:hunter2", "cut": "hunter2"}
    for name, value in keys.items():
        (coven.home / f"{name}.yaml").write_text(credentials("lab", {"ops": key(value)}))
    (coven.home / "two.yaml").write_text(
        credentials("lab", {"a": key(maas.key), "b": key(keys["wrong"])})
    )
    results = [
        coven.run("add-model", "prod", "lab"),
        coven.fails("add-credential", "lab", "-f", "good.yaml"),
        coven.fails("add-credential", "lab", "-f", "two.yaml"),
        coven.fails("update-credential", "lab", "ops", "-f", "cut.yaml"),
        coven.fails("update-credential", "lab", "ops", "-f", "wrong.yaml"),
        coven.fails("update-credential", "lab", "opps"),
    ]
    assert stored(coven) == {"lab/ops": {"maas-oauth": maas.key}}
    results.append(coven.run("update-credential", "lab", "ops", "-f", "good.yaml"))
    assert stored(coven) == {"lab/ops": {"maas-oauth": keys["good"]}}
    snapshot(
        *results,
        coven.run("add-credential", "lab", "a", "-f", "two.yaml"),
        coven.fails("add-model", "test", "lab"),
        coven.run("credentials"),
        coven.run("show-credential", "lab", "ops"),
        coven.fails("remove-credential", "lab", "ops"),
        coven.fails("set-credential", "dev", "a"),
        coven.run("set-credential", "lab", "a"),
        coven.run("remove-credential", "lab", "ops"),
        masks=TIMING,
    )
    lab.stop()
    written = [file.read_bytes() for file in lab.directory.rglob("*") if file.is_file()]
    for secret in (maas.key, *keys.values()):
        assert not any(secret.split(":")[-1].encode() in content for content in written)
    lab.start()


def test_a_file_s_default_credential_is_used(maas, lab, coven):
    keys = credentials("lab", {"default-credential": "b", "b": maas.credential()})
    coven.run("add-credential", "lab", "-f-", stdin=keys)
    assert "with credential 'b'" in coven.run("add-model", "prod", "lab").stderr


def test_a_revoked_credential_pauses_provisioning_until_it_is_updated(maas, lab, coven):
    model = with_instance(lab)
    del maas.maas.keys[maas.key]
    revoked, maas.key = maas.key, maas.maas.issue_key("operator")
    eventually(lambda: "coven update-credential lab ops" in model.run("status").stdout)
    assert "rejected: " in coven.run("credentials").stdout
    model.run("add-machine")

    coven.run("update-credential", "lab", "-f-", stdin=credentials("lab", {"ops": key(maas.key)}))
    eventually(lambda: len(maas.instances(model.uuid)) == 2)
    eventually(lambda: not model.status()["problems"])
    assert revoked.split(":")[2] not in model.log() + lab.log()


def test_a_model_is_not_cut_off_from_its_instances(maas, lab, coven, tmp_path):
    model = with_instance(lab)
    other = type(maas)(tmp_path, machines=1)
    other.start()
    try:
        other.maas.keys.update(maas.maas.keys)
        moved = coven.fails("update-cloud", "lab", "-f-", stdin=clouds(lab=other.cloud(other.url)))
    finally:
        other.close()
    assert "shows none of the model's instances" in moved.stderr

    stranger = credentials("lab", {"stranger": key(maas.maas.issue_key("neighbour"))})
    coven.run("add-credential", "lab", "-f-", stdin=stranger)
    assert "shows none" in model.fails("set-credential", "lab", "stranger").stderr


def test_a_silent_cloud_takes_a_new_credential_but_no_update(controller, coven, closed_port):
    entry = {"type": "maas", "endpoint": f"http://{closed_port}/MAAS"}
    coven.run("add-cloud", "-f-", stdin=clouds(lab=entry))
    first, second = (credentials("lab", {"ops": key(value)}) for value in ("a:b:c", "d:e:f"))
    assert "could not be tried" in coven.run("add-credential", "lab", "-f-", stdin=first).stderr
    coven.fails("update-credential", "lab", "-f-", stdin=second)
    assert stored(coven)["lab/ops"] == {"maas-oauth": "a:b:c"}
    coven.run("update-credential", "lab", "--force", "-f-", stdin=second)
    assert stored(coven)["lab/ops"] == {"maas-oauth": "d:e:f"}


def test_the_client_keeps_credentials_privately_and_reads_the_files_they_name(coven):
    (coven.home / "client.crt").write_bytes(b"\xef\xbb\xbfCERT\r\nIFICATE\r\n")
    pair = {"auth-type": "certificate", "client-cert": "~/client.crt", "client-key": "K\nEY\n"}
    adding = ("add-credential", "localhost", "--local", "-f-")
    lost = credentials("localhost", {"me": pair | {"client-key": "hunter/2"}})
    said = coven.fails(*adding, stdin=lost).stderr
    assert '"client-key" names no text file' in said and "hunter" not in said

    coven.run(*adding, stdin=credentials("localhost", {"me": pair}))
    assert (coven.data / "credentials.yaml").stat().st_mode & 0o777 == 0o600
    listed = coven.json("credentials", "--local")["client-credentials"]["localhost"]
    assert listed["cloud-credentials"]["me"]["details"] == {"client-cert": "CERT\nIFICATE\n"}
    coven.run("remove-credential", "localhost", "me", "--local")
    assert coven.files() == []


@pytest.fixture
def home(coven):
    """Writes a file in the user's home. The machine's own OpenStack files are kept out."""
    coven.env["OS_CLIENT_CONFIG_FILE"] = str(coven.home / "os.yaml")
    coven.env["OS_CLIENT_SECURE_FILE"] = str(coven.home / "os-secure.yaml")

    def write(path, text):
        (coven.home / path).parent.mkdir(parents=True, exist_ok=True)
        (coven.home / path).write_text(text)

    return write


def test_autoload_finds_variables_and_each_tool_s_files(coven, home):
    keystone = "http://127.0.0.1:9/identity"
    home(".aws/config", "[default]\nregion = eu-west-1\n[profile cn]\nregion = cn-north-1\n")
    profile = "[{0}]\naws_access_key_id = {0}-id\naws_secret_access_key = {0}-hunter2\n".format
    home(".aws/credentials", profile("default") + profile("cn"))
    auth = {"auth_url": keystone, "username": "bob", "project_name": "web"}
    home("os.yaml", clouds(stack={"auth": auth, "region_name": "one"}))
    home("os-secure.yaml", clouds(stack={"auth": {"password": "hunter2"}}))
    racks = {"type": "maas", "endpoint": "http://127.0.0.1:9/MAAS"}
    home(".local/share/juju/clouds.yaml", clouds(racks=racks))
    home(".local/share/juju/credentials.yaml", credentials("racks", {"ops": key("a:b:hunter2")}))
    said = coven.run("autoload-credentials", "--local", "--no-prompt").stderr
    env = {
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "hunter2",
        "OS_AUTH_URL": f"{keystone}/v3",
        "OS_APPLICATION_CREDENTIAL_ID": "id",
        "OS_APPLICATION_CREDENTIAL_SECRET": "hunter2",
    }
    said += coven.run("autoload-credentials", "--local", "--no-prompt", env=env).stderr

    assert "hunter2" not in said and "--replace would update it" in said
    assert stored(coven, "--local") == {
        "aws/default": {"access-key": "default-id", "secret-key": "default-hunter2"},
        "aws/environment": {"access-key": "id", "secret-key": "hunter2"},
        "aws-china/cn": {"access-key": "cn-id", "secret-key": "cn-hunter2"},
        "racks/ops": {"maas-oauth": "a:b:hunter2"},
        "stack/stack": {"username": "bob", "password": "hunter2", "tenant-name": "web"},
        "stack/environment": {
            "application-credential-id": "id",
            "application-credential-secret": "hunter2",
        },
    }
    assert coven.json("regions", "stack", "--local") == {"one": {"endpoint": keystone}}
    assert "eu-west-1" in coven.run("clouds", "--local").stdout


def test_autoload_asks_before_it_sends_a_secret_to_a_controller(maas, controller, coven, home):
    home(".local/share/juju/clouds.yaml", clouds(lab=maas.cloud(maas.url)))
    keys = credentials("lab", {"a": maas.credential(), "b": maas.credential()})
    home(".local/share/juju/credentials.yaml", keys)
    assert "--no-prompt" in coven.fails("autoload-credentials", "maas").stderr
    coven.run("autoload-credentials", "maas", stdin="n\ny\n")
    assert list(stored(coven)) == ["lab/b"]

    home(".local/share/juju/clouds.yaml", clouds(lab=maas.cloud("http://127.0.0.1:9")))
    assert "is not the one" in coven.run("autoload-credentials", "maas", "--no-prompt").stderr
    assert list(stored(coven)) == ["lab/b"]
