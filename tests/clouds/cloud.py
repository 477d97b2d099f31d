"""A rig as a controller's cloud: reached through a proxy, with models whose instances boot."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from clouds.booter import Booter
from clouds.proxy import Proxy
from harness import Controller, Model, eventually
from harness.client import Argument
from rigs.rig import Instance, Rig


class Cloud:
    def __init__(self, rig: Rig, controller: Controller, scratch: Path) -> None:
        self.rig = rig
        self.controller = controller
        self.name = f"my-{rig.name}"
        self.proxy = Proxy(rig)
        self.models: list[CloudModel] = []
        self._scratch = scratch

    def define(self) -> None:
        """Adds the cloud and the rig's credential, named `main`, to the controller."""
        file = self._write("clouds", self.rig.cloud(self.proxy.url))
        self.controller.client.run("add-cloud", self.name, "-f", file, "-c", self.controller.name)
        self.controller.client.run(*self.adding_credential("main", self.rig.credential()))

    def adding_credential(self, name: str, credential: dict[str, Any]) -> list[Argument]:
        """The command that adds a credential."""
        file = self._write("credentials", {name: credential})
        return ["add-credential", self.name, "-f", file, "-c", self.controller.name]

    def _write(self, kind: str, entry: dict[str, Any]) -> Path:
        file = self._scratch / f"{self.name}-{kind}.yaml"
        file.write_text(yaml.safe_dump({kind: {self.name: entry}}))
        return file

    def add_model(self, *arguments: Argument) -> CloudModel:
        poll = ("--config", "cloud-poll-interval=1s")
        plain = self.controller.add_model(None, self.name, *poll, *arguments)
        model = self.controller.models[-1] = CloudModel(self, plain.name)
        self.models.append(model)
        return model

    def close(self, *, destroy: bool) -> None:
        """With `destroy`, it is a failure if the models leave anything on the cloud."""
        try:
            self.proxy.heal()
            for model in list(self.models) if destroy else []:
                model.destroy("--force")
        finally:
            self.proxy.close()
            for model in self.models:
                model.booter.close()


class CloudModel(Model):
    def __init__(self, cloud: Cloud, name: str) -> None:
        super().__init__(cloud.controller, name)
        self.cloud = cloud
        self.booter = Booter(cloud.rig, self.uuid, cloud.controller.dev_cloud)

    def instances(self) -> list[Instance]:
        """As the cloud's own API shows them."""
        return self.cloud.rig.instances(self.uuid)

    def problems(self) -> set[str]:
        return {problem["code"] for problem in self.status()["problems"]}

    def converged(self, count: int) -> dict[str, Instance]:
        """Asserts that there are so many machines, each started on one instance and no other.

        Gives each machine's instance, which is the very one that its agent runs on.
        """
        instances = {each.id: each for each in self.instances()}
        assert len(instances) == count, list(instances.values())
        status = self.status()
        machines = status["machines"]
        assert {each["instance-id"] for each in machines.values()} == set(instances), status
        assert len(machines) == count
        for machine in machines.values():
            assert machine["juju-status"]["current"] == "started", machine
            assert machine["machine-status"]["current"] == "running", machine
            # These come from the agent, and the instance's id from the cloud.
            reported = machine["network-interfaces"].values()
            address = instances[machine["instance-id"]].addresses[0]
            assert any(address in each["ip-addresses"] for each in reported), machine
        assert not status["problems"] and not status["unsettled"], status
        return {number: instances[each["instance-id"]] for number, each in machines.items()}

    def converge(self, count: int) -> dict[str, Instance]:
        return eventually(lambda: self.converged(count), f"{count} machines, with an instance each")

    def destroy(self, *flags: Argument) -> None:
        super().destroy(*flags)
        self.ended()

    def ended(self) -> None:
        """Checks that the cloud holds nothing of a model that has been destroyed."""
        self.cloud.models.remove(self)
        self.booter.close()
        assert self.cloud.rig.leftovers(self.uuid) == []
