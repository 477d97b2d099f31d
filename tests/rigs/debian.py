"""Debian 12's Python programs, unpacked into a cache.

Installing OpenStack or cloud-init would bring in systemd units, udev, open-iscsi and a DHCP client.
The few shared libraries that they need are in tests/clouds/packages.txt.
"""

import fcntl
import getpass
import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PYTHON = ["/usr/bin/python3", "-P", "-S", "-Wignore"]
"""Runs them, with PYTHONPATH set to LIBRARIES under their root."""
LIBRARIES = "usr/lib/python3/dist-packages"


def unpacked(name: str, packages: Sequence[str], data: Sequence[str] = ()) -> Path:
    """A root with `packages`, the Python libraries that they need, and `data` without its needs."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(os.environ.get("COVEN_RIG_CACHE") or Path(caches, "coven-rigs"), name)
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "root").exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _unpack(Path(scratch), packages, data).rename(cache / "root")
    return cache.resolve() / "root"


def _unpack(scratch: Path, packages: Sequence[str], data: Sequence[str]) -> Path:
    def run(*command: str | Path) -> str:
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            advice = "This needs Debian 12, after `apt-get update`."
            raise RuntimeError(f"{command[0]} failed: {done.stderr}{advice}")
        return done.stdout

    nothing_installed = "-oDir::State::status=/dev/null"
    plan = run("apt-get", "-s", nothing_installed, "install", "--no-install-recommends", *packages)
    needs = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
    libraries = [name for name in needs if name.startswith(("python3-", "python-babel", "pycadf"))]
    names = sorted({*packages, *libraries, *data})
    download = ["apt-get", "-qq", f"-oAPT::Sandbox::User={getpass.getuser()}", "download"]
    root = scratch / "root"
    root.mkdir()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: run(*download, *names[part::4]), range(4)))
        list(pool.map(lambda deb: run("dpkg-deb", "-x", deb, root), list(scratch.glob("*.deb"))))
    return root
