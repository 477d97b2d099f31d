"""A model, and the machines that it has on the dev cloud."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from harness import processes
from harness.waiting import PATIENCE, eventually

if TYPE_CHECKING:
    from harness.client import Argument, Options, Result
    from harness.controller import Controller


class Model:
    """Its `attempt`, `run`, `fails` and `json` are the client's, with `-m` added."""

    def __init__(self, controller: Controller, name: str) -> None:
        self.controller = controller
        self.client = controller.client
        self.name = name
        self.full_name = f"{controller.name}:{name}"

    def attempt(self, command: str, *arguments: Argument, **options: Unpack[Options]) -> Result:
        __tracebackhide__ = True
        return self.client.attempt(command, "-m", self.full_name, *arguments, **options)

    def run(self, command: str, *arguments: Argument, **options: Unpack[Options]) -> Result:
        __tracebackhide__ = True
        return self.client.run(command, "-m", self.full_name, *arguments, **options)

    def fails(self, command: str, *arguments: Argument, **options: Unpack[Options]) -> Result:
        __tracebackhide__ = True
        return self.client.fails(command, "-m", self.full_name, *arguments, **options)

    def json(self, command: str, *arguments: Argument, **options: Unpack[Options]) -> Any:
        __tracebackhide__ = True
        return self.client.json(command, "-m", self.full_name, *arguments, **options)

    @cached_property
    def uuid(self) -> str:
        return str(self.json("show-model")[self.name]["model-uuid"])

    def status(self) -> Any:
        return self.json("status")

    def unit(self, name: str) -> Any:
        """A unit's entry in the status."""
        return self.status()["applications"][name.partition("/")[0]]["units"][name]

    def wait(self) -> Any:
        """Waits until the model has settled without an error, and gives its status."""
        __tracebackhide__ = True
        self.run("wait", "--timeout", f"{PATIENCE:.0f}s")
        return self.status()

    def listed(self) -> Any:
        """Waits until the cloud lists every machine as running, and gives the status.

        A model may settle before that, and status then lacks what only the cloud knows.
        """
        __tracebackhide__ = True

        def running() -> Any:
            status = self.status()
            for machine in status["machines"].values():
                assert machine["machine-status"]["current"] == "running", machine
            return status

        return eventually(running, "the cloud to list every machine")

    def log(self) -> str:
        return self.run("debug-log", "--limit", 0).stdout

    def destroy(self, *flags: Argument) -> None:
        self.client.run("destroy-model", self.full_name, "--no-prompt", *flags)
        self.controller.models.remove(self)

    def instance(self, machine: int | str) -> Any:
        """What the dev cloud says of a machine, once it has one. A unit stands for its machine."""
        number = self.unit(str(machine))["machine"] if "/" in str(machine) else str(machine)

        def look() -> Any:
            listed = self.controller.dev_cloud("GET", "/v1/machines")["machines"]
            wanted = self.status()["machines"][number]["instance-id"]
            return {each["id"]: each for each in listed}[wanted]

        return eventually(look, f"machine {number} to have an instance")

    def root(self, machine: int | str) -> Path:
        """The directory that is a machine's `/`."""
        return Path(self.instance(machine)["root"])

    def agent_pid(self, machine: int | str) -> int:
        root = self.root(machine)
        return eventually(lambda: agent_under(root), f"the agent of {machine} to run")

    def kill_agent(self, machine: int | str) -> None:
        """Sends SIGKILL. The machine soon starts the agent again."""
        processes.kill(self.agent_pid(machine))

    def agent_frozen(self, machine: int | str) -> AbstractContextManager[None]:
        """Keeps the agent silent, as if it were cut off."""
        return processes.frozen(self.agent_pid(machine))

    @contextmanager
    def agent_down(self, machine: int | str) -> Iterator[None]:
        """Kills the agent, and keeps it from being started again. Workloads run on."""
        agent = self.agent_pid(machine)
        keeper = processes.parent(agent)
        assert keeper in [each.pid for each in processes.under(self.root(machine))]
        with processes.frozen(keeper):
            processes.kill(agent)
            yield


def agent_under(root: Path) -> int | None:
    """Between fork and exec, an agent's child looks just like it."""
    command = (str(root / "var/lib/coven/coven-agent"), "run")
    alike = [each.pid for each in processes.under(root) if each.arguments == command]
    return next((pid for pid in alike if processes.parent(pid) not in (0, *alike)), None)
