"""Finds the processes that a test started, by the test's own directory, and signals them by id."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.waiting import eventually


@dataclass(frozen=True)
class Process:
    pid: int
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.pid} {' '.join(self.arguments)}"


def under(directory: Path) -> list[Process]:
    """The live processes whose `COVEN_DATA` or `COVEN_ROOT` is `directory`, or lies in it."""
    marks = tuple(os.fsencode(f"{name}={directory}/") for name in ("COVEN_DATA", "COVEN_ROOT"))
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            variables = Path("/proc", name, "environ").read_bytes().split(b"\0")
            words = command_line(int(name))
            # sshd writes its title over its environment, but names its config file there.
            is_sshd = words[0].startswith("sshd: ") and f" {directory}/" in words[0]
            if is_sshd or any((variable + b"/").startswith(marks) for variable in variables):
                found.append(Process(int(name), words))
    return found


def children() -> list[Process]:
    """The live processes that this one started."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if parent(pid) == os.getpid() and is_alive(pid):
            with suppress(OSError):
                found.append(Process(pid, command_line(pid)))
    return found


def command_line(pid: int) -> tuple[str, ...]:
    return tuple(os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0").split("\0"))


def states(pid: int) -> set[str]:
    """The state letter of each of its threads."""
    letters = set()
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                letters.add((thread / "stat").read_text().rpartition(") ")[2][:1])
    return letters


def parent(pid: int) -> int:
    """0 if the process has gone."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])
    return 0


def is_alive(pid: int) -> bool:
    return bool(states(pid) - {"Z", "X", ""})


def send(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def kill(pid: int) -> None:
    """Sends SIGKILL, and waits until its files and locks are released."""
    send(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid), f"process {pid} to end")


@contextmanager
def frozen(pid: int) -> Iterator[None]:
    """Keeps a process silent, with its connections open."""
    send(pid, signal.SIGSTOP)
    try:
        eventually(lambda: states(pid) <= {"T", "Z"}, f"process {pid} to stop")
        yield
    finally:
        send(pid, signal.SIGCONT)


def kill_all_under(directory: Path) -> None:
    def none_left() -> bool:
        left = under(directory)
        for process in left:
            kill(process.pid)
        return not left

    eventually(none_left, f"the processes of {directory} to end")
