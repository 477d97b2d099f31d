"""The unmodified jubilant library drives coven through a link named `juju`."""

import os

import jubilant
import pytest

from harness import BIN, PATIENCE


@pytest.fixture
def juju_on_path(coven, monkeypatch):
    (coven.home / "juju").symlink_to(BIN / "coven")
    for name in list(os.environ):
        if name.startswith(("JUJU_", "COVEN_")):
            monkeypatch.delenv(name)
    for name, value in {**coven.env, "PATH": f"{coven.home}:{coven.env['PATH']}"}.items():
        monkeypatch.setenv(name, value)


def test_deploy_configure_integrate_and_remove(juju_on_path, controller, charm):
    db = charm(
        "db",
        provides={"db": "sql"},
        hooks={
            "db-relation-joined": "relation-set word=hi",
            "greet": 'action-log greeting; action-set said="hi $(action-get whom)"',
        },
    )
    (db.path / "actions.yaml").write_text("greet:")
    show = """
        if grep -qs . word; then status-set active "$(config-get title) $(cat word)"
        else status-set blocked "no database"; fi
    """
    web = charm(
        "web",
        requires={"db": "sql"},
        storage={"cache": {"type": "filesystem", "multiple": {"range": "0+"}}},
        options={"title": {"type": "string"}, "workers": {"type": "int", "default": 1}},
        hooks={
            "db-relation-changed": f"relation-get word >word {show}",
            "db-relation-broken": f"rm word {show}",
            "config-changed|start": show,
        },
    )
    assert jubilant.Juju().version().tuple[:2] == (3, 6)

    with jubilant.temp_model(config={"update-status-hook-interval": "1h"}) as juju:

        def wait(ready):
            return juju.wait(ready, error=jubilant.any_error, delay=0.1, timeout=PATIENCE)

        def says(message):
            return lambda status: all(
                unit.workload_status.message == message
                for unit in status.apps["web"].units.values()
            )

        assert juju.show_model().short_name == juju.model
        assert juju.model_config()["update-status-hook-interval"] == "1h"
        juju.model_constraints({"mem": "1G"})
        assert juju.model_constraints() == {"mem": 1024}

        juju.deploy(db.path)
        juju.deploy(
            web.path,
            config={"title": "First"},
            constraints={"cores": 1},
            to="0",
            storage={"cache": "1M"},
            bind="alpha",
        )
        juju.integrate("web:db", "db")
        wait(says("First hi"))
        status = wait(lambda now: jubilant.all_active(now) and jubilant.all_agents_idle(now))
        assert status.apps["web"].relations["db"][0].related_app == "db"
        assert status.apps["web"].units["web/0"].leader
        assert status.storage.storage["cache/0"].attachments.units["web/0"].machine == "0"
        assert status.storage.filesystems["0/0"].pool == "rootfs"

        juju.config("web", {"title": "Second", "workers": 4})
        juju.add_unit("web", to="0")
        assert len(wait(says("Second hi")).apps["web"].units) == 2
        assert juju.config("web") == {"title": "Second", "workers": 4}
        juju.config("web", reset=["title", "workers"])
        assert juju.config("web") == {"workers": 1}
        assert juju.config("web", app_config=True) == {"trust": False}
        juju.trust("web")
        assert juju.config("web", app_config=True) == {"trust": True}
        with pytest.raises(jubilant.CLIError) as refused:
            juju.config("web", {"workers": "several"})
        assert "takes a whole number" in refused.value.stderr

        task = juju.run("db/leader", "greet", {"whom": "you"}, wait=PATIENCE)
        assert (task.results, len(task.log)) == ({"said": "hi you"}, 1)
        assert juju.exec("echo", "a  b", machine=0).stdout == "a  b\n"
        with pytest.raises(jubilant.TaskError) as failed:
            juju.exec("exit 4", unit="db/0")
        assert failed.value.task.return_code == 4
        with pytest.raises(ValueError, match="not defined"):
            juju.run("db/0", "wave")
        with pytest.raises(TimeoutError):
            juju.exec("sleep 1000", machine=0, wait=0.001)

        juju.remove_unit("web/1")
        wait(lambda now: list(now.apps["web"].units) == ["web/0"])
        juju.remove_relation("web", "db")
        wait(says("no database"))
        juju.remove_application("web", "db", destroy_storage=True)
        wait(lambda now: not now.apps)
        assert "unit-web-0: " in juju.debug_log()

    assert controller.client.json("models") == {"models": []}


def test_bootstrap_and_add_model(juju_on_path, coven):
    juju = jubilant.Juju()
    juju.bootstrap("dev", "lab", model_defaults={"automatically-retry-hooks": False})
    juju.add_model("demo", "dev", controller="lab")
    assert juju.model_config()["automatically-retry-hooks"] is False
    assert juju.status().model.controller == "lab"
    assert "current-controller" not in coven.json("controllers")
