"""A controller behind NAT, and a MAAS whose nodes each have a namespace and run sshd."""

import base64
import json
from contextlib import ExitStack, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

from clouds import sshd
from clouds.cloud import Cloud, CloudModel
from clouds.netns import ClientIn, Lab, Lan, Namespace
from harness import PATIENCE, eventually
from rigs.maas.rig import MaasRig

NODES = "198.51.100.0/25"
PUBLIC = "192.0.2.0/24"


class Site:
    """Every packet from the controller leaves by `uplink`, and none can be sent to it unasked."""

    def __init__(self, stack: ExitStack, scratch: Path) -> None:
        sshd.prepare()
        self.lab = stack.enter_context(Lab())
        self.router, self.home = self.lab.namespace(), self.lab.namespace()
        self.router.forward_packets()
        self._public = Lan(self.router, "192.0.2.1/24")
        self._lan = Lan(self.router, "198.51.100.1/24")
        self._hosts: dict[str, Namespace] = {}
        self.uplink = self._go_behind_nat(8)

        (scratch / "maas").mkdir()
        self.rig = MaasRig(scratch / "maas", network=NODES)
        stack.callback(self.rig.close)
        self.rig.start()
        self.coven = ClientIn(self.home)
        stack.callback(self.coven.close, check=False)
        sshd.redirect_ssh(self.coven)
        self.key = scratch / "key"
        self.public_key = sshd.new_key(self.key)
        self.controller = self.coven.bootstrap("dev", "--listen", "0.0.0.0:17070")
        self._dev_cloud = self.controller.dev_cloud
        self.controller.dev_cloud = self._with_network_and_sshd  # type: ignore[method-assign]
        self.cloud = Cloud(self.rig, self.controller, scratch)
        stack.callback(self.cloud.close, destroy=False)
        self.home.borrow(self.cloud.proxy.url)
        self.cloud.define()

    def _go_behind_nat(self, number: int) -> str:
        nat = self.lab.namespace()
        nat.forward_packets()
        outside = self._public.attach(nat, f"192.0.2.{number}")
        nat.add_rules("postrouting", f"oifname {outside} masquerade", kind="nat")
        nat.add_rules("forward", f"iifname {outside} ct state new drop")
        return Lan(nat, f"10.0.{number}.1/24").attach(self.home, f"10.0.{number}.5")

    def roam(self) -> None:
        """Moves the controller to another network, with no goodbye to anyone."""
        self.home.ip(f"link delete {self.uplink}")
        self.uplink = self._go_behind_nat(9)

    def host(self, address: str) -> Namespace:
        """The namespace of an address on the cloud's network."""
        if address not in self._hosts:
            host = self._hosts[address] = self.lab.namespace()
            self._lan.attach(host, address, route=PUBLIC)
            # MAAS's nodes report their first boot to it.
            host.borrow(self.rig.url)
        return self._hosts[address]

    def ssh_host(self, address: str) -> sshd.Host:
        """A host that is on the cloud's network but not of the cloud. `key` logs in to it."""
        netns = self.host(address).path
        return sshd.Host(self._dev_cloud, [self.public_key], address=address, netns=netns)

    def adopt(self, prefix: str) -> CloudModel:
        """Waits for a model that coven makes itself, and boots its instances."""

        def find() -> str | None:
            names = [model["short-name"] for model in self.coven.json("models")["models"]]
            return next((name for name in names if name.startswith(prefix)), None)

        model = CloudModel(self.cloud, eventually(find, f"a model named {prefix}..."))
        self.cloud.models.append(model)
        return model

    def add_relay(self) -> tuple[CloudModel, str]:
        """Adds one on a machine of the cloud. Gives its model, and what the command said."""
        cloud = self.cloud.name
        with self.coven.start("add-relay", cloud, "--config", "cloud-poll-interval=1s") as adding:
            own = self.adopt(f"relay-{cloud}")
            _, said = adding.communicate(timeout=PATIENCE * 1.5)
        assert adding.returncode == 0, said
        return own, said

    def _with_network_and_sshd(self, method: str, path: str, body: Any = None) -> Any:
        """Does for each new machine what the cloud's network and cloud-init's SSH module would."""
        if method == "DELETE":
            # A booter may still be at work when the dev cloud goes with its controller.
            with suppress(OSError, HTTPException, AssertionError):
                self._dev_cloud(method, path, body)
            return None
        if (method, path) != ("POST", "/v1/machines"):
            return self._dev_cloud(method, path, body)
        config = json.loads(base64.b64decode(body["user_data"]).partition(b"\n")[2])
        files = {
            "/home/ubuntu/.ssh/authorized_keys": "\n".join(config.get("ssh_authorized_keys", [])),
            "/etc/ssh/start": sshd.BOOT,
        }
        commands = ["sh etc/ssh/start"]
        if "ssh_keys" in config:
            files["/etc/ssh/ssh_host_ed25519_key"] = config["ssh_keys"]["ed25519_private"]
        else:
            commands.insert(0, "ssh-keygen -q -t ed25519 -N '' -f etc/ssh/ssh_host_ed25519_key")
        config["runcmd"][:0] = commands
        changes = {
            "user_data": base64.b64encode(f"#cloud-config\n{json.dumps(config)}".encode()).decode(),
            "files": body["files"] | files,
            "netns": self.host(body["address"]).path,
        }
        return self._dev_cloud(method, path, body | changes)
