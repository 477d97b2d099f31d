"""Instances, and the projects, profiles, images and cluster members that they depend on."""

import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from rigs.lxd.operations import Operations
from rigs.lxd.wire import Call, Json, LxdError, now, status, sync
from rigs.rig import Addresses, Reply

IMAGE_SERVER = "https://cloud-images.ubuntu.com/releases"
REMOTE_IMAGE = re.compile(r"(20|22|24)\.04(/amd64)?")
NAME = re.compile(r"[A-Za-z]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
SIZE = r"\d+([kMGT]B|[KMGT]iB|B)?"
CONFIG_KEYS = {
    r"user\..+|cloud-init\.(user-data|vendor-data|network-config)": r"(?s).*",
    r"linux\.kernel_modules|raw\.lxc": r"(?s).*",
    r"limits\.cpu": r"\d+",
    r"limits\.memory": SIZE,
    r"boot\.autostart|security\.(nesting|privileged)": "true|false",
}
CLOUD_INIT_LOG = "/var/log/cloud-init-output.log"


def default_profiles() -> dict[str, Json]:
    root = {"type": "disk", "path": "/", "pool": "default"}
    nic = {"type": "nic", "name": "eth0", "network": "lxdbr0"}
    return {"default": {"config": {}, "devices": {"root": root, "eth0": nic}}}


@dataclass
class Project:
    config: dict[str, str] = field(default_factory=dict)
    profiles: dict[str, Json] = field(default_factory=default_profiles)


@dataclass
class Member:
    status: str = "Online"
    full: bool = False


@dataclass
class Guest:
    name: str
    project: str
    type: str
    location: str
    config: dict[str, str]
    devices: dict[str, Json]
    profiles: list[str]
    created_at: str = field(default_factory=now)
    running: bool = False
    address: str | None = None
    console: bytes = b""


def check_config(config: Json) -> None:
    for key, value in config.items():
        if not isinstance(value, str):
            raise LxdError(400, "json: cannot unmarshal a config value into type string")
        forms = [form for keys, form in CONFIG_KEYS.items() if re.fullmatch(keys, key)]
        if not forms:
            raise LxdError(400, f"Unknown configuration key: {key}")
        if not re.fullmatch(forms[0], value):
            raise LxdError(400, f"Invalid value: {value}")


class Instances:
    def __init__(self, operations: Operations, addresses: Addresses, members: list[str]) -> None:
        self.guests: dict[tuple[str, str], Guest] = {}
        self.projects = {"default": Project()}
        self.members = {name: Member() for name in members}
        self.pools = {"default"}
        self.networks = {"lxdbr0"}
        self.host_bridges: Callable[[], Collection[str]] = tuple
        """Those that LXD does not manage."""
        self.local_images = {"local-ubuntu": "5f" * 32}
        """Fingerprints by alias."""
        self.downloaded = threading.Event()
        """While this is clear, a create waits for its image, and its instance has no record."""
        self.downloaded.set()
        self._operations = operations
        self._addresses = addresses

    def project(self, name: str) -> Project:
        if name not in self.projects:
            raise LxdError(404, "Project not found")
        return self.projects[name]

    def expanded(self, guest: Guest, part: str) -> Json:
        merged: Json = {}
        for name in guest.profiles:
            merged |= self.projects[guest.project].profiles[name][part]
        return merged | dict(getattr(guest, part))

    def _is_offline(self, location: str) -> bool:
        return self.members.get(location, Member()).status == "Offline"

    def _reach(self, location: str) -> None:
        if self._is_offline(location):
            raise LxdError(500, "Missing event connection with target cluster member")

    def _find(self, call: Call, name: str) -> Guest:
        guest = self.guests.get((call.project, name))
        if not guest:
            raise LxdError(404, "Instance not found")
        self._reach(guest.location)
        return guest

    def _view(self, guest: Guest, with_state: bool) -> Json:
        view: Json = {"name": guest.name, "project": guest.project, "location": guest.location}
        view |= {"description": "", "ephemeral": False, "stateful": False}
        if self._is_offline(guest.location):
            view |= dict.fromkeys(["config", "devices", "profiles", "state"][: 3 + with_state])
            view |= {"architecture": "", "type": "", "created_at": "0001-01-01T00:00:00Z"}
            return view | status("Error")
        view |= status("Running" if guest.running else "Stopped") | {
            "architecture": "x86_64",
            "type": guest.type,
            "created_at": guest.created_at,
            "last_used_at": guest.created_at if guest.address else "1970-01-01T00:00:00Z",
            "config": guest.config,
            "devices": guest.devices,
            "profiles": guest.profiles,
            "expanded_config": self.expanded(guest, "config"),
            "expanded_devices": self.expanded(guest, "devices"),
        }
        if with_state:
            view |= {"state": self._state(guest), "snapshots": None, "backups": None}
        return view

    def _state(self, guest: Guest) -> Json:
        if not guest.running:
            return status("Stopped") | {"network": None, "pid": 0, "processes": 0}

        def nic(host_name: str, *addresses: tuple[str | None, str, str]) -> Json:
            listed = [
                {"family": family, "address": address, "netmask": "24", "scope": scope}
                for address, family, scope in addresses
            ]
            return {"addresses": listed, "host_name": host_name, "state": "up", "mtu": 1500}

        link = ("fe80::216:3eff:fe00:1", "inet6", "link")
        network = {
            "eth0": nic("veth0", (guest.address, "inet", "global"), link) | {"type": "broadcast"},
            "lo": nic("", ("127.0.0.1", "inet", "local")) | {"type": "loopback"},
        }
        return status("Running") | {"network": network, "pid": 4242, "processes": 1}

    def index(self, call: Call) -> Reply:
        if call.parameter("filter"):
            raise LxdError(501, "Filters are not simulated")
        everywhere = call.parameter("all-projects") == "true"
        visible = (call.projects or self.projects) if everywhere else [call.project]
        guests = [guest for guest in self.guests.values() if guest.project in visible]
        if not call.recursion:
            return sync([f"/1.0/instances/{guest.name}" for guest in guests])
        return sync([self._view(guest, call.recursion > 1) for guest in guests])

    def show(self, call: Call, name: str) -> Reply:
        return sync(self._view(self._find(call, name), call.recursion > 0))

    def state(self, call: Call, name: str) -> Reply:
        return sync(self._state(self._find(call, name)))

    def _place(self, target: str) -> str:
        if not self.members:
            if target:
                raise LxdError(400, "Target only allowed when clustered")
            return "none"
        if target.startswith("@") and target != "@default":
            raise LxdError(400, f'Cluster group "{target[1:]}" doesn\'t exist')
        if target in ("", "@default"):
            online = [name for name, member in self.members.items() if member.status == "Online"]
            if not online:
                raise LxdError(400, "No suitable cluster member could be found")
            return min(online, key=[guest.location for guest in self.guests.values()].count)
        if target not in self.members:
            raise LxdError(404, "Cluster member not found")
        if self.members[target].status == "Evacuated":
            raise LxdError(403, "Cluster member is evacuated")
        self._reach(target)
        return target

    def _check_local_image(self, source: Json) -> None:
        if alias := source.get("alias"):
            if alias not in self.local_images:
                raise LxdError(404, "Image alias not found")
        elif not (prefix := source.get("fingerprint")):
            raise LxdError(400, "Must specify one of alias, fingerprint or properties")
        elif not any(known.startswith(prefix) for known in self.local_images.values()):
            raise LxdError(404, "Image not found")

    def create(self, call: Call) -> Reply:
        body, project = call.json(), self.project(call.project)
        source = body.get("source") or {}
        profiles = body.get("profiles")
        guest = Guest(
            name=body.get("name", ""),
            project=call.project,
            type=body.get("type") or "container",
            location=self._place(call.parameter("target")),
            config=body.get("config") or {},
            devices=body.get("devices") or {},
            profiles=["default"] if profiles is None else profiles,
        )
        if source.get("type") != "image":
            raise LxdError(400, f"Unknown source type {source.get('type', '')}")
        if not source.get("server"):
            self._check_local_image(source)
        if guest.type not in ("container", "virtual-machine"):
            raise LxdError(400, "Invalid instance type")
        if size := body.get("instance_type"):
            if not (parts := re.fullmatch(r"c(\d+)-m(\d+)", size)):
                raise LxdError(400, "Provided instance type doesn't exist")
            limits = {"limits.cpu": parts[1], "limits.memory": f"{int(parts[2]) * 1024}MB"}
            guest.config = limits | guest.config
        for name in guest.profiles:
            if name not in project.profiles:
                raise LxdError(500, f'Requested profile "{name}" doesn\'t exist')
        count = sum(other.project == call.project for other in self.guests.values())
        if count >= int(project.config.get("limits.instances", count + 1)):
            message = f'Reached maximum number of instances in project "{call.project}"'
            raise LxdError(500, message)
        if not NAME.fullmatch(guest.name):
            raise LxdError(400, "Invalid instance name: Name must be a valid host name")

        def work() -> None:
            self._make(guest, source)

        return self._operations.begin(call, "Creating instance", guest.name, work, self.downloaded)

    def _make(self, guest: Guest, source: Json) -> None:
        if server := source.get("server"):
            if (server, source.get("protocol")) != (IMAGE_SERVER, "simplestreams"):
                raise LxdError(500, f'Failed getting remote image info: Get "{server}": no host')
            if not REMOTE_IMAGE.fullmatch(source.get("alias", "")):
                raise LxdError(500, "The requested image couldn't be found")
        check_config(guest.config)
        roots = [d for d in self.expanded(guest, "devices").values() if d.get("path") == "/"]
        if len(roots) != 1:
            raise LxdError(400, "Failed detecting root disk device: exactly one is needed")
        if roots[0].get("pool") not in self.pools:
            raise LxdError(404, "Failed creating instance record: Storage pool not found")
        if (guest.project, guest.name) in self.guests:
            message = 'Failed creating instance record: This "instances" entry already exists'
            raise LxdError(409, message)
        if self.members.get(guest.location, Member()).full:
            raise LxdError(500, "Failed creating instance from image: no space left on device")
        self.guests[guest.project, guest.name] = guest

    def patch(self, call: Call, name: str) -> Reply:
        guest, config = self._find(call, name), call.json().get("config") or {}
        check_config(config)
        guest.config |= config
        return sync()

    def change_state(self, call: Call, name: str) -> Reply:
        guest, action = self._find(call, name), call.json().get("action")
        if action not in ("start", "stop"):
            raise LxdError(400, f'Unknown action: "{action}"')
        start = action == "start"

        def work() -> None:
            if guest.running == start:
                raise LxdError(400, f"The instance is already {'running' if start else 'stopped'}")
            for device in self.expanded(guest, "devices").values() if start else ():
                parent = device.get("parent")
                if parent and parent not in {*self.networks, *self.host_bridges()}:
                    raise LxdError(500, f'Parent device "{parent}" doesn\'t exist')
            guest.running = start
            guest.address = guest.address or self._addresses.take()
            guest.config["volatile.last_state.power"] = "RUNNING" if start else "STOPPED"

        doing = "Starting instance" if start else "Stopping instance"
        return self._operations.begin(call, doing, name, work)

    def delete(self, call: Call, name: str) -> Reply:
        if self._find(call, name).running:
            raise LxdError(400, "Instance is running")

        def work() -> None:
            if not self.guests.pop((call.project, name), None):
                raise LxdError(404, "Instance not found")

        return self._operations.begin(call, "Deleting instance", name, work)

    def console(self, call: Call, name: str) -> Reply:
        guest = self._find(call, name)
        if guest.type != "container":
            raise LxdError(500, "Instance is not container type")
        return Reply(200, {"Content-Type": "application/octet-stream"}, guest.console)

    def file(self, call: Call, name: str) -> Reply:
        """cloud-init writes the same output to its log and to the console."""
        guest = self._find(call, name)
        if guest.type != "container" and not guest.running:
            raise LxdError(500, "Instance is not running")
        if call.parameter("path") != CLOUD_INIT_LOG or not guest.console:
            raise LxdError(404, "not found")
        headers = {"Content-Type": "application/octet-stream", "X-LXD-type": "file"}
        return Reply(200, headers | {"X-LXD-mode": "0640"}, guest.console)
