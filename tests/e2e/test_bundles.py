"""Bundles: deployed, checked, exported and compared."""

import json
import textwrap
import zipfile
from pathlib import Path

import yaml

from harness import REPOSITORY

EXAMPLE = REPOSITORY / "examples/bundle"
TEXTS = ["1.10", "007", "no", "1e3", "", "two\n  lines\n", "null", "2026-01-02", " padded "]
WRITTEN = [
    "1.10",
    "007",
    "no",
    "1e3",
    '""',
    '"two\\n  lines\\n"',
    "'null'",
    "2026-01-02",
    "' padded '",
]


def write(path, text):
    path.write_text(textwrap.dedent(text))
    return path


def messages(status):
    units = [unit for app in status["applications"].values() for unit in app["units"].items()]
    return {name: (unit["machine"], unit["workload-status"]["message"]) for name, unit in units}


def test_the_old_style_example_settles_and_its_export_gives_no_diff(model, tmp_path):
    planned = model.run("deploy", EXAMPLE, "--dry-run").stdout.splitlines()
    assert model.status()["applications"] == {}
    done = model.run("deploy", EXAMPLE).stderr.splitlines()
    assert done[1:-1] == planned[1:] and "- add unit compute/0 to machine 3" in planned
    expected = {
        "database/0": ("0", "schema 1.10, 0 peers"),
        "identity/0": ("1", "schema 1.10"),
        "images/0": ("2", "schema 1.10 in RegionOne"),
        "compute/0": ("3", "images from images/0"),
    }
    assert messages(model.wait()) == expected
    assert "No changes to apply." in model.run("deploy", EXAMPLE).stderr
    assert model.run("diff-bundle", EXAMPLE, "--annotations").stdout == "{}\n"

    export = tmp_path / "export.yaml"
    model.run("export-bundle", "--filename", export)
    assert export.stat().st_mode & 0o077 == 0
    second = model.controller.add_model()
    second.run("deploy", export)
    assert messages(second.wait()) == expected
    assert second.run("diff-bundle", export, "--annotations").stdout == "{}\n"
    assert second.run("export-bundle").stdout == export.read_text()

    second.run("config", "database", "schema-version=1.1")
    second.run("remove-relation", "compute", "images")
    assert yaml.safe_load(second.run("diff-bundle", EXAMPLE).stdout) == {
        "applications": {
            "database": {"options": {"schema-version": {"bundle": "1.10", "model": "1.1"}}}
        },
        "relations": {"bundle-additions": [["compute", "images"]]},
    }


def test_every_error_is_reported_at_once_and_nothing_changes(model, charm, tmp_path, snapshot):
    charm("db", options={"port": {"type": "int"}}, provides={"database": "sql"})
    charm("web", requires={"database": "sql"})
    bundle = write(
        tmp_path / "bundle.yaml",
        """\
        applications:
          db:
            charm: ./charms/db
            num_unit: 2
            to: [0, 7]
            options:
              prot: 80
          web:
            charm: ./charms/web
            num_units: 1
            constraints: memory=4G
            trust: true
          cache:
            charm: ./cache
        machines:
          0:
        relations:
          - [web:databse, db]
          - [wbe, db]
          - [cache, db]
        """,
    )
    overlay = write(tmp_path / "overlay.yaml", "applications: {db: {options: {port: eighty}}}\n")
    snapshot(
        model.fails("deploy", bundle, "--overlay", overlay),
        model.fails("deploy", bundle, "-n", 2),
        model.fails("deploy", tmp_path / "charms/db", "--dry-run"),
        model.fails("export-bundle"),
    )
    write(overlay, "applications: {bd: {num_units: 2}}\n")
    slip = 'applications.bd: "charm" is missing\nhint: did you mean "db"?'
    assert slip in model.fails("deploy", bundle, "--overlay", overlay).stderr
    status = model.status()
    assert (status["applications"], status["machines"]) == ({}, {})


