"""Nothing boots in a rig, so this runs each instance's user-data on a dev machine in its stead."""

import base64
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rigs.rig import Instance, Rig

DevCloud = Callable[[str, str, Any], Any]
"""Calls a dev cloud's API with a method, a path and a body, as `Controller.dev_cloud` does."""


@dataclass
class Machine:
    id: str
    root: Path
    shown: int = 0
    """How much of its console the cloud has been given."""
    on: bool = True


class Booter:
    """Boots each instance of a model once, with its own address, for as long as the cloud runs it.

    A test may change `may_boot` to hold instances back, and `netns` to name the network namespace
    that an instance boots in.
    """

    def __init__(self, rig: Rig, model: str, dev_cloud: DevCloud) -> None:
        self.may_boot: Callable[[Instance], bool] = lambda instance: True
        self.netns: Callable[[Instance], str | None] = lambda instance: None
        self.machines: dict[str, Machine] = {}
        """By the instance's id."""
        self._rig, self._model, self._dev_cloud = rig, model, dev_cloud
        self._attempts: dict[str, str] = {}
        self._closing = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            pause = 0.0
            while not self._closing.wait(pause):
                began = time.monotonic()
                instances = self._rig.instances(self._model)
                # A cloud that is slow to list needs its time for other things.
                pause = min(0.2 + 2 * (time.monotonic() - began), 5)
                self._follow({each.id: each for each in instances})
        except Exception as error:
            self._failure = error
            raise

    def _follow(self, instances: dict[str, Instance]) -> None:
        for name, machine in list(self.machines.items()):
            # MAAS gives a released machine's id to a later attempt.
            instance = instances.get(name)
            if instance is None or instance.key != self._attempts[name]:
                self._dev_cloud("DELETE", f"/v1/machines/{self.machines.pop(name).id}", None)
                continue
            if machine.on != instance.bootable:
                machine.on = instance.bootable
                switch = "start" if machine.on else "stop"
                self._dev_cloud("POST", f"/v1/machines/{machine.id}/{switch}", None)
            self._show_console(name, machine)
        for name, instance in instances.items():
            is_new = self._attempts.get(name) != instance.key
            if is_new and instance.bootable and instance.addresses and self.may_boot(instance):
                self._boot(instance)

    def _boot(self, instance: Instance) -> None:
        request = {
            "key": f"{self._rig.name} {instance.id} {instance.key}",
            "user_data": base64.b64encode(instance.user_data).decode(),
            "address": instance.addresses[0],
            "files": self._rig.first_boot_files(instance.id),
            "netns": self.netns(instance),
        }
        made = self._dev_cloud("POST", "/v1/machines", request)
        self._attempts[instance.id] = instance.key
        self.machines[instance.id] = Machine(made["id"], Path(made["root"]))

    def _show_console(self, instance: str, machine: Machine) -> None:
        console = machine.root.with_name("console.log")
        new = console.read_bytes()[machine.shown :] if console.exists() else b""
        if new:
            machine.shown += len(new)
            self._rig.feed_console(instance, new.decode(errors="replace"))

    def close(self) -> None:
        """Stops following the cloud. The machines that are left end with their dev cloud."""
        self._closing.set()
        self._thread.join()
        if self._failure:
            raise RuntimeError("the booter failed") from self._failure
