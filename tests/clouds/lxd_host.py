"""Lets a dev machine host containers: a LXD simulator of its own, and stand-ins for its programs.

The agent of a dev machine runs only what it finds under that machine's root.
"""

import shlex
from pathlib import Path

import yaml

from clouds.booter import Booter
from harness import Model
from rigs.lxd.openapi import OpenApi
from rigs.lxd.rig import LxdRig
from rigs.lxd.wire import Json

RECORD = """\
#!/bin/sh
set -e
cd {root}
echo "${{0##*/}} $*" >>commands
"""

SNAP = """\
[ "$1" = install ] || exit 0
mkdir -p var/snap/lxd/common/lxd
ln -s {socket} var/snap/lxd/common/lxd/unix.socket
"""

NETPLAN = """\
[ "$1" = apply ] || exec cat etc/netplan/*.yaml
while [ -e hold ]; do sleep 0.05; done
cat etc/netplan/*.yaml >in-force.new
mv in-force.new in-force
"""


class LxdHost:
    """Its containers boot as dev machines too."""

    def __init__(self, model: Model, root: Path, address: str, scratch: Path) -> None:
        self.root = root
        self.rig = LxdRig(scratch, members=(), https=False)
        self.rig.lxd.setup.clear()
        self.rig.lxd.instances.host_bridges = lambda: self.network().get("bridges", {})
        self.rig.start()
        self.booter = Booter(self.rig, model.uuid, model.controller.dev_cloud)
        nic = {"addresses": [f"{address}/8"], "mtu": 9000}
        self.netplan = {"network": {"version": 2, "ethernets": {"eno1": nic}}}
        (root / "etc/netplan").mkdir(parents=True)
        for path in ("etc/netplan/50-cloud-init.yaml", "in-force"):
            (root / path).write_text(yaml.safe_dump(self.netplan))
        self._stand_in("usr/sbin/netplan", NETPLAN)
        self._stand_in("usr/sbin/ip", "")

    def _stand_in(self, path: str, body: str) -> None:
        draft = self.root / "draft"
        draft.write_text(RECORD.format(root=shlex.quote(str(self.root))) + body)
        draft.chmod(0o755)
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        draft.rename(self.root / path)

    def add_snapd(self) -> None:
        """Until this, LXD cannot be installed."""
        self._stand_in("usr/bin/snap", SNAP.format(socket=shlex.quote(str(self.rig.lxd.socket))))

    def commands(self) -> list[str]:
        return (self.root / "commands").read_text().splitlines()

    def network(self) -> Json:
        """As netplan last applied it."""
        network: Json = yaml.safe_load((self.root / "in-force").read_text())["network"]
        return network

    def containers(self) -> list[Json]:
        return list(self.rig.records().values())

    def profiles(self) -> list[str]:
        return [each["name"] for each in self.rig.api("GET", "/1.0/profiles?recursion=1")]

    def faults(self) -> set[str]:
        """Whatever passed over its socket that does not fit LXD's OpenAPI file."""
        described = OpenApi()
        return {fault for each in list(self.rig.lxd.exchanges) for fault in described.faults(each)}

    def close(self) -> None:
        try:
            self.booter.close()
        finally:
            self.rig.close()
