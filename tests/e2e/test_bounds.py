"""What keeps a controller's and a machine's disk from filling."""

import hashlib
import os
import re

from harness import eventually

LOG_FILE = 32 << 20


def test_unused_blobs_and_old_logs_are_deleted(coven, charm, tmp_path):
    controller = coven.bootstrap()
    model = controller.add_model()
    blobs = controller.directory / "state/blobs"
    logs = controller.directory / "state/logs" / model.uuid

    def stored():
        return {file.name for file in blobs.iterdir() if file.is_file()}

    def attach(text):
        (tmp_path / "data").write_text(text)
        model.run("attach-resource", "app", f"data={tmp_path / 'data'}")
        return hashlib.sha256(text.encode()).hexdigest()

    own = stored()
    resources = {"data": {"type": "file", "filename": "data"}}
    app = charm("app", hooks={"install": "resource-get data"}, resources=resources)
    model.run("deploy", app, "-n", 0)
    (first_charm,) = stored() - own
    (app.path / "new").touch()
    model.run("refresh", "app", "--path", app)
    old, recent, _ = attach("old"), attach("recent"), attach("present")

    controller.stop()
    before = stored()
    for name in before - {recent}:
        os.utime(blobs / name, (0, 0))
    logs.mkdir(parents=True, exist_ok=True)
    for start in (0, LOG_FILE):
        with (logs / str(start)).open("w") as full:
            full.truncate(LOG_FILE)
    controller.start()
    eventually(lambda: "deleted unused blobs" in controller.log(), "the controller to collect")
    assert before - stored() == {first_charm, old}

    model.run("add-unit", "app")
    model.wait()
    newest = {str(LOG_FILE), str(2 * LOG_FILE)}
    eventually(lambda: {file.name for file in logs.iterdir()} == newest, "the log to move on")


def test_a_hooks_output_is_cut_into_lines_and_only_its_end_reaches_status(model, charm):
    model.run("model-config", "automatically-retry-hooks=false")
    flood = "seq -f 'line %g.' 500; head -c 50000 /dev/zero | tr '\\0' Z; echo; exit 1"
    model.run("deploy", charm(hooks={"install": flood}))
    model.fails("wait")
    problems = str(model.status()["problems"])
    assert "ZZZ" in problems and "line 1." not in problems and len(problems) < 8000
    log = (model.root(0) / "var/log/juju/unit-app-0.log").read_text()
    assert [len(run) for run in re.findall("ZZ+", log)] == [16384, 16384, 16384, 848]
