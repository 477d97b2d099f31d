"""The model's proxies, as hooks, apt and snapd get them. Nothing connects to one."""

import subprocess

from harness.recorder import Recorder

SNAP = '#!/bin/sh\necho "$*" >>"$0.calls"\n'


def test_proxies_reach_the_machine_and_fire_config_changed(model, tmp_path):
    app = Recorder(model, tmp_path, hooks={"config-changed": 'env >"$notes/env"'})
    model.run("deploy", app.charm)
    model.wait()
    root = model.root(0)
    apt, shell = root / "etc/apt/apt.conf.d/95-juju-proxy-settings", root / "etc/juju-proxy.conf"
    snap = root / "usr/bin/snap"
    snap.parent.mkdir(parents=True, exist_ok=True)
    snap.write_text(SNAP)
    snap.chmod(0o755)

    def change(*arguments):
        app.news("app/0")
        model.run("model-config", *arguments)
        model.wait()
        lines = (app.notes / "env").read_text().splitlines()
        return app.news("app/0"), {line for line in lines if "proxy=" in line.lower()}

    news, before = change("hook-timeout=1h")
    assert news == []
    assert "JUJU_CHARM_HTTP_PROXY=" in before
    assert not apt.exists()

    settings = {
        "http-proxy": "http://me:$ecret@general.invalid:3128",
        "juju-https-proxy": "charm.invalid:3128",
        "apt-no-proxy": "mirror.invalid",
        "snap-https-proxy": "http://snap.invalid",
    }
    news, during = change(*(f"{key}={value}" for key, value in settings.items()))
    assert news == ["config-changed"]
    assert during - before == {
        f"http_proxy={settings['http-proxy']}",
        f"HTTP_PROXY={settings['http-proxy']}",
        "JUJU_CHARM_HTTPS_PROXY=charm.invalid:3128",
    }
    assert {
        f'Acquire::http::Proxy "{settings["http-proxy"]}";',
        'Acquire::https::Proxy "http://charm.invalid:3128";',
        'Acquire::http::Proxy::"mirror.invalid" "DIRECT";',
    } <= set(apt.read_text().splitlines())
    sourced = subprocess.check_output(["sh", "-c", '. "$0"; printenv http_proxy', shell], text=True)
    assert sourced.strip() == settings["http-proxy"]

    refusal = model.fails("model-config", 'apt-http-proxy=http://me:hunter2@a";').stderr
    assert "not the address of a proxy" in refusal
    assert "hunter2" not in refusal

    assert change("--reset", ",".join(settings)) == (["config-changed"], before)
    assert not apt.exists()
    assert not shell.exists()
    assert [call for call in snap.with_suffix(".calls").read_text().split("\n") if "=" in call] == [
        "set system proxy.http= proxy.https=http://snap.invalid",
        "set system proxy.http= proxy.https=",
    ]
