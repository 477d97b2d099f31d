"""Real etcd and MinIO from conda-forge, installed into a cache on first use."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

PACKAGES = ["etcd=3.4.16", "minio-server=2025.01.20.14.49.07"]


def program(name: str) -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(os.environ.get("COVEN_RIG_CACHE") or Path(caches, "coven-rigs"), "ha")
    cache.mkdir(parents=True, exist_ok=True)
    root, done = cache / "root", cache / "+".join(PACKAGES)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
            if not installer:
                raise RuntimeError("etcd and MinIO come from conda-forge: install micromamba")
            shutil.rmtree(root, ignore_errors=True)
            create = [installer, "create", "--yes", "--quiet", "--prefix", str(root)]
            channel = ["--override-channels", "--channel", "conda-forge"]
            subprocess.run([*create, *channel, *PACKAGES], check=True, stdout=subprocess.DEVNULL)
            done.touch()
    return root / "bin" / name


def spawn(log: Path, command: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """It dies with the thread that calls this, even if that is killed."""
    with log.open("ab") as output:
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", str(program(command[0])), *command[1:]],
            env={"PATH": os.environ["PATH"], "HOME": str(log.parent), **environment},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
