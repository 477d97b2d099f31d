"""A rig's server in a process of its own, which cannot outlive the test run."""

import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class Service:
    """Has its port from the start, so that clients queue until it serves, or fail if it dies.

    The command gets the listening socket's descriptor as its last argument. It must exit when its
    standard input closes.
    """

    def __init__(self, log: Path, host: str = "127.0.0.1") -> None:
        self.log = log
        self._listener = socket.create_server((host, 0), backlog=256)
        self._process: subprocess.Popen[bytes] | None = None
        self.url = f"http://{host}:{self._listener.getsockname()[1]}"

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
        with self._listener, self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, str(self._listener.fileno())],
                cwd=self.log.parent,
                env=environment,
                pass_fds=[self._listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def tail(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        return "\n".join([f"--- {self.log}", *lines[-20:]])

    def close(self) -> None:
        self._listener.close()
        if self._process:
            with self._process:
                self._process.kill()
