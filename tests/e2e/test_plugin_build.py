"""`coven plugin new` and `coven plugin build`, outside the repository and with no network."""

import hashlib

from harness import rust


def test_two_directories_give_one_digest(coven):
    options = {"env": rust.environment(), "timeout": rust.BUILD_PATIENCE}
    digests = []
    for place in (coven.home / "author", coven.home / "a reviewer/further down"):
        place.mkdir(parents=True)
        coven.run("plugin", "new", "acme", cwd=place)
        printed = coven.run("plugin", "build", "acme", cwd=place, **options).stdout
        digests.append(hashlib.sha256((place / "acme/acme.wasm").read_bytes()).hexdigest())
        assert printed == f"{digests[-1]}  acme/acme.wasm\n"
    assert digests[0] == digests[1]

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
