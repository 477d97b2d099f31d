"""A user with a home and client files of their own, who runs the real `coven`."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from harness import processes
from harness.controller import Controller, loopback_address
from harness.waiting import PATIENCE

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("COVEN_BIN") or REPOSITORY / "target/debug").resolve()

# Compiled plugins are keyed by digest and written in one step, so every controller can share them.
CACHE = REPOSITORY / "target/test-cache"

Argument = str | int | os.PathLike[str]


class Options(TypedDict, total=False):
    stdin: str
    # A value of None unsets the variable.
    env: Mapping[str, str | None]
    cwd: Path
    timeout: float


@dataclass(frozen=True)
class Result:
    command: str
    returncode: int
    stdout: str
    stderr: str

    def __str__(self) -> str:
        status = f"[exit {self.returncode}]\n" if self.returncode else ""
        stderr = "".join(f"! {line}" for line in self.stderr.splitlines(keepends=True))
        return f"$ {self.command}\n{self.stdout}{stderr}{status}"


class Running(subprocess.Popen[str]):
    """Its `with` block kills it on a failure, since it may be waiting for the test to go on."""

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        if failure:
            self.kill()
        super().__exit__(failure, *details)


class Client:
    """Use it in a `with` block, or call `close`."""

    def __init__(self) -> None:
        if not (BIN / "coven").exists():
            raise FileNotFoundError(f"{BIN}/coven is not built; COVEN_BIN names another directory")
        # Not pytest's directory, whose paths are too long for sockets.
        self.root = Path(tempfile.mkdtemp(prefix="cv-", dir="/tmp"))
        self.home, self.data, self.tmp = self.root / "home", self.root / "data", self.root / "tmp"
        self.home.mkdir()
        self.tmp.mkdir()
        self.controllers: list[Controller] = []
        # Nothing else is inherited: a developer's cloud credentials must not reach a test.
        self.env = {
            # A closed port, which `bootstrap` passes on: no test may reach the real store.
            "CHARMHUB_URL": "http://127.0.0.1:1",
            "COVEN_CACHE": str(CACHE),
            "COVEN_DATA": str(self.data),
            "COVEN_TIMEOUT": f"{PATIENCE:.0f}s",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            # Charms find `ops` through the Python that runs the tests.
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TMPDIR": str(self.tmp),
            "TZ": "UTC",
        }

    def start(self, *arguments: Argument, **options: Unpack[Options]) -> subprocess.Popen[str]:
        """Starts a command, with a pipe for each of its streams."""
        env = {**self.env, **options.get("env", {})}
        return Running(
            [BIN / "coven", *map(text, arguments)],
            env={name: value for name, value in env.items() if value is not None},
            cwd=options.get("cwd", self.home),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def attempt(self, *arguments: Argument, **options: Unpack[Options]) -> Result:
        """Runs a command, whatever its exit status."""
        __tracebackhide__ = True
        command = shlex.join(["coven", *map(text, arguments)])
        with self.start(*arguments, **options) as process:
            try:
                limit = options.get("timeout", PATIENCE * 1.5)
                stdout, stderr = process.communicate(options.get("stdin", ""), limit)
            except subprocess.TimeoutExpired:
                process.kill()
                result = Result(command, process.wait(), *process.communicate())
                raise AssertionError(f"the command did not finish:\n{result}") from None
        return Result(command, process.returncode, stdout, stderr)

    def run(self, *arguments: Argument, **options: Unpack[Options]) -> Result:
        """Runs a command that must succeed."""
        __tracebackhide__ = True
        result = self.attempt(*arguments, **options)
        if result.returncode != 0:
            raise AssertionError(f"the command failed:\n{result}")
        return result

    def fails(self, *arguments: Argument, **options: Unpack[Options]) -> Result:
        """Runs a command that must fail, with an error and not a crash."""
        __tracebackhide__ = True
        result = self.attempt(*arguments, **options)
        if result.returncode not in (1, 2) or "ERROR " not in result.stderr:
            raise AssertionError(f"the command did not fail with an error:\n{result}")
        return result

    def json(self, *arguments: Argument, **options: Unpack[Options]) -> Any:
        __tracebackhide__ = True
        return json.loads(self.run(*arguments, "--format", "json", **options).stdout)

    def bootstrap(self, name: str = "dev", *flags: Argument, cloud: str = "dev") -> Controller:
        """Makes a controller on this machine."""
        if not any(text(flag).startswith("--listen") for flag in flags):
            # On an address of its own, no other test can take its port while it is down.
            flags = (*flags, "--listen", f"{loopback_address()}:0")
        self.run("bootstrap", cloud, name, "--here", *flags)
        controller = Controller(self, name)
        self.controllers.append(controller)
        return controller

    def hide_program(self, name: str) -> Path:
        """Takes one program off the PATH, and gives the directory that is then all of it."""
        (tools := self.root / "path").mkdir()
        for directory in self.env["PATH"].split(os.pathsep):
            with suppress(OSError):
                for found in set(os.listdir(directory)) - {name, *os.listdir(tools)}:
                    (tools / found).symlink_to(Path(directory, found).absolute())
        self.env["PATH"] = str(tools)
        return tools

    def processes(self) -> list[processes.Process]:
        """Every process that this user's commands led to, machines included."""
        return processes.under(self.root)

    def files(self) -> list[Path]:
        """All that is in the data directory and the temporary one."""
        return sorted([*self.data.rglob("*"), *self.tmp.rglob("*")])

    def close(self, *, check: bool = True) -> None:
        """Destroys the controllers. With `check`, it is a failure if that leaves a process."""
        try:
            if check:
                for name in self.json("controllers")["controllers"]:
                    flags = ("--no-prompt", "--destroy-all-models", "--force")
                    self.run("destroy-controller", name, *flags)
                if left := self.processes():
                    raise AssertionError("processes are left:\n" + "\n".join(map(str, left)))
        finally:
            processes.kill_all_under(self.root)
            shutil.rmtree(self.root)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close(check=failure is None)


def text(argument: Argument) -> str:
    return str(argument) if isinstance(argument, int) else os.fspath(argument)
