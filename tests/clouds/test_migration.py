"""Moving a model between controllers: on each cloud, with containers, and behind a relay."""

from contextlib import closing

from clouds.lxd_host import LxdHost
from harness import Model


def test_the_target_runs_the_machines_that_it_was_given(coven, cloud, charm):
    model = cloud.add_model()
    model.run("deploy", charm(hooks={"install": "open-port 80"}))
    model.run("expose", "app")
    before = model.converge(1)["0"].id
    target = coven.bootstrap("central")

    coven.run("migrate", model.full_name, "central")
    cloud.controller.models.remove(model)
    target.models.append(model)
    model.controller, model.full_name = target, f"central:{model.name}"

    # A controller lists only what bears its own mark.
    model.run("add-machine")
    assert model.converge(2)["0"].id == before
    model.run("remove-machine", 0, "--force", "--no-prompt")
    model.converge(1)


def test_containers_move_with_their_host(coven, controller, tmp_path):
    source, target = controller.add_model(), coven.bootstrap("central")
    source.run("add-machine")
    source.wait()
    with closing(LxdHost(source, source.root(0), source.instance(0)["address"], tmp_path)) as host:
        host.add_snapd()
        source.run("add-machine", "lxd:0")
        source.wait()

        coven.run("migrate", source.full_name, "central", "--cloud", "annex")
        [record] = host.containers()
        assert target.account()["uuid"] in record["config"].values()
        moved = Model(target, source.name)
        moved.run("remove-machine", "0/lxd/0", "--no-prompt")
        moved.wait()
        assert host.containers() == []


def test_a_relay_moves_and_serves_both_controllers(site, charm):
    coven, cloud = site.coven, site.cloud
    own, _ = site.add_relay()
    app = charm(
        options={"title": {"type": "string", "default": "none"}},
        hooks={"start | config-changed": 'status-set active "$(config-get title)"'},
    )
    going, staying = cloud.add_model(), cloud.add_model()
    for model in (going, staying):
        model.run("deploy", app)
        model.wait()
    target = coven.bootstrap("central", "--listen", "0.0.0.0:17080")

    def retitle(model, title):
        model.run("config", "app", f"title={title}")
        model.wait()
        assert model.unit("app/0")["workload-status"]["message"] == title

    said = coven.run("migrate", going.full_name, "central").stderr
    assert f'Migrated model "{own.name}"' in said
    moved = Model(target, going.name)
    retitle(moved, "moved")
    retitle(staying, "stayed")
    assert "controller central" in coven.run("relays", "-c", "dev").stdout

    # First boot cannot tell the relay which controller it wants.
    moved.run("add-machine")
    assert list(moved.wait()["machines"]) == ["0", "1"]

    said = coven.run("destroy-controller", "dev", "--no-prompt", "--destroy-all-models").stderr
    assert 'The relay runs on for controller "central"' in said
