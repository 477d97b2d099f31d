"""An LXD or MAAS whose instances are judged by its API alone, so that it may be a real one."""

import secrets
from pathlib import Path
from typing import Any

import yaml

from harness import Controller, Model, eventually
from harness.client import Argument, Result
from rigs.lxd.rig import LxdApi
from rigs.maas.rig import MaasApi
from rigs.rig import Instance


class Unbooted:
    """With no proxy in between, the cloud itself checks coven's certificate."""

    def __init__(self, rig: LxdApi | MaasApi, controller: Controller, scratch: Path) -> None:
        self.rig = rig
        self.controller = controller
        self.name = f"lab-{secrets.token_hex(4)}"
        self._scratch = scratch

    def _add(self, kind: str, entry: dict[str, Any]) -> Result:
        file = self._scratch / f"{kind}.yaml"
        file.write_text(yaml.safe_dump({f"{kind}s": {self.name: entry}}))
        return self.controller.client.attempt(f"add-{kind}", self.name, "-f", file)

    def add_cloud(self, entry: dict[str, Any]) -> None:
        result = self._add("cloud", entry)
        assert result.returncode == 0, result.stderr

    def offer_credential(self, credential: dict[str, Any], name: str = "main") -> Result:
        return self._add("credential", {name: credential})

    def add_credential(self, credential: dict[str, Any]) -> None:
        result = self.offer_credential(credential)
        assert result.returncode == 0, result.stderr

    def add_model(self, *settings: str) -> Model:
        flags: list[Argument] = []
        for setting in ("cloud-poll-interval=500ms", *settings):
            flags += ["--config", setting]
        return self.controller.add_model(None, self.name, *flags)

    def running(self, model: Model, machine: int) -> Instance:
        """Waits until coven and the cloud agree that the machine's instance runs."""

        def look() -> Instance:
            shown = model.status()["machines"][str(machine)]
            assert shown["machine-status"]["current"] == "running", shown
            instances = {each.id: each for each in self.rig.instances(model.uuid)}
            return instances[shown["instance-id"]]

        return eventually(look, f"machine {machine} to run")

    def close(self) -> None:
        models, self.controller.models = self.controller.models, []
        for model in models:
            uuid = model.uuid
            model.client.run("destroy-model", model.full_name, "--no-prompt")
            assert self.rig.leftovers(uuid) == []


def problem(model: Model, code: str, machine: int) -> str:
    """Waits for a problem with that machine, and gives all that it says."""

    def look() -> str | None:
        for found in model.status()["problems"]:
            if found["code"] == code and str(machine) in found["entities"]:
                return "\n".join([found["cause"], *found["evidence"], found["next"]])
        return None

    return eventually(look, f"machine {machine} to have the problem {code}")
