"""Azure as a `Rig`: one simulated subscription, with one region."""

import contextlib
import dataclasses
import ipaddress
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rigs.azure.compute import CUSTOM_DATA_BYTES, LOCATION, ZONES, Guest
from rigs.azure.network import addressing, ports_of, values_of
from rigs.azure.simulator import Azure
from rigs.azure.store import MACHINE, ArmError, Json, Store, state_of
from rigs.firewall import Firewall, Ingress
from rigs.hop import Hop
from rigs.rig import Addresses, Instance, Reply, Request
from rigs.web import path_of


class AzureRig:
    """`cloud_type` is for a copy of the plugin that has been given another."""

    name = "azure"
    user_data_limit: int | None = CUSTOM_DATA_BYTES

    def __init__(
        self,
        directory: Path,
        *,
        host: str = "127.0.0.1",
        network: str | None = None,
        cloud_type: str = "azure",
    ) -> None:
        self.azure = Azure(Addresses(network))
        self._host, self._cloud_type = host, cloud_type
        self._hop: Hop | None = None

    def start(self) -> None:
        self._hop = Hop(self._host, self.azure.handle)

    def close(self) -> None:
        if self._hop:
            self._hop.close()

    @property
    def url(self) -> str:
        assert self._hop, "the rig has not been started"
        return self._hop.url

    def proxy_tls(self) -> None:
        return None

    def cloud(self, url: str) -> dict[str, Any]:
        return {
            "type": self._cloud_type,
            "auth-types": ["service-principal-secret"],
            "endpoint": url,
            "identity-endpoint": url,
            "regions": {LOCATION: {}},
        }

    def credential(self) -> dict[str, Any]:
        return {
            "auth-type": "service-principal-secret",
            "tenant-id": self.azure.tenant,
            "subscription-id": self.azure.subscription,
            "application-id": self.azure.client,
            "application-password": self.azure.secret,
        }

    def secrets(self) -> list[str]:
        return [self.azure.secret]

    def zones(self) -> list[str]:
        return list(ZONES)

    @contextlib.contextmanager
    def _store(self) -> Iterator[Store]:
        with self.azure.lock:
            self.azure.store.settle()
            yield self.azure.store

    def machine(self, instance: str) -> Json | None:
        with self._store() as store:
            return next((each for each in store.all(MACHINE) if each["name"] == instance), None)

    def _machines(self, model: str) -> list[Json]:
        with self._store() as store:
            live = (each for each in store.all(MACHINE) if state_of(each) != "Deleting")
            return [each for each in live if each.get("tags", {}).get("coven-model") == model]

    def _interface(self, machine: Json) -> Json:
        id = machine["properties"]["networkProfile"]["networkInterfaces"][0]["id"]
        interface = self.azure.store.get(id)
        assert interface
        return interface

    def instances(self, model: str) -> list[Instance]:
        with self._store():
            return [
                Instance(
                    id=machine["name"],
                    key=machine["tags"]["coven-key"],
                    addresses=(addressing(self._interface(machine))["privateIPAddress"],),
                    zone=next(iter(machine.get("zones", [])), None),
                    user_data=self.azure.compute.guest(machine).custom_data,
                    bootable=self.azure.compute.guest(machine).power == "running",
                )
                for machine in self._machines(model)
            ]

    def first_boot_files(self, instance: str) -> dict[str, str]:
        return {}

    def feed_console(self, instance: str, output: str) -> None:
        if machine := self.machine(instance):
            self.azure.compute.guest(machine).console += output

    def delete(self, instance: str) -> None:
        with self._store() as store:
            if machine := self.machine(instance):
                self.azure.compute.delete(machine)
                store.settle(everything=True)

    def stop(self, instance: str) -> None:
        machine = self.machine(instance)
        assert machine
        self.azure.compute.guest(machine).power = "deallocated"

    def add_bystander(self, group: str = "bystanders") -> str:
        name = f"bystander-{secrets.token_hex(4)}"
        properties = {
            "vmId": name,
            "provisioningState": "Succeeded",
            "hardwareProfile": {"vmSize": "Standard_B1ls"},
            "storageProfile": {"osDisk": {"createOption": "Attach"}},
            "networkProfile": {"networkInterfaces": []},
        }
        id = f"{self.azure.group_id(group)}/providers/{MACHINE}/{name}"
        identity = {"id": id, "name": name, "type": MACHINE, "location": LOCATION}
        with self._store() as store:
            self.azure.compute.guests[name] = Guest(b"", "running")
            store.add(identity | {"properties": properties})
        return name

    def is_running(self, instance: str) -> bool:
        machine = self.machine(instance)
        return machine is not None and self.azure.compute.guest(machine).power == "running"

    def leftovers(self, model: str) -> list[str]:
        with self._store() as store:
            return [f"{each['type']} {each['name']}" for each in store.all() if model in each["id"]]

    def firewall(self, model: str) -> Firewall:
        """Each machine is a group of its own, with the rules whose destination it is."""
        with self._store():
            rules = {each["name"]: list(self._ingress(each)) for each in self._machines(model)}
        members = {name: {name, "VirtualNetwork"} for name in rules}
        # Azure's default rules.
        rules["VirtualNetwork"] = [Ingress(None, range(65536), group="VirtualNetwork")]
        return Firewall(rules, members)

    def _ingress(self, machine: Json) -> Iterator[Ingress]:
        interface = self._interface(machine)
        address = ipaddress.ip_address(addressing(interface)["privateIPAddress"])
        subnet = self.azure.network.subnet_of(interface)
        group = self.azure.store.get(subnet["properties"]["networkSecurityGroup"]["id"])
        assert group
        for rule in (each["properties"] for each in group["properties"]["securityRules"]):
            sources, destinations = (
                [
                    "0.0.0.0/0" if prefix == "*" else prefix
                    for prefix in values_of(rule, f"{side}AddressPrefix", f"{side}AddressPrefixes")
                ]
                for side in ("source", "destination")
            )
            is_ours = any(address in ipaddress.ip_network(each) for each in destinations)
            if is_ours and (rule["direction"], rule["access"]) == ("Inbound", "Allow"):
                protocol = None if rule["protocol"] == "*" else rule["protocol"].lower()
                for ports in values_of(rule, "destinationPortRange", "destinationPortRanges"):
                    yield from (Ingress(protocol, ports_of(ports), each) for each in sources)

    def fill_zone(self, zone: str, full: bool = True) -> None:
        zones = self.azure.compute.full_zones
        with self._store():
            (zones.add if full else zones.discard)(zone)

    def expire_tokens(self) -> bool:
        self.azure.tokens.clear()
        return True

    def is_create(self, request: Request) -> bool:
        return request.method == "PUT" and f"/{MACHINE}/" in path_of(request)

    def is_listing(self, request: Request) -> bool:
        return request.method == "GET" and path_of(request).endswith(MACHINE)

    def throttled(self) -> Reply:
        message = "Number of requests for this subscription exceeded the limit."
        reply = ArmError(429, "SubscriptionRequestsThrottled", message).reply()
        return dataclasses.replace(reply, headers={**reply.headers, "Retry-After": "1"})
