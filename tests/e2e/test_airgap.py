"""`coven airgap export` and `import`."""

import io
import tarfile

import pytest

from harness.client import BIN
from harness.variants import Key, add_lab, digest, variant


@pytest.fixture
def release(coven):
    return Key(coven, "release")


def export(coven, key, *content):
    coven.run("airgap", "export", "site.tar", "--key", key.private, *content)
    return coven.home / "site.tar"


def rewritten(archive, edit):
    """A copy, after `edit` has changed a dictionary of its files."""
    with tarfile.open(archive) as tar:
        files = {each.name: tar.extractfile(each).read() for each in tar}
    edit(files)
    copy = archive.with_name("copy.tar")
    with tarfile.open(copy, "w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return copy


def test_what_is_imported_is_used(controller, coven, release, charm):
    plugin, agent = release.sign(variant(coven.home, "1.0.0")), coven.home / "agent"
    agent.write_bytes((BIN / "coven-agent").read_bytes() + b"the site's own build")
    archive = export(coven, release, "--plugin", plugin, "--agent", agent, "--charm", charm("db"))
    coven.run("plugin", "trust", release.public)
    coven.run("airgap", "import", archive)
    coven.run("airgap", "import", archive)
    controller.kill()
    controller.start()

    add_lab(controller)
    model = controller.add_model("trial", "lab")
    assert 'did you mean "db"?' in model.fails("deploy", "dbs").stderr
    assert "Charmhub" in model.fails("deploy", "postgresql").stderr
    model.run("deploy", "db", "store")
    model.wait()
    assert model.unit("store/0")["workload-status"]["current"] == "active"
    assert digest(model.root(0) / "var/lib/coven/coven-agent") == digest(agent)


def test_an_import_is_all_or_nothing(controller, coven, release, charm):
    stranger, model = Key(coven, "stranger"), controller.add_model()
    good = release.sign(variant(coven.home, "1.0.0"))
    other = stranger.sign(variant(coven.home, "1.0.0", name="draft"))
    archive = export(coven, release, "--plugin", good, "--plugin", other, "--charm", charm("db"))

    def refusal(file):
        said = coven.fails("airgap", "import", file).stderr
        assert {"acme", "draft"}.isdisjoint(coven.json("plugins"))
        model.fails("deploy", "db", "-n", 0)
        return said

    assert "no trusted key has signed the index" in refusal(archive)
    coven.run("plugin", "trust", release.public)
    # The index vouches for no plugin: each needs signatures of its own.
    assert 'plugin "draft" 1.0.0 has too few trusted signers' in refusal(archive)
    coven.run("plugin", "trust", stranger.public)

    blob, index = f"blobs/{digest(good)}", "index.json"
    for edit, why in [
        (lambda files: files.update({blob: other.read_bytes()}), "does not match the index"),
        (lambda files: files.pop(blob), "is missing"),
        (lambda files: files.update({"../extra": b""}), "is not in the index"),
        (lambda files: files.update({index: files[index] + b" "}), "does not match"),
        (lambda files: files.update({"index.json.sig": b""}), "no trusted key"),
    ]:
        assert why in refusal(rewritten(archive, edit))
    cut = coven.home / "cut.tar"
    cut.write_bytes(archive.read_bytes()[:100_000])
    assert "not a whole air-gap file" in refusal(cut)
    assert "not a whole air-gap file" in refusal(good)

    coven.run("airgap", "import", rewritten(archive, lambda files: None))
    assert {"acme", "draft"} <= set(coven.json("plugins"))
    model.run("deploy", "db", "-n", 0)


def test_a_refused_export_writes_nothing(coven, release, charm):
    unsigned, db = variant(coven.home, "1.0.0"), charm("db")
    before = sorted(coven.home.iterdir())
    for content, why in [
        ((), "required"),
        (("--plugin", unsigned), "is not signed"),
        (("--agent", unsigned), "not a 64-bit Linux program"),
        (("--charm", db, "--charm", db), "given twice"),
    ]:
        command = ("airgap", "export", "site.tar", "--key", release.private, *content)
        assert why in coven.fails(*command).stderr
    assert sorted(coven.home.iterdir()) == before


def test_what_came_from_the_store_is_found_with_the_store_off(coven, release, charm, charmhub):
    db = charm("db", resources={"data": {"type": "file", "filename": "data"}})
    charmhub.publish(db, "14/stable", resources={"data": b"old"})
    charmhub.publish(db, "14/stable", resources={"data": b"first"})
    for name in ("web", "cache", "mail"):
        charmhub.publish(charm(name))
    site = "applications: {db: {charm: db, channel: 14, resources: {data: 1}}, web: {charm: web}}"
    charmhub.publish_bundle("site", site)
    (coven.home / "own.yaml").write_text("applications: {cache: {charm: cache, revision: 1}}")
    coven.env["CHARMHUB_URL"] = charmhub.url
    first = export(coven, release, "--store", "site", "--bundle", "own.yaml")
    first = first.rename(coven.home / "first.tar")
    (db.path / "news").write_text("more")
    charmhub.publish(db, "14/stable", resources={"data": b"second"})
    second = export(coven, release, "--store", "db,channel=14")

    charmhub.requests.clear()
    flags = ("--controller-config", "charmhub=false", "--trust", release.public)
    model = coven.bootstrap("dev", *flags).add_model()
    assert "Charmhub is turned off" in model.fails("deploy", "db").stderr
    assert "Charmhub is turned off" in coven.fails("info", "db").stderr
    coven.run("airgap", "import", first)
    assert "it has 14/stable" in model.fails("deploy", "db", "--channel", "16").stderr
    model.run("deploy", "site")
    model.run("deploy", "./own.yaml")
    assert "revision 2 in channel 14/stable" in model.run("deploy", "db", "own", "-n", 0).stderr
    coven.run("airgap", "import", second)
    model.run("refresh", "own")
    revisions = {name: app["charm-rev"] for name, app in model.status()["applications"].items()}
    assert revisions == {"cache": 1, "db": 2, "own": 3, "web": 1}
    for name, content in [("db", b"old"), ("own", b"second")]:
        assert model.json("resources", name)["resources"][0]["size"] == len(content)
    assert charmhub.requests == []

    coven.run("controller-config", "charmhub=true")
    model.run("deploy", "mail", "-n", 0)
    model.controller.add_model().run("deploy", "site")
    # Those of mail, and no more: the controller holds the rest.
    assert len(charmhub.downloads()) == 1


def test_a_site_limits_who_vouches_for_charms_and_can_withdraw_one(
    controller, coven, release, charm
):
    vendor, model = Key(coven, "vendor"), controller.add_model()
    archive = export(coven, vendor, "--charm", charm("db"))
    inspected = coven.json("airgap", "inspect", archive)
    assert (inspected["signers"], list(inspected["charms"])) == ([vendor.fingerprint], ["db"])

    coven.run("plugin", "trust", release.public, vendor.public)
    said = coven.run("airgap", "import", archive).stderr
    assert "any one of the 2 trusted keys" in said and f"signed by {vendor.fingerprint}" in said
    assert coven.json("airgap", "list")["charms"] == inspected["charms"]
    coven.run("airgap", "remove", "db")
    assert 'imported charm "db" not found' in coven.fails("airgap", "remove", "db").stderr
    model.fails("deploy", "db")

    coven.run("controller-config", f"airgap-signers={release.fingerprint}")
    assert "no key in airgap-signers" in coven.fails("airgap", "import", archive).stderr
    assert coven.json("airgap", "list")["charms"] == {}
    assert (
        "WARNING"
        not in coven.run("airgap", "import", export(coven, release, "--charm", charm("web"))).stderr
    )
    abouts = [entry.get("about") for entry in coven.json("audit-log")]
    assert {"set": [f"airgap-signers={release.fingerprint}"]} in abouts
    assert abouts.count({"index": [inspected["index"]]}) == 2
