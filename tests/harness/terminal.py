"""Runs a command on a pseudo-terminal, and answers its questions."""

import os
import select
import subprocess
import termios

from harness.client import BIN, Argument, Client, text
from harness.waiting import PATIENCE, eventually


class Terminal:
    """Use it in a `with` block, at whose end the command must succeed."""

    def __init__(self, client: Client, *arguments: Argument) -> None:
        self._keyboard, line = os.openpty()
        self._process = subprocess.Popen(
            [BIN / "coven", *map(text, arguments)],
            env={**client.env, "NO_COLOR": "1", "TERM": "xterm"},
            cwd=client.home,
            stdin=line,
            stdout=line,
            stderr=line,
            start_new_session=True,
        )
        os.close(line)
        self.screen = ""
        self._answered = 0

    def _read(self) -> bool:
        assert select.select([self._keyboard], [], [], PATIENCE)[0], f"stuck at:\n{self.screen}"
        try:
            shown = os.read(self._keyboard, 4096)
        except OSError:
            return False
        self.screen += shown.decode(errors="replace").replace("\r", "")
        return bool(shown)

    def answer(self, question: str, typed: str, *, hidden: bool = False) -> None:
        while question not in self.screen[self._answered :]:
            assert self._read(), f"it ended without asking {question!r}:\n{self.screen}"
        self._answered = self.screen.index(question, self._answered) + len(question)
        if hidden:
            eventually(
                lambda: not termios.tcgetattr(self._keyboard)[3] & termios.ECHO, "echo to go off"
            )
        os.write(self._keyboard, f"{typed}\n".encode())

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                while self._read():
                    pass
                assert self._process.wait(PATIENCE) == 0, self.screen
        finally:
            self._process.kill()
            self._process.wait()
            os.close(self._keyboard)
