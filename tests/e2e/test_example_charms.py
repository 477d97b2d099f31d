"""The charms of the demo, doing their work."""

import http.client
import subprocess
import sys
from contextlib import closing

from harness import PATIENCE, REPOSITORY, eventually, processes


def page(model):
    unit = model.unit("web/0")
    [port] = unit["open-ports"]
    address = unit["public-address"], int(port.removesuffix("/tcp"))
    with closing(http.client.HTTPConnection(*address, timeout=PATIENCE)) as connection:
        connection.request("GET", "/")
        return connection.getresponse().read().decode()


def servers(root):
    names = ("server.py", "database.py")
    return [p for p in processes.under(root) if any(a.endswith(names) for a in p.arguments)]


def test_the_page_shows_the_database_and_follows_config_through_a_reboot(model, tmp_path):
    subprocess.run([sys.executable, REPOSITORY / "examples/charms/pack.py", tmp_path], check=True)
    # On one machine, which outlasts db, only the charm can have stopped the database.
    model.run("deploy", tmp_path / "web.charm")
    model.run("deploy", tmp_path / "db.charm", "--to", 0)
    model.wait()
    assert model.unit("web/0")["workload-status"]["current"] == "blocked"
    model.run("integrate", "web", "db")
    model.wait()
    first = page(model)
    assert "<h1>Hello from coven</h1>" in first
    assert "Visit 1 " in first and "db/0" in first

    model.run("config", "web", "title=<Tea & $cake>")
    model.wait()
    assert "<h1>&lt;Tea &amp; $cake&gt;</h1>" in page(model)

    machine, root = model.instance(0), model.root(0)
    assert len(servers(root)) == 2
    model.controller.dev_cloud("POST", f"/v1/machines/{machine['id']}/reboot")
    eventually(lambda: all(starts(root, app) == 2 for app in ("web", "db")), "`start` to run again")
    model.wait()
    assert "Visit 3 " in page(model)

    model.run("remove-application", "db", "--no-prompt")
    model.wait()
    assert "There is no database" in page(model)
    assert len(servers(root)) == 1


def starts(root, app):
    return (root / f"var/log/juju/unit-{app}-0.log").read_text().count("ran the start hook")
