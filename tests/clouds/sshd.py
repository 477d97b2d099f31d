"""A real sshd on a dev machine, and an `ssh` that can reach it without root or an `ubuntu` user."""

import base64
import getpass
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from clouds.booter import DevCloud
from harness import Client, eventually
from harness.controller import loopback_address

SSHD = Path("/usr/sbin/sshd")
PORT = 22022

BOOT = f"""#!/bin/sh
set -e
cd "$COVEN_ROOT/etc/ssh"
chmod 600 ssh_host_ed25519_key
cat >sshd_config <<END
ListenAddress $COVEN_ADDRESS:{PORT}
HostKey $PWD/ssh_host_ed25519_key
AuthorizedKeysFile $COVEN_ROOT/home/ubuntu/.ssh/authorized_keys
SetEnv COVEN_ROOT=$COVEN_ROOT COVEN_ADDRESS=$COVEN_ADDRESS PATH=$PATH
Subsystem sftp internal-sftp
PidFile $PWD/sshd.pid
StrictModes no
UsePAM no
END
{SSHD} -f "$PWD/sshd_config" -E "$PWD/sshd.log"
"""


def prepare() -> None:
    """Skips the test if there is no sshd. For root, makes the directory that it insists on."""
    if not SSHD.exists():
        pytest.skip("needs OpenSSH's server")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)


def new_key(path: Path) -> str:
    """Makes a private key, and gives its public half."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text().strip()


def redirect_ssh(client: Client) -> None:
    """Has the client's `ssh` and `scp` log in as this user, on PORT, and touch no real ~/.ssh.

    `ssh` keeps the first value of an option, so the flags here win and the file only fills in.
    """
    tools = client.root / "bin"
    tools.mkdir(exist_ok=True)
    config = tools / "config"
    config.write_text(
        f"UserKnownHostsFile {client.home}/known_hosts\nStrictHostKeyChecking accept-new\n"
        "IdentityFile none\nIdentityAgent none\nBatchMode yes\nLogLevel ERROR\n"
    )
    scripts = {
        "ssh": f'exec {shutil.which("ssh")} -F {config} -l {getpass.getuser()} -p {PORT} "$@"',
        "scp": f'exec {shutil.which("scp")} -S {tools}/ssh "$@"',
    }
    for name, line in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{line}\n")
        (tools / name).chmod(0o755)
    client.env["PATH"] = f"{tools}:{client.env['PATH']}"


class Host:
    """A machine that runs only sshd. All that is started through it ends with `close`."""

    def __init__(
        self,
        dev_cloud: DevCloud,
        authorized: list[str],
        *,
        address: str | None = None,
        host_key: tuple[str, str] | None = None,
        netns: str | None = None,
    ) -> None:
        """`host_key` is its private and its public half."""
        prepare()
        if not host_key:
            with tempfile.TemporaryDirectory() as scratch:
                public = new_key(Path(scratch, "key"))
                host_key = (Path(scratch, "key").read_text(), public)
        self.address = address or loopback_address()
        request = {
            "key": f"sshd {self.address}",
            "user_data": base64.b64encode(BOOT.encode()).decode(),
            "address": self.address,
            "netns": netns,
            "files": {
                "/etc/ssh/ssh_host_ed25519_key": host_key[0],
                "/etc/ssh/ssh_host_ed25519_key.pub": host_key[1],
                "/home/ubuntu/.ssh/authorized_keys": "".join(f"{key}\n" for key in authorized),
            },
        }
        made = dev_cloud("POST", "/v1/machines", request)
        self._dev_cloud, self._path = dev_cloud, f"/v1/machines/{made['id']}"
        self._closed = False
        self.root = Path(made["root"])
        eventually((self.root / "etc/ssh/sshd.pid").exists, "sshd to listen")

    def reboot(self) -> None:
        self._dev_cloud("POST", f"{self._path}/reboot", None)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._dev_cloud("DELETE", self._path, None)