def test_options_keep_their_text_all_the_way(model, charm, tmp_path):
    keys = [f"k{index}" for index in range(len(TEXTS))]
    seen = tmp_path / "seen"
    seen.mkdir()
    hooks = {"config-changed": f'config-get --format json >{seen}/"${{JUJU_UNIT_NAME%/*}}"'}
    app = charm(hooks=hooks, options={key: {"type": "string", "default": "-"} for key in keys})
    flow = "{" + ", ".join(f"{key}: {text}" for key, text in zip(keys, WRITTEN, strict=True)) + "}"
    bundle = f"applications: {{first: {{charm: ./charms/app, num_units: 1, options: {flow}}}}}"
    model.run("deploy", write(tmp_path / "bundle.yaml", bundle))

    export = model.run("export-bundle").stdout
    expected = dict(zip(keys, TEXTS, strict=True))
    assert yaml.safe_load(export)["applications"]["first"]["options"] == expected
    again = write(tmp_path / "export.yaml", export.replace("  first:", "  exported:"))
    model.run("deploy", again, "--map-machines", "existing")
    config = write(tmp_path / "config.yaml", f"configured: {flow}")
    model.run("deploy", app, "configured", "--to", 0, "--config", config)

    assert list(model.wait()["machines"]) == ["0"]
    for name in ("first", "exported", "configured"):
        assert json.loads((seen / name).read_text()) == expected


def test_a_packed_bundle_brings_its_charm_and_resources(model, charm, tmp_path):
    hooks = {"start": 'status-set active "$(cat "$(resource-get motd)") $(config-get tone)"'}
    resources = {"motd": {"type": "file", "filename": "motd"}}
    app = charm(hooks=hooks, options={"tone": {"type": "string"}}, resources=resources)
    bundle = """\
        applications:
          app:
            charm: ./app
            num_units: 1
            resources: {motd: ./motd}
            options: {tone: "include-file://tone"}
            trust: true
        """
    with zipfile.ZipFile(tmp_path / "site.bundle", "w") as archive:
        for name, text in ("bundle.yaml", textwrap.dedent(bundle)), ("motd", "hi"), ("tone", "ho"):
            archive.writestr(name, text)
        for file in Path(app).iterdir():
            archive.write(file, f"app/{file.name}")

    model.run("deploy", tmp_path / "site.bundle", "--trust")
    assert messages(model.wait()) == {"app/0": ("0", "hi ho")}
    assert "No changes" in model.run("deploy", tmp_path / "site.bundle").stderr
    assert model.run("diff-bundle", tmp_path / "site.bundle").stdout == "{}\n"
    export = write(tmp_path / "export.yaml", model.run("export-bundle").stdout)
    assert yaml.safe_load(export.read_text())["applications"]["app"]["trust"] is True
    assert "No changes" in model.run("deploy", export).stderr


def test_a_store_bundle_follows_its_pins_and_reads_no_local_file(model, charm, charmhub, tmp_path):
    model.run("model-config", f"charmhub-url={charmhub.url}")
    resources = {"data": {"type": "file", "filename": "data"}}
    db = charm("db", options={"key": {"type": "string"}}, resources=resources)
    first = charmhub.publish(
        db, bases=["ubuntu@22.04"], resources={"data": write(tmp_path / "data", "1")}
    )
    secret = write(tmp_path / "secret", "hunter2")
    options = f"options: {{key: 'include-file://{secret}'}}"
    charmhub.publish_bundle("greedy", f"applications: {{db: {{charm: db, {options}}}}}")
    notes = "annotations: {notes: 'include-file://README.md'}"
    charmhub.publish_bundle("site", f"services: {{db: {{charm: 'cs:jammy/db-58', {notes}}}}}")
    assert "is outside the bundle" in model.fails("deploy", "greedy").stderr

    overlay = write(tmp_path / "overlay.yaml", f"applications: {{db: {{{options}}}}}")
    model.run("deploy", "site", "--overlay", overlay)
    exported = yaml.safe_load(model.run("export-bundle").stdout)["applications"]["db"]
    assert (exported["charm"], exported["revision"]) == ("db", first)
    assert exported["options"] == {"key": "hunter2"} and list(exported["resources"]) == ["data"]
    assert exported["annotations"] == {"notes": "# site\n"}
    assert model.run("diff-bundle", "site", "--overlay", overlay).stdout == "{}\n"

    (db.path / "README").write_text("newer")
    newer = charmhub.publish(
        db, bases=["ubuntu@22.04"], resources={"data": write(tmp_path / "data", "2")}
    )
    assert "No changes" in model.run("deploy", "site").stderr
    write(overlay, f"applications: {{db: {{revision: {newer}}}}}")
    refreshed = model.run("deploy", "site", "--overlay", overlay)
    assert f"- refresh db to ch:db-{newer}" in refreshed.stderr
    write(overlay, "applications: {other: {charm: absent}}")
    refused = model.fails("deploy", "site", "--overlay", overlay)
    assert "overlay.yaml: line 1: applications.other.charm: " in refused.stderr
