"""The fixtures. Each cleans up after itself, and a failed test gets the status and the logs."""

import difflib
import functools
import os
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import pytest

from harness import Charm, Client, Controller, Model

FAILED = pytest.StashKey[bool]()


@pytest.fixture
def coven(request: pytest.FixtureRequest) -> Iterator[Client]:
    """A new user, who has no controller."""
    client = Client()
    yield client
    client.close(check=not request.node.stash.get(FAILED, False))


@pytest.fixture
def unchecked() -> Iterator[Client]:
    """The same, for controllers that cannot be destroyed in good order. They are killed."""
    client = Client()
    yield client
    client.close(check=False)


@pytest.fixture
def controller(coven: Client) -> Controller:
    """A controller named `dev` of the test's own, which it may kill or reconfigure."""
    return coven.bootstrap()


@pytest.fixture(scope="session")
def shared_controller() -> Iterator[Controller]:
    """One for each worker. Change nothing on it but your own models."""
    with Client() as client:
        yield client.bootstrap()


@pytest.fixture
def model(shared_controller: Controller) -> Iterator[Model]:
    """A new model on the shared controller."""
    yield shared_controller.add_model()
    for each in list(shared_controller.models):
        each.destroy("--force")


@pytest.fixture
def charm(tmp_path: Path) -> Callable[..., Charm]:
    """Writes a `Charm`: `charm("db", hooks={...}, options={...}, provides={...})`."""
    return functools.partial(Charm, tmp_path / "charms")


@pytest.fixture
def snapshot(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Compares results with `snapshots/TEST.txt`. `UPDATE_SNAPSHOTS=1` writes that file instead.

    UUIDs, addresses, times and temporary paths are masked, and `masks` adds patterns to those.
    """
    file = request.path.parent / "snapshots" / f"{request.node.name.removeprefix('test_')}.txt"

    def check(*results: object, masks: dict[str, str] | None = None) -> None:
        __tracebackhide__ = True
        actual = "\n".join(map(str, results))
        if tmp_path := request.node.funcargs.get("tmp_path"):
            actual = actual.replace(str(tmp_path), "[TMP]")
        for pattern, mask in (*(masks or {}).items(), *MASKS.items()):
            actual = re.sub(pattern, mask, actual)
        if os.environ.get("UPDATE_SNAPSHOTS"):
            file.parent.mkdir(exist_ok=True)
            file.write_text(actual)
        expected = file.read_text() if file.exists() else ""
        if actual != expected:
            lines = (expected.splitlines(), actual.splitlines())
            difference = "\n".join(difflib.unified_diff(*lines, str(file), "now", lineterm=""))
            pytest.fail(f"{difference}\nIf this is right, run again with UPDATE_SNAPSHOTS=1", False)

    return check


MASKS = {
    r'(?<=last-connection: )"\d{4}-\d\d-\d\d"': "[DATE]",
    r"/tmp/cv-\w+": "[ROOT]",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "[UUID]",
    r"\b127(\.\d+){3}(:\d+)?": "[ADDRESS]",
    r"\b\d\d:\d\d:\d\d": "[TIME]",
    r"\bm\d+\b": "[MODEL]",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        item.stash[FAILED] = True
        used = getattr(item, "funcargs", {}).values()
        clients = {
            each.client if isinstance(each, Controller | Model) else each
            for each in used
            if isinstance(each, Client | Controller | Model)
        }
        for client in clients:
            for controller in client.controllers:
                report.sections.extend(evidence(controller))
    return report


def evidence(controller: Controller) -> Iterator[tuple[str, str]]:
    for model in controller.models:
        for command in (("status", "--relations"), ("debug-log", "--limit", "100")):
            result = model.attempt(*command, env={"COVEN_TIMEOUT": "10s"})
            yield f"{model.full_name}: {command[0]}", str(result)
    machines = controller.directory / "dev/machines"
    patterns = ("*/console.log", "*/root/var/log/juju/machine-*.log")
    logs = [log for pattern in patterns for log in sorted(machines.glob(pattern))[:5]]
    for log in (
        *controller.directory.glob("*.log"),
        *controller.directory.glob("nodes/*/*.log"),
        *logs,
    ):
        try:
            lines = log.read_text(errors="replace").splitlines()
        except OSError as error:
            lines = [str(error)]
        if lines:
            yield str(log.relative_to(controller.directory.parent)), "\n".join(lines[-40:])
