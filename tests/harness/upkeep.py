"""What the tests of backups and upgrades share: workloads to watch, and programs to upgrade to."""

import shutil
import subprocess
from pathlib import Path

from harness import processes
from harness.client import BIN
from harness.waiting import eventually


class Workloads:
    """Daemons that keep writing to the output of the hook that started them."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory / "workloads"
        self._directory.mkdir()
        self.start = f"""
            at={self._directory}/$(echo "$JUJU_UNIT_NAME" | tr / -)
            (while echo alive; do echo >>"$at.beats"; sleep 0.3; done) &
            echo $! >>"$at.pid"
            status-set active
        """

    def assert_untouched(self, *units: str) -> None:
        """Each was started once, and has written again since this call began."""
        for unit in units:
            at = self._directory / unit.replace("/", "-")
            (pid,) = at.with_suffix(".pid").read_text().split()
            beats = at.with_suffix(".beats")
            before = beats.stat().st_size

            def went_on(pid: int = int(pid), beats: Path = beats, before: int = before) -> bool:
                return beats.stat().st_size > before + 1 or not processes.is_alive(pid)

            eventually(went_on, f"the workload of {unit} to write")
            assert processes.is_alive(int(pid)), f"the workload of {unit} has died"


def rebuilt(name: str, directory: Path) -> Path:
    """A copy of one of the programs, with another digest."""
    copy = Path(shutil.copy(BIN / name, directory))
    with copy.open("ab") as file:
        file.write(b"\n")
    return copy


def flawed(name: str, path: Path, command: str, code: str) -> Path:
    """A program that is the real one, except that it runs the shell `code` for one command."""
    source = f"""
        #include <string.h>
        #include <unistd.h>
        int main(int count, char **words) {{
            if (count > 1 && !strcmp(words[1], "{command}"))
                execl("/bin/sh", "sh", "-c", "{code}", NULL);
            return execv("{BIN / name}", words);
        }}
    """
    subprocess.run(["cc", "-x", "c", "-o", path, "-"], input=source, text=True, check=True)
    return path
