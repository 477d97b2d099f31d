"""Upgrading a machine's operating system, as its charms hear of it."""

from harness.recorder import Recorder


def test_charms_are_told_before_and_after_and_hear_nothing_between(model, tmp_path):
    target = 'echo "$JUJU_TARGET_BASE $JUJU_TARGET_SERIES" >"$notes/target"'
    app = Recorder(model, tmp_path, hooks={"pre-series-upgrade": target}, series=["focal", "jammy"])
    model.run("deploy", app.charm)
    model.wait()
    app.news("app/0")
    for arguments, complaint in [
        (("complete",), "is not being upgraded"),
        (("prepare", "ubuntu@18.04", "--force"), "is not an upgrade"),
        (("prepare", "ubuntu@24.04"), "does not support ubuntu@24.04"),
    ]:
        assert complaint in model.fails("upgrade-machine", 0, *arguments).stderr

    model.run("upgrade-machine", 0, "prepare", "ubuntu@22.04", "--yes")
    assert (app.notes / "target").read_text() == "ubuntu@22.04 jammy\n"
    assert "is being upgraded" in model.fails("add-unit", "app", "--to", 0).stderr
    model.run("config", "app", "job=7")
    machine = model.wait()["machines"]["0"]
    assert machine["juju-status"]["message"] == "being upgraded to ubuntu@22.04"
    assert app.news("app/0") == ["pre-series-upgrade"]

    model.run("upgrade-machine", 0, "complete")
    assert app.news("app/0") == ["post-series-upgrade", "config-changed"]
    assert "does not support" in model.fails("set-application-base", "app", "ubuntu@24.04").stderr
    model.run("set-application-base", "app", "ubuntu@22.04")
    status = model.status()
    assert status["machines"]["0"]["base"]["channel"] == "22.04"
    assert status["applications"]["app"]["base"]["channel"] == "22.04"
