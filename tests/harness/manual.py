"""Runs the shell blocks of a page as they are written."""

import re
import subprocess
from pathlib import Path

from harness.client import REPOSITORY, Client
from harness.waiting import PATIENCE


def blocks(page: str) -> list[str]:
    found = re.findall(r"^```sh\n(.*?)^```", (REPOSITORY / page).read_text(), re.S | re.M)
    assert found, f"{page} has no commands"
    return found


def run(client: Client, script: str, cwd: Path) -> str:
    """Stops at the first command that fails, and gives all that was printed to standard output."""
    shell = ["bash", "-euxo", "pipefail", "-c", script]
    done = subprocess.run(
        shell,
        cwd=cwd,
        env=client.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE * 5,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def commands_suggested_by_demo(printed: str) -> str:
    """Without the one that watches until it is interrupted."""
    lines = re.findall(r"^  (.*)", printed.partition("\nTry next:")[2], re.M)
    return "\n".join(line.partition(" && coven status --watch")[0] for line in lines)
