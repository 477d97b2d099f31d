"""Microsoft.Compute: sizes, images and virtual machines."""

import base64
import copy
import re
import uuid
from dataclasses import dataclass

from rigs.azure.store import DISK, MACHINE, ArmError, Json, Store, set_state, state_of

LOCATION = "westeurope"
ZONES = ("1", "2", "3")
CUSTOM_DATA_BYTES = 65535


@dataclass(frozen=True)
class Size:
    cores: int
    gib: float
    arch: str = "x64"
    generations: str = "V1,V2"
    restricted: bool = False


SIZES = {
    "Standard_A1_v2": Size(1, 2, generations="V1"),
    "Standard_B1ls": Size(1, 0.5),
    "Standard_B1ms": Size(1, 2, restricted=True),
    "Standard_B2s": Size(2, 4),
    "Standard_D2ps_v5": Size(2, 8, "Arm64", "V2"),
    "Standard_D2s_v5": Size(2, 8),
    "Standard_D8s_v5": Size(8, 32),
    "Standard_NC4as_T4_v3": Size(4, 28),
}

IMAGES = {
    "canonical:0001-com-ubuntu-server-jammy:22_04-lts-gen2": "x64",
    "canonical:0001-com-ubuntu-server-jammy:22_04-lts-arm64": "Arm64",
    "canonical:ubuntu-24_04-lts:server": "x64",
    "canonical:ubuntu-24_04-lts:server-arm64": "Arm64",
}
"""The architecture of each. All are of generation 2, and 30 GiB."""


def skus() -> list[Json]:
    def sku(name: str, size: Size) -> Json:
        capabilities = {
            "vCPUs": size.cores,
            "MemoryGB": size.gib,
            "CpuArchitectureType": size.arch,
            "HyperVGenerations": size.generations,
        }
        restriction = {
            "type": "Location",
            "values": [LOCATION],
            "restrictionInfo": {"locations": [LOCATION]},
            "reasonCode": "NotAvailableForSubscription",
        }
        return {
            "resourceType": "virtualMachines",
            "name": name,
            "locations": [LOCATION],
            "locationInfo": [{"location": LOCATION, "zones": list(reversed(ZONES))}],
            "capabilities": [{"name": k, "value": str(v)} for k, v in capabilities.items()],
            "restrictions": [restriction] if size.restricted else [],
        }

    disk = {"resourceType": "disks", "name": "StandardSSD_LRS", "locations": [LOCATION]}
    return [disk, *(sku(name, size) for name, size in SIZES.items())]


@dataclass
class Guest:
    """What Azure knows of a machine besides its resource."""

    custom_data: bytes
    power: str | None = "starting"
    failure: ArmError | None = None
    console: str = ""


def invalid(message: str) -> ArmError:
    return ArmError(400, "InvalidParameter", message)


def size_of(machine: Json) -> Size:
    name = machine["properties"]["hardwareProfile"]["vmSize"]
    if name not in SIZES:
        raise invalid(f"The value {name} provided for the VM size is not valid.")
    if SIZES[name].restricted:
        message = f"The requested size {name} is currently not available in location '{LOCATION}'."
        raise ArmError(409, "SkuNotAvailable", message)
    return SIZES[name]


def check_storage(storage: Json, size: Size) -> None:
    image = storage["imageReference"]
    urn = ":".join(image.get(part, "") for part in ("publisher", "offer", "sku"))
    if urn.lower() not in IMAGES:
        message = f"The platform image '{urn}:{image.get('version')}' is not available."
        raise ArmError(404, "PlatformImageNotFound", message)
    if IMAGES[urn.lower()] != size.arch or "V2" not in size.generations:
        message = "The selected VM size cannot boot the image's architecture or generation."
        raise ArmError(400, "BadRequest", message)
    if storage["osDisk"].setdefault("diskSizeGB", 30) < 30:
        message = "The specified disk size is smaller than the size of the disk in the VM image."
        raise ArmError(409, "OperationNotAllowed", message)


def check_login(profile: Json) -> None:
    user = profile["adminUsername"]
    if user in ("admin", "administrator", "root", "user", "test"):
        raise invalid("The Admin Username specified is not allowed.")
    keys = profile.get("linuxConfiguration", {}).get("ssh", {}).get("publicKeys", [])
    if not keys and "adminPassword" not in profile:
        raise invalid(
            "Authentication using either SSH or by user name and password must be enabled."
        )
    for key in keys:
        if key["path"] != f"/home/{user}/.ssh/authorized_keys":
            raise invalid("Destination path for SSH public keys is limited to its default value.")
        if not re.match(r"ssh-(rsa|ed25519) AAAA", key["keyData"]):
            raise invalid(
                "The value of parameter linuxConfiguration.ssh.publicKeys.keyData is invalid."
            )
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9.-]{0,63}", profile["computerName"]):
        raise invalid("Linux host name cannot exceed 64 characters or contain special characters.")


