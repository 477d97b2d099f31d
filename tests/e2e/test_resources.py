"""File resources, from the command line to `resource-get`."""

import hashlib

from harness.recorder import Recorder

RESOURCES = {
    "site": {"type": "file", "filename": "site.tar", "description": "The pages"},
    "later": {"type": "file", "filename": "later.bin"},
    "image": {"type": "oci-image"},
}


def test_a_resource_is_fetched_once_and_a_new_one_upgrades_the_charm(model, tmp_path):
    app = Recorder(model, tmp_path, resources=RESOURCES)
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_text("one")
    second.write_text("two")
    model.run("deploy", app.charm, "--resource", f"site={first}")
    model.wait()
    assert "upgrade-charm" not in app.news("app/0")
    assert model.json("resources", "app/0")[2]["used"] is False

    file = model.root(0) / "var/lib/juju/agents/unit-app-0/resources/site/site.tar"
    missing = '1 ERROR resource "{}" not found: {}'.format
    app.check(
        "app/0",
        ("resource-get site; echo .", f"{file}."),
        ('cat "$(resource-get site)"', "one"),
        (f'ln {file} held; test held -ef "$(resource-get site)"', ""),
        (f'echo spoilt >>{file}; cat "$(resource-get site)"', "one"),
        (f'mv {file} moved; cat "$(resource-get site)"', "one"),
        ("resource-get later", missing("later", "supply it with `coven attach-resource`")),
        ("resource-get nope", missing("nope", "the charm's metadata.yaml does not declare it")),
        (
            "resource-get image",
            missing("image", "it is an OCI image, and coven has file resources only"),
        ),
    )
    # Or the next config-changed would fetch the resource again.
    app.run("app/0", "true")
    app.news("app/0")

    for given, reason in [
        (f"sight={second}", 'application "app" has no resource "sight"'),
        (f"image={second}", 'resource "image" of application "app" is an OCI image'),
        ("site=3", "local:app-0 is a local charm"),
        (f"site={tmp_path}", "is not a regular file"),
        (f"site={tmp_path}/absent", "cannot read"),
        ("site", "NAME=PATH"),
    ]:
        assert reason in model.fails("attach-resource", "app", given).stderr
    assert "no hook will run" in model.run("attach-resource", "app", f"site={first}").stderr
    model.wait()
    assert app.news("app/0") == []

    model.run("attach-resource", "app", f"site={second}")
    model.wait()
    assert app.news("app/0") == ["upgrade-charm", "config-changed"]
    one, two = (hashlib.sha256(text).hexdigest() for text in (b"one", b"two"))
    assert model.run("resources", "app").stdout.splitlines() == [
        "Resource  Supplied by  Revision      Size",
        "image     -            -                -",
        "later     -            -                -",
        f"site      upload       {two[:12]}   3 B",
    ]
    detail = model.json("resources", "app", "--details")["resources"][2]
    assert (detail["unit"]["fingerprint"], detail["expected"]["fingerprint"]) == (one, two)

    model.run("refresh", "app", "--path", app.charm, "--resource", f"later={first}")
    model.wait()
    app.check("app/0", ('cat "$(resource-get site)" "$(resource-get later)"', "twoone"))
