"""Storage pools, networks and profiles: what `lxd init` would make, made through the API."""

from rigs.lxd.instances import Instances, check_config
from rigs.lxd.wire import Call, Json, LxdError, sync
from rigs.rig import Reply

DEVICE_TYPES = {"disk", "gpu", "nic", "none", "proxy", "unix-block", "unix-char", "usb"}


class Setup:
    def __init__(self, instances: Instances, bridge: str) -> None:
        self._instances = instances
        self._bridge = bridge

    def clear(self) -> None:
        """Makes it a LXD that has only just been installed."""
        self._instances.pools.clear()
        self._instances.networks.clear()
        self._instances.project("default").profiles["default"] = {"config": {}, "devices": {}}

    def pools(self, call: Call) -> Reply:
        pools = {name: {"name": name, "driver": "dir"} for name in self._instances.pools}
        return call.collection("storage-pools", pools)

    def add_pool(self, call: Call) -> Reply:
        body = call.json()
        if body.get("driver") != "dir":
            raise LxdError(400, "Unknown driver")
        if body["name"] in self._instances.pools:
            raise LxdError(400, "The storage pool already exists")
        self._instances.pools.add(body["name"])
        return sync()

    def _network(self, name: str) -> Json:
        config = {"ipv4.address": self._bridge, "ipv4.nat": "true", "ipv6.address": "none"}
        return {"name": name, "type": "bridge", "managed": True, "config": config}

    def networks(self, call: Call) -> Reply:
        return call.collection("networks", {n: self._network(n) for n in self._instances.networks})

    def network(self, call: Call, name: str) -> Reply:
        if name not in self._instances.networks:
            raise LxdError(404, "Network not found")
        return sync(self._network(name))

    def add_network(self, call: Call) -> Reply:
        name = call.json()["name"]
        if name in self._instances.networks:
            raise LxdError(400, "The network already exists")
        self._instances.networks.add(name)
        return sync()

    def _profiles(self, call: Call) -> dict[str, Json]:
        return self._instances.project(call.project).profiles

    def _find(self, call: Call, name: str) -> Json:
        if name not in self._profiles(call):
            raise LxdError(404, "Profile not found")
        return self._profiles(call)[name]

    def _checked(self, body: Json) -> Json:
        profile = {"config": body.get("config") or {}, "devices": body.get("devices") or {}}
        check_config(profile["config"])
        for name, device in profile["devices"].items():
            if device.get("type") not in DEVICE_TYPES:
                raise LxdError(400, f'Device validation failed for "{name}": Unsupported type')
            if "pool" in device and device["pool"] not in self._instances.pools:
                raise LxdError(400, f'Device validation failed for "{name}": No such pool')
        return profile

    def profiles(self, call: Call) -> Reply:
        views = {name: {"name": name} | each for name, each in self._profiles(call).items()}
        return call.collection("profiles", views)

    def profile(self, call: Call, name: str) -> Reply:
        return sync({"name": name, "description": ""} | self._find(call, name))

    def add_profile(self, call: Call) -> Reply:
        body = call.json()
        if body["name"] in self._profiles(call):
            raise LxdError(500, "The profile already exists")
        self._profiles(call)[body["name"]] = self._checked(body)
        return sync()

    def replace_profile(self, call: Call, name: str) -> Reply:
        self._find(call, name).update(self._checked(call.json()))
        return sync()

    def patch_profile(self, call: Call, name: str) -> Reply:
        profile = self._find(call, name)
        for part, entries in self._checked(call.json()).items():
            profile[part] = profile[part] | entries
        return sync()

    def delete_profile(self, call: Call, name: str) -> Reply:
        self._find(call, name)
        guests = self._instances.guests.values()
        if any(guest.project == call.project and name in guest.profiles for guest in guests):
            raise LxdError(500, "Profile is currently in use")
        del self._profiles(call)[name]
        return sync()