class Compute:
    def __init__(self, store: Store) -> None:
        self.guests: dict[str, Guest] = {}
        """By `vmId`."""
        self.full_zones: set[str] = set()
        self.core_quota = 100
        self._store = store

    def guest(self, machine: Json) -> Guest:
        return self.guests[machine["properties"]["vmId"]]

    def put(self, new: Json, old: Json | None) -> Json:
        properties = new["properties"]
        size = size_of(new)
        check_storage(properties["storageProfile"], size)
        check_login(properties["osProfile"])
        data = base64.b64decode(properties["osProfile"].pop("customData", ""), validate=True)
        if len(data) > CUSTOM_DATA_BYTES:
            raise invalid(
                "Custom data in OSProfile must have a maximum length of 87380 characters."
            )
        if not set(new.get("zones", [])) <= set(ZONES):
            message = f"The zone(s) {new['zones']} for resource '{new['name']}' is not supported."
            raise ArmError(400, "InvalidAvailabilityZone", message)
        if old:
            return self._put_again(new, old, data)

        interfaces = [
            self._store.referred_to(each["id"], new["id"])
            for each in properties["networkProfile"]["networkInterfaces"]
        ]
        if any("virtualMachine" in each["properties"] for each in interfaces):
            raise ArmError(400, "NicInUse", "The network interface is used by another machine.")
        used = sum(size_of(each).cores for each in self._store.all(MACHINE))
        if used + size.cores > self.core_quota:
            message = (
                "Operation could not be completed as it results in exceeding approved Total "
                f"Regional Cores quota. Current Limit: {self.core_quota}, Current Usage: {used}."
            )
            raise ArmError(409, "OperationNotAllowed", message)

        for interface in interfaces:
            interface["properties"]["virtualMachine"] = {"id": new["id"]}
        properties["vmId"] = str(uuid.uuid4())
        self.guests[properties["vmId"]] = Guest(data)
        disk = properties["storageProfile"]["osDisk"]
        disk_id = f"{new['id'].partition('/providers/')[0]}/providers/{DISK}/{disk['name']}"
        disk.setdefault("managedDisk", {})["id"] = disk_id
        self._store.add({"id": disk_id, "name": disk["name"], "type": DISK})
        set_state(new, "Creating")
        self._store.add(new)
        self._store.later(lambda: self._allocate(new))
        return new

    def _put_again(self, new: Json, old: Json, data: bytes) -> Json:
        if state_of(old) == "Deleting":
            message = f"The VM '{old['name']}' is marked for deletion."
            raise ArmError(409, "OperationNotAllowed", message)
        if data != self.guest(old).custom_data or new.get("zones") != old.get("zones"):
            message = "Changing property 'osProfile.customData' or 'zones' is not allowed."
            raise ArmError(409, "PropertyChangeNotAllowed", message)
        old["tags"] = new.get("tags", {})
        return old

    def _allocate(self, machine: Json) -> None:
        if state_of(machine) != "Creating":
            return
        guest = self.guest(machine)
        if self.full_zones & set(machine.get("zones", [])):
            message = (
                "Allocation failed. We do not have sufficient capacity for the requested VM size "
                "in this zone."
            )
            guest.power, guest.failure = None, ArmError(200, "ZonalAllocationFailed", message)
        else:
            guest.power = "running"
        set_state(machine, "Failed" if guest.failure else "Succeeded")

    def delete(self, machine: Json) -> None:
        def finish() -> None:
            disk = machine["properties"]["storageProfile"]["osDisk"]
            if disk.get("deleteOption") == "Delete":
                self._store.remove(disk["managedDisk"]["id"])
            for each in machine["properties"]["networkProfile"]["networkInterfaces"]:
                if interface := self._store.get(each["id"]):
                    interface["properties"].pop("virtualMachine", None)
            self._store.remove(machine["id"])

        if state_of(machine) != "Deleting":
            set_state(machine, "Deleting")
            self._store.later(finish)

    def with_view(self, machine: Json) -> Json:
        guest = self.guest(machine)
        statuses = [{"code": f"ProvisioningState/{state_of(machine).lower()}", "level": "Info"}]
        if guest.failure and state_of(machine) == "Failed":
            code = f"ProvisioningState/failed/{guest.failure.code}"
            statuses = [{"code": code, "level": "Error", "message": guest.failure.message}]
        if guest.power:
            statuses.append({"code": f"PowerState/{guest.power}", "level": "Info"})
        shown = copy.deepcopy(machine)
        shown["properties"]["instanceView"] = {"statuses": statuses}
        return shown

    def status_only(self, machine: Json) -> Json:
        shown = self.with_view(machine)
        properties = {name: shown["properties"][name] for name in ("vmId", "instanceView")}
        identity = {name: shown[name] for name in ("id", "name", "type", "location")}
        return identity | {"properties": properties}
