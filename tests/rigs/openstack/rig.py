"""A real OpenStack control plane on SQLite: Keystone, Placement, Glance, Neutron and Nova.

Nova has its fake hypervisor and Neutron no agents, so nothing boots and no rule filters anything.
"""

import base64
import contextlib
import secrets
import sqlite3
import threading
import time
from http.client import HTTPException
from pathlib import Path
from typing import Any

from rigs import debian
from rigs.firewall import Firewall, Ingress
from rigs.openstack import config, seed
from rigs.openstack.client import ApiError
from rigs.openstack.gateway import Gateway
from rigs.rig import Addresses, Instance, Reply, Request
from rigs.service import Service

SERVICES = ("keystone", "placement", "glance", "neutron", "nova")
LAUNCHER = Path(__file__).with_name("services.py")
KEY_TAG = "coven-key="


class OpenStackRig:
    name = "openstack"
    user_data_limit: int | None = 49149

    def __init__(self, directory: Path, host: str = "127.0.0.1", network: str | None = None):
        self._directory = directory
        self._host = host
        self._network = Addresses(network).network
        self._password = secrets.token_hex(16)
        self._closing = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._listed: dict[str, tuple[list[int], list[Any]]] = {}

    def start(self) -> None:
        data = ["nova-common", "glance-common", "neutron-common"]
        root = debian.unpacked("openstack-zed-1", [f"python3-{name}" for name in SERVICES], data)
        run = self._directory
        (run / "console").mkdir(parents=True)
        services = {name: Service(run / f"{name}.log") for name in SERVICES}
        urls = {name: service.url for name, service in services.items()}
        config.write(run, root / "usr/share", urls)
        environment = {
            "PYTHONPATH": str(root / debian.LIBRARIES),
            "EVENTLET_NO_GREENDNS": "yes",
            "HOME": str(run),
            **{f"OS_{name.upper()}_CONFIG_DIR": str(run) for name in services},
        }
        for name, service in services.items():
            self._closing.callback(service.close)
            service.start([*debian.PYTHON, LAUNCHER, name, config.ADMIN_PASSWORD], environment)
        try:
            self.seeded = seed.seed(urls, self._password, str(self._network))
        except (ApiError, HTTPException, OSError) as error:
            logs = "\n".join(service.tail() for service in services.values())
            raise RuntimeError(f"OpenStack did not start\n{logs}") from error
        self._admin, self._member = self.seeded.admin, self.seeded.member
        self._databases = [
            sqlite3.connect(run / f"{name}.db", check_same_thread=False)
            for name in ("nova_api", "nova", "cell0")
        ]
        for database in self._databases:
            self._closing.callback(database.close)
        self._gateway = Gateway(self._host, urls)
        self._closing.callback(self._gateway.hop.close)

    def close(self) -> None:
        self._closing.close()

    @property
    def url(self) -> str:
        return self._gateway.hop.url

    def proxy_tls(self) -> None:
        return None

    def cloud(self, url: str) -> dict[str, Any]:
        return {
            "type": "openstack",
            "auth-types": ["userpass", "application-credential"],
            "endpoint": f"{url}/identity/v3",
            "regions": {config.REGION: {}},
        }

    def credential(self) -> dict[str, Any]:
        return {
            "auth-type": "userpass",
            "username": "coven",
            "password": self._password,
            "tenant-name": "coven",
            "user-domain-name": "Default",
            "project-domain-name": "Default",
            "version": "3",
        }

    def application_credential(self) -> dict[str, Any]:
        path = f"/v3/users/{self.seeded.user}/application_credentials"
        name = secrets.token_hex(4)
        made = self._member.create("keystone", path, "application_credential", name=name)
        return {
            "auth-type": "application-credential",
            "application-credential-id": made["id"],
            "application-credential-secret": made["secret"],
        }

    def secrets(self) -> list[str]:
        return [self._password]

    def zones(self) -> list[str]:
        return seed.ZONES

    def servers(self, model: str) -> list[Any]:
        """The model's servers, in Nova's own terms.

        A listing is costly and tests poll, so it is repeated only once Nova has written something.
        """
        with self._lock:
            version = [db.execute("PRAGMA data_version").fetchone()[0] for db in self._databases]
        seen, servers = self._listed.get(model, ([], []))
        while version != seen:
            # Only an administrator is shown user-data.
            path = f"/v2.1/servers/detail?all_tenants=1&tags=coven-model={model}"
            try:
                servers = self._admin.listing("nova", path, "servers")
                self._listed[model] = version, servers
                break
            except ApiError as error:
                # The server that ended a page has been deleted.
                if error.status != 400 or "marker" not in str(error).split(": ", 1)[1]:
                    raise
        return servers

    def instances(self, model: str) -> list[Instance]:
        return [
            Instance(
                id=server["id"],
                key=next(t.removeprefix(KEY_TAG) for t in server["tags"] if t.startswith(KEY_TAG)),
                addresses=tuple(a["addr"] for each in server["addresses"].values() for a in each),
                zone=server["OS-EXT-AZ:availability_zone"] or None,
                user_data=base64.b64decode(server["OS-EXT-SRV-ATTR:user_data"]),
                bootable=server["status"] == "ACTIVE" and bool(server["addresses"]),
            )
            for server in self.servers(model)
            if server["OS-EXT-STS:task_state"] != "deleting"
        ]

    def first_boot_files(self, instance: str) -> dict[str, str]:
        return {}

    def feed_console(self, instance: str, output: str) -> None:
        with (self._directory / "console" / instance).open("a") as console:
            console.write(output)

    def delete(self, instance: str) -> None:
        self._member.call("DELETE", "nova", f"/v2.1/servers/{instance}")

    def stop(self, instance: str) -> None:
        self._member.call("POST", "nova", f"/v2.1/servers/{instance}/action", {"os-stop": None})

    def add_bystander(self) -> str:
        fields = {
            "name": "bystander",
            "flavorRef": "m1.small",
            "imageRef": self.seeded.images["24.04", "x86_64"],
            "networks": [{"uuid": self.seeded.network}],
        }
        server = str(self._member.create("nova", "/v2.1/servers", "server", **fields)["id"])
        while self._status(server) == "BUILD":
            time.sleep(0.3)
        return server

    def _status(self, instance: str) -> str:
        return str(
            self._member.call("GET", "nova", f"/v2.1/servers/{instance}")["server"]["status"]
        )

    def is_running(self, instance: str) -> bool:
        try:
            return self._status(instance) == "ACTIVE"
        except ApiError as error:
            if error.status != 404:
                raise
            return False

    def neutron(self, plural: str) -> list[Any]:
        """All of one kind of the project's network resources, such as "security_groups"."""
        return self._member.listing("neutron", f"/v2.0/{plural.replace('_', '-')}", plural)

    def group_quota(self) -> int:
        quota = self._member.call("GET", "neutron", f"/v2.0/quotas/{self.seeded.project}")
        return int(quota["quota"]["security_group"])

    def leftovers(self, model: str) -> list[str]:
        groups, addresses = self.neutron("security_groups"), self.neutron("floatingips")
        return [
            *(f"server {server['name']}" for server in self.servers(model)),
            *(f"group {group['name']}" for group in groups if model in group["name"]),
            *(
                f"address {a['floating_ip_address']}"
                for a in addresses
                if model in a["description"]
            ),
        ]

    def firewall(self, model: str) -> Firewall:
        servers = {server["id"] for server in self.servers(model)}
        return Firewall(
            rules={
                group["id"]: [
                    _ingress(rule)
                    for rule in group["security_group_rules"]
                    if rule["direction"] == "ingress"
                ]
                for group in self.neutron("security_groups")
            },
            members={
                port["device_id"]: set(port["security_groups"])
                for port in self.neutron("ports")
                if port["device_id"] in servers
            },
        )

    def fill_zone(self, zone: str, full: bool = True) -> None:
        services = self._admin.call("GET", "nova", f"/v2.1/os-services?host={zone}-host")
        status = {"status": "disabled" if full else "enabled"}
        self._admin.call(
            "PUT", "nova", f"/v2.1/os-services/{services['services'][0]['id']}", status
        )

    def expire_tokens(self) -> bool:
        self._gateway.expire_tokens()
        return True

    def is_create(self, request: Request) -> bool:
        return (request.method, request.target) == ("POST", "/compute/v2.1/servers")

    def is_listing(self, request: Request) -> bool:
        return request.method == "GET" and request.target.startswith("/compute/v2.1/servers/detail")

    def throttled(self) -> Reply:
        body = b'{"overLimit": {"code": 429, "message": "This request was rate-limited."}}'
        return Reply(429, {"Content-Type": "application/json", "Retry-After": "1"}, body)


def _ingress(rule: dict[str, Any]) -> Ingress:
    ports = range(rule["port_range_min"] or 0, (rule["port_range_max"] or 65535) + 1)
    if rule["remote_group_id"]:
        return Ingress(rule["protocol"], ports, group=rule["remote_group_id"])
    anywhere = "0.0.0.0/0" if rule["ethertype"] == "IPv4" else "::/0"
    return Ingress(rule["protocol"], ports, network=rule["remote_ip_prefix"] or anywhere)
