"""Debian 12's OpenStack (Zed), unpacked into a cache.

Installing it would bring in systemd, udev and open-iscsi. The few shared libraries that it needs
are in tests/clouds/packages.txt.
"""

import fcntl
import getpass
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SERVICES = ("keystone", "placement", "glance", "neutron", "nova")


def root() -> Path:
    """Where the packages are, once they have been fetched."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(os.environ.get("COVEN_RIG_CACHE") or Path(caches, "coven-rigs"), "openstack-zed-1")
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "root").exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _unpack(Path(scratch)).rename(cache / "root")
    return cache.resolve() / "root"


def _unpack(scratch: Path) -> Path:
    def run(*command: str | Path) -> str:
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            advice = "The OpenStack rig needs Debian 12, after `apt-get update`."
            raise RuntimeError(f"{command[0]} failed: {done.stderr}{advice}")
        return done.stdout

    # Resolve as if nothing were installed, and keep the Python libraries.
    wanted = [f"python3-{service}" for service in SERVICES]
    nothing = "-oDir::State::status=/dev/null"
    plan = run("apt-get", "-s", nothing, "install", "--no-install-recommends", *wanted)
    names = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
    names = [name for name in names if name.startswith(("python3-", "python-babel", "pycadf"))]
    names += ["nova-common", "glance-common", "neutron-common"]
    download = ["apt-get", "-qq", f"-oAPT::Sandbox::User={getpass.getuser()}", "download"]
    unpacked = scratch / "root"
    unpacked.mkdir()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: run(*download, *names[part::4]), range(4)))
        list(pool.map(lambda deb: run("dpkg-deb", "-x", deb, unpacked), scratch.glob("*.deb")))
    return unpacked


if __name__ == "__main__":
    print(root())
