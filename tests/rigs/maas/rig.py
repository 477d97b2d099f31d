"""MAAS as a `Rig`: simulated racks, seen through its API."""

import json
import secrets
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from rigs.maas.machine import Json, Machine, Status
from rigs.maas.simulator import API, STATUS, Maas
from rigs.maas.wire import MaasError
from rigs.rig import Addresses, Instance, Reply, Request
from rigs.web import path_of, query_of

ZONES = ("default", "rack-2", "rack-3")


def signed(key: str) -> str:
    """The Authorization header for one request."""
    consumer, token, secret = key.split(":")
    fields = {
        "version": "1.0",
        "signature_method": "PLAINTEXT",
        "consumer_key": consumer,
        "token": token,
        "signature": f"%26{secret}",
        "nonce": secrets.token_hex(16),
        "timestamp": int(time.time()),
    }
    return "OAuth " + ", ".join(f'oauth_{name}="{value}"' for name, value in fields.items())


class MaasApi:
    """The part of a rig that needs only MAAS's API, and so serves for a real MAAS too."""

    name = "maas"
    user_data_limit: int | None = None
    key: str

    def send(self, request: Request) -> Reply:
        raise NotImplementedError

    def user_data(self, instance: str) -> bytes:
        """The API does not show it: only the machine can read it."""
        return b""

    def api(self, method: str, target: str, **form: str) -> Any:
        headers = {"authorization": signed(self.key)}
        headers["content-type"] = "application/x-www-form-urlencoded"
        reply = self.send(Request(method, API + target, headers, urlencode(form).encode()))
        if reply.status != 200:
            raise MaasError(reply.status, reply.body.decode())
        return json.loads(reply.body)

    def proxy_tls(self) -> None:
        return None

    def cloud(self, url: str) -> dict[str, Any]:
        return {"type": "maas", "auth-types": ["oauth1"], "endpoint": f"{url}/MAAS"}

    def credential(self) -> dict[str, Any]:
        return {"auth-type": "oauth1", "maas-oauth": self.key}

    def secrets(self) -> list[str]:
        return self.key.split(":")[2:]

    def zones(self) -> list[str]:
        return [zone["name"] for zone in self.api("GET", "zones/")]

    def record(self, instance: str) -> Json:
        record: Json = self.api("GET", f"machines/{instance}/")
        return record

    def instances(self, model: str) -> list[Instance]:
        """The key is empty for a machine that was allocated and then never annotated."""
        return [
            Instance(
                id=record["system_id"],
                key=record["owner_data"].get("coven-key", ""),
                addresses=tuple(record["ip_addresses"]),
                zone=record["zone"]["name"],
                user_data=self.user_data(record["system_id"]),
                bootable=record["status"] == Status.DEPLOYED and record["power_state"] == "on",
            )
            for record in self.api("GET", f"machines/?agent_name=coven-{model}")
        ]

    def feed_console(self, instance: str, output: str) -> None:
        """MAAS serves no console."""

    def delete(self, instance: str) -> None:
        self.api("POST", f"machines/{instance}/?op=release")

    def stop(self, instance: str) -> None:
        self.api("POST", f"machines/{instance}/?op=power_off")

    def add_bystander(self) -> str:
        instance: str = self.api("POST", "machines/?op=allocate")["system_id"]
        self.api("POST", f"machines/{instance}/?op=deploy")
        return instance

    def is_running(self, instance: str) -> bool:
        record = self.record(instance)
        return bool(record["status"] == Status.DEPLOYED and record["power_state"] == "on")

    def leftovers(self, model: str) -> list[str]:
        return [f"machine {instance.id}" for instance in self.instances(model)]

    def expire_tokens(self) -> bool:
        return False

    def is_create(self, request: Request) -> bool:
        return query_of(request).get("op") == ["allocate"]

    def is_listing(self, request: Request) -> bool:
        listing = (request.method, path_of(request)) == ("GET", API + "machines/")
        return listing and "id" not in query_of(request)

    def throttled(self) -> Reply:
        return Reply(503, {"Retry-After": "1"}, b"Unable to connect to any rack controller")


class MaasRig(MaasApi):
    def __init__(
        self,
        directory: Path,
        *,
        host: str = "127.0.0.1",
        network: str | None = None,
        machines: int = 120,
    ) -> None:
        self.maas = Maas()
        self.key = self.maas.issue_key("operator")
        self._host = host
        self._addresses = Addresses(network)
        # A small network limits the racks, and leaves room for machines that a test adds.
        for number in range(min(machines, self._addresses.network.num_addresses // 2)):
            self.add_machine(f"node-{number}", zone=ZONES[number % len(ZONES)])

    def add_machine(self, hostname: str, **details: Any) -> Machine:
        return self.maas.add(Machine(hostname, self._addresses.take(), **details))

    def start(self) -> None:
        self.maas.listen(self._host)

    def close(self) -> None:
        self.maas.close()

    @property
    def url(self) -> str:
        return self.maas.url

    def send(self, request: Request) -> Reply:
        return self.maas.handle(request)

    def user_data(self, instance: str) -> bytes:
        return self.maas.machines[instance].user_data

    def instances(self, model: str) -> list[Instance]:
        with self.maas.lock:
            return super().instances(model)

    def first_boot_files(self, instance: str) -> dict[str, str]:
        reporting = {
            "type": "webhook",
            "endpoint": self.url + STATUS + instance,
            "consumer_key": secrets.token_hex(9),
            "token_key": self.maas.machines[instance].token,
            "token_secret": secrets.token_hex(16),
        }
        config = "#cloud-config\n" + yaml.safe_dump({"reporting": {"maas": reporting}})
        return {"/etc/cloud/cloud.cfg.d/90_maas_cloud_init_reporting.cfg": config}

    def fill_zone(self, zone: str, full: bool = True) -> None:
        """Another user takes its free machines, or gives them back."""
        with self.maas.lock:
            for machine in self.maas.machines.values():
                if machine.zone == zone and full and machine.status == Status.READY:
                    machine.acquire("neighbour", "", "")
                elif machine.zone == zone and not full and machine.owner == "neighbour":
                    machine.finish_releasing()
