"""The tarball and the Debian package, made from the programs under test."""

import gzip
import os
import shutil
import subprocess
import sys

import pytest

from harness import BIN, REPOSITORY, manual

pytestmark = pytest.mark.xdist_group("dist")


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    work = tmp_path_factory.mktemp("dist")
    (work / "bin").mkdir()
    for program in ("coven", "coven-agent"):
        subprocess.run(["strip", "-o", work / "bin" / program, BIN / program], check=True)
    subprocess.run(
        [sys.executable, REPOSITORY / "examples/charms/pack.py", work / "charms"], check=True
    )
    subprocess.run([REPOSITORY / "scripts/dist", "bin", "charms", "out"], cwd=work, check=True)
    return work / "out"


def test_the_tarball_alone_shows_a_deployment(coven, dist):
    for file in (*dist.glob("*.tar.gz"), dist / "SHA256SUMS"):
        shutil.copy(file, coven.home)
    # Neither Rust, nor the Python that has `ops`.
    coven.env["PATH"] = os.defpath
    printed = manual.run(coven, "\n".join(manual.blocks("docs/install.md")), coven.home)
    assert "Hello again" in manual.run(
        coven, manual.commands_suggested_by_demo(printed), coven.home
    )
    assert coven.processes() == []


def test_the_package_installs_and_is_removed_whole(coven, dist, tmp_path):
    (package,) = dist.glob("*.deb")
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    dpkg = [
        "dpkg",
        f"--root={tmp_path}",
        f"--log={tmp_path}/log",
        "--force-not-root,depends,bad-path",
    ]
    subprocess.run([*dpkg, "--install", package], check=True)
    assert subprocess.check_output([*dpkg, "--verify", "coven"]) == b""

    usr = tmp_path / "usr"
    assert subprocess.check_output([usr / "bin/coven", "--version"]).startswith(b"coven ")
    page = gzip.decompress((usr / "share/man/man1/coven-plugin-add.1.gz").read_bytes()).decode()
    assert ".SH EXAMPLES" in page and r"\-\-allow\-unsigned" in page
    for shell in (
        "bash-completion/completions",
        "zsh/vendor-completions",
        "fish/vendor_completions.d",
    ):
        (script,) = (usr / "share" / shell).iterdir()
        assert "add-relay" in script.read_text()
    assert "wasmtime v" in (usr / "share/doc/coven/third-party.txt").read_text()

    unit = (usr / "lib/systemd/user/coven-controller@.service").read_text()
    (copy := coven.home / "coven-controller@lab.service").write_text(
        unit.replace("=coven s", f"={usr}/bin/coven s")
    )
    verify = ["systemd-analyze", "verify", "--man=no", copy]
    verified = subprocess.run(verify, capture_output=True, text=True)
    assert (verified.returncode, copy.name in verified.stderr) == (0, False), verified.stderr

    subprocess.run([*dpkg, "--purge", "coven"], check=True)
    assert not usr.exists()
