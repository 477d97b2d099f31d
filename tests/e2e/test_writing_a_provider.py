"""docs/writing-a-provider.md, outside the repository and with no network."""

import json
import re
import subprocess

from harness import REPOSITORY, eventually, rust
from harness.client import BIN
from harness.variants import digest


def test_the_page_word_for_word(controller, coven):
    page = (REPOSITORY / "docs/writing-a-provider.md").read_text()
    *steps, tidying = re.findall(r"^```sh\n(.*?)^```", page, re.S | re.M)
    author, pid = coven.home / "author", controller.pid
    author.mkdir()
    # The only addition is a look at the result, before the last block tidies up.
    script = "\n".join([*steps, "coven status --format json >../status.json", tidying])
    env = {**coven.env, **rust.environment(), "PATH": f"{BIN}:{coven.env['PATH']}"}
    shell = ["sh", "-euxc", script]
    done = subprocess.run(
        shell, cwd=author, env=env, stdout=subprocess.PIPE, timeout=rust.BUILD_PATIENCE, check=True
    )
    status = json.loads((author / "status.json").read_text())
    unit = status["applications"]["hello"]["units"]["hello/0"]["workload-status"]
    assert (status["model"]["cloud"], unit["current"], unit["message"]) == (
        "lab",
        "active",
        "hello",
    )
    assert controller.pid == pid
    stand_in = ("devcloud", "../cloud")
    eventually(lambda: all(each.arguments[1:] != stand_in for each in coven.processes()))

    # A reviewer who builds the same source elsewhere gets the file that was signed.
    signed = coven.json("plugin", "show", "acme")["acme"]["digest"]
    assert f"{signed}  ./acme.wasm\n" in done.stdout.decode()
    options = {"env": rust.environment(), "timeout": rust.BUILD_PATIENCE}
    place = coven.home / "a reviewer/further down"
    place.mkdir(parents=True)
    coven.run("plugin", "new", "acme", cwd=place)
    coven.run("plugin", "build", "acme", cwd=place, **options)
    assert digest(place / "acme/acme.wasm") == signed

    # A failed build shows the compiler's words, and keeps the last good plugin.
    built = (place / "acme/acme.wasm").read_bytes()
    (place / "acme/src/lib.rs").write_text('compile_error!("a mistake");')
    assert "a mistake" in coven.fails("plugin", "build", cwd=place / "acme", **options).stderr
    (place / "acme/src/lib.rs").write_text("")
    assert "export!" in coven.fails("plugin", "build", cwd=place / "acme", **options).stderr
    assert (place / "acme/acme.wasm").read_bytes() == built


def test_plugin_project_mistakes(coven, snapshot):
    results = [coven.run("plugin", "new", "acme")]
    results += [coven.fails("plugin", "new", name) for name in ("acme", "../up", "dev")]
    assert [path.name for path in coven.home.iterdir()] == ["acme"]

    results.append(coven.fails("plugin", "build"))
    results.append(coven.fails("plugin", "build", "acme", env={"COVEN_WASM_RUSTC": "false"}))
    manifest = coven.home / "acme/plugin.toml"
    manifest.write_text(manifest.read_text().replace('"cores"', '"colour"'))
    results.append(coven.fails("plugin", "build", "acme"))
    snapshot(*results)
