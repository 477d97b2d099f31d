"""A subscription's resources, and the operations on them that have yet to finish."""

import time
import uuid
from collections.abc import Callable
from typing import Any

from rigs.rig import Reply
from rigs.web import json_reply

Json = dict[str, Any]

MACHINE = "Microsoft.Compute/virtualMachines"
DISK = "Microsoft.Compute/disks"
INTERFACE = "Microsoft.Network/networkInterfaces"
PUBLIC_IP = "Microsoft.Network/publicIPAddresses"
NETWORK = "Microsoft.Network/virtualNetworks"
SECURITY_GROUP = "Microsoft.Network/networkSecurityGroups"
GROUP = "Microsoft.Resources/resourceGroups"


class ArmError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.status, self.code, self.message = status, code, message

    def reply(self) -> Reply:
        return json_reply({"error": {"code": self.code, "message": self.message}}, self.status)


def state_of(resource: Json) -> str:
    state: str = resource["properties"]["provisioningState"]
    return state


def set_state(resource: Json, state: str) -> None:
    resource["properties"]["provisioningState"] = state
    if resource["type"].startswith("Microsoft.Network/"):
        resource["etag"] = f'W/"{uuid.uuid4()}"'


class Store:
    """Ids are compared without regard to case, as in Azure."""

    def __init__(self) -> None:
        self.delay = 0.05
        """How many seconds an operation takes."""
        self._resources: dict[str, Json] = {}
        self._pending: list[tuple[float, Callable[[], None]]] = []

    def get(self, id: str) -> Json | None:
        return self._resources.get(id.lower())

    def add(self, resource: Json) -> None:
        self._resources[resource["id"].lower()] = resource

    def remove(self, id: str) -> None:
        self._resources.pop(id.lower(), None)

    def all(self, kind: str | None = None, under: str = "") -> list[Json]:
        return [
            resource
            for id, resource in sorted(self._resources.items())
            if kind in (None, resource["type"]) and id.startswith(under.lower() + "/")
        ]

    def referred_to(self, id: str, by: str) -> Json:
        """The resource that another names, which must be ready."""
        resource = self.get(id)
        if resource is None:
            message = f"Resource {id} referenced by resource {by} was not found."
            raise ArmError(400, "InvalidResourceReference", message)
        if state_of(resource) != "Succeeded":
            message = f"Resource {id} used by resource {by} is in {state_of(resource)} state."
            raise ArmError(429, "ReferencedResourceNotProvisioned", message)
        return resource

    def later(self, finish: Callable[[], None]) -> None:
        self._pending.append((time.monotonic() + self.delay, finish))

    def settle(self, everything: bool = False) -> None:
        """Finishes the operations whose time has come."""
        while self._pending and (everything or self._pending[0][0] <= time.monotonic()):
            self._pending.pop(0)[1]()
