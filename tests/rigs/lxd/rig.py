"""LXD as a `Rig`: a simulated cluster, seen through its API."""

import json
import ssl
from pathlib import Path
from typing import Any

from rigs.lxd.simulator import Lxd, Trust
from rigs.lxd.tls import Identity
from rigs.lxd.wire import Json, LxdError, Peer
from rigs.rig import Addresses, Instance, ProxyTls, Reply, Request
from rigs.web import path_of

MEMBERS = ("node1", "node2", "node3")


class LxdApi:
    """The part of a rig that needs only LXD's API, and so serves for a real LXD too."""

    name = "lxd"
    user_data_limit: int | None = None
    client: Identity
    server_certificate: str
    bystander_image: Json

    def send(self, request: Request) -> Reply:
        raise NotImplementedError

    def api(self, method: str, target: str, body: Json | None = None) -> Any:
        """Makes a call, waits for its operation if it has one, and returns its metadata."""
        content = b"" if body is None else json.dumps(body).encode()
        reply = self.send(Request(method, target, {"content-type": "application/json"}, content))
        envelope = json.loads(reply.body)
        if envelope["type"] == "error":
            raise LxdError(envelope["error_code"], envelope["error"])
        if envelope["type"] == "sync":
            return envelope["metadata"]
        operation = self.api("GET", envelope["operation"] + "/wait")
        if operation["err"]:
            raise LxdError(500, operation["err"])
        return operation

    def cloud(self, url: str) -> dict[str, Any]:
        return {"type": "lxd", "auth-types": ["certificate", "trust-token"], "endpoint": url}

    def credential(self) -> dict[str, Any]:
        return {
            "auth-type": "certificate",
            "client-cert": self.client.certificate,
            "client-key": self.client.key_file.read_text(),
            "server-cert": self.server_certificate,
        }

    def secrets(self) -> list[str]:
        return self.client.key_file.read_text().splitlines()[1:3]

    def zones(self) -> list[str]:
        members = self.api("GET", "/1.0/cluster/members?recursion=1")
        return [member["server_name"] for member in members if member["server_name"] != "none"]

    def records(self) -> dict[str, Json]:
        """Every project's instances as LXD shows them, by name."""
        listing = self.api("GET", "/1.0/instances?recursion=2&all-projects=true")
        return {record["name"]: record for record in listing}

    def instances(self, model: str) -> list[Instance]:
        found = []
        for name, record in self.records().items():
            if (config := record["config"]) is None:
                # Its member is offline, and its name is all that LXD shows.
                if f"-{model[-6:]}-" in name:
                    found.append(Instance(name, name[-16:], (), record["location"], b"", False))
            elif config.get("user.coven-model") == model:
                nics = (record["state"]["network"] or {}).values()
                addresses = [address for nic in nics for address in nic["addresses"]]
                instance = Instance(
                    id=name,
                    key=config["user.coven-key"],
                    addresses=tuple(a["address"] for a in addresses if a["scope"] == "global"),
                    zone=None if record["location"] == "none" else record["location"],
                    user_data=config["cloud-init.user-data"].encode(),
                    bootable=record["status"] == "Running",
                )
                found.append(instance)
        return found

    def first_boot_files(self, instance: str) -> dict[str, str]:
        return {}

    def _path(self, instance: str, part: str = "") -> str:
        return f"/1.0/instances/{instance}{part}?project={self.records()[instance]['project']}"

    def delete(self, instance: str) -> None:
        if self.is_running(instance):
            self.stop(instance)
        self.api("DELETE", self._path(instance))

    def stop(self, instance: str) -> None:
        self.api("PUT", self._path(instance, "/state"), {"action": "stop", "force": True})

    def add_bystander(self) -> str:
        name = f"bystander-{len(self.records())}"
        self.api("POST", "/1.0/instances", {"name": name, "source": self.bystander_image})
        self.api("PUT", self._path(name, "/state"), {"action": "start"})
        return name

    def is_running(self, instance: str) -> bool:
        return bool(self.records().get(instance, {}).get("status") == "Running")

    def leftovers(self, model: str) -> list[str]:
        return [f"instance {instance.id}" for instance in self.instances(model)]

    def expire_tokens(self) -> bool:
        return False

    def is_create(self, request: Request) -> bool:
        return (request.method, path_of(request)) == ("POST", "/1.0/instances")

    def is_listing(self, request: Request) -> bool:
        return (request.method, path_of(request)) == ("GET", "/1.0/instances")

    def throttled(self) -> Reply:
        return LxdError(503, "database is locked").reply()


class LxdRig(LxdApi):
    lxd: Lxd

    def __init__(
        self,
        directory: Path,
        *,
        host: str = "127.0.0.1",
        network: str | None = None,
        members: tuple[str, ...] = MEMBERS,
        https: bool = True,
    ) -> None:
        """With no `members` it is a lone server, and without `https` it has only its socket."""
        directory.mkdir(parents=True, exist_ok=True)
        self.lxd = Lxd(directory, Addresses(network), list(members))
        self.client = Identity.make(directory, "client")
        self.server_certificate = self.lxd.identity.certificate
        self.bystander_image = {"type": "image", "alias": "local-ubuntu"}
        self._host = host if https else ""

    def start(self) -> None:
        self.lxd.trust(Trust("client", self.client.certificate))
        self.lxd.listen_locally()
        self.lxd.listen(self._host)

    def close(self) -> None:
        self.lxd.close()

    @property
    def url(self) -> str:
        return f"https://{self.lxd.https_address}"

    def send(self, request: Request) -> Reply:
        return self.lxd.handle(request, Peer(local=True))

    def proxy_tls(self) -> ProxyTls:
        accept = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        accept.load_cert_chain(self.lxd.identity.certificate_file, self.lxd.identity.key_file)
        # The proxy dials with the rig's key, so it must admit only the holder of that key.
        accept.verify_mode = ssl.CERT_REQUIRED
        accept.load_verify_locations(self.client.certificate_file)
        return ProxyTls(accept, self.client.dialling(self.server_certificate))

    def feed_console(self, instance: str, output: str) -> None:
        with self.lxd.lock:
            for guest in self.lxd.instances.guests.values():
                if guest.name == instance:
                    guest.console += output.encode()

    def fill_zone(self, zone: str, full: bool = True) -> None:
        self.lxd.instances.members[zone].full = full
