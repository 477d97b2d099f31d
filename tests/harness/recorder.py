"""A charm that records what each hook is told, and runs a test's commands within a hook."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from harness.charms import Charm
from harness.client import Result
from harness.model import Model

RECORD = """
unit=$(echo "$JUJU_UNIT_NAME" | tr / -)
line=$hook
if [ -n "${JUJU_RELATION_ID:-}" ]; then
    line="$line ${JUJU_REMOTE_UNIT:-$JUJU_REMOTE_APP} [$(relation-list | xargs)]"
fi
echo "$line${JUJU_DEPARTING_UNIT:+ leaving $JUJU_DEPARTING_UNIT}" >>"$notes/$unit"
[ "$hook" != start ] || status-set active
if [ "$hook" = config-changed ]; then
    job=$notes/$unit.$(config-get job)
    [ ! -e "$job" ] || . "$job"
fi
"""


class Recorder:
    """Deploy its `charm` under its own name. `hooks` and the keywords are as for a `Charm`."""

    def __init__(
        self,
        model: Model,
        directory: Path,
        name: str = "app",
        hooks: Mapping[str, str] | None = None,
        options: Mapping[str, object] | None = None,
        **metadata: object,
    ) -> None:
        self.model = model
        self.notes = directory / f"{name}.notes"
        self.notes.mkdir()
        cases = "".join(f"{hook})\n{code}\n;;\n" for hook, code in (hooks or {}).items())
        code = f"notes={shlex.quote(str(self.notes))}{RECORD}case $hook in\n{cases}esac"
        options = {"job": {"type": "int", "default": 0}, **(options or {})}
        self.charm = Charm(directory, name, {"*": code}, options, **metadata)
        self._jobs = 0
        self._read: dict[str, int] = {}

    def news(self, unit: str) -> list[str]:
        """The hooks that a unit has begun since this was last asked."""
        lines = (self.notes / unit.replace("/", "-")).read_text().splitlines()
        start, self._read[unit] = self._read.get(unit, 0), len(lines)
        return lines[start:]

    def begin(self, unit: str, script: str) -> None:
        """Has a unit run a script in `config-changed`, which fires on all of its application."""
        self._jobs += 1
        (self.notes / f"{unit.replace('/', '-')}.{self._jobs}").write_text(script)
        self.model.run("config", self.charm.name, f"job={self._jobs}")

    def run(self, unit: str, *commands: str) -> list[Result]:
        """Runs commands in one hook, and waits for the model to settle."""
        script = "".join(
            f'code=0; ({command}) >"$notes/{n}.out" 2>"$notes/{n}.err" || code=$?\n'
            f'echo $code >"$notes/{n}.code"\n'
            for n, command in enumerate(commands)
        )
        self.begin(unit, script)
        self.model.wait()

        def take(name: str) -> str:
            text = (self.notes / name).read_text()
            (self.notes / name).unlink()
            return text

        return [
            Result(command, int(take(f"{n}.code")), take(f"{n}.out"), take(f"{n}.err"))
            for n, command in enumerate(commands)
        ]

    def check(self, unit: str, *cases: tuple[str, str]) -> None:
        """Runs commands in one hook, each with what it must print, bar the last line break.

        A failure is expected as its exit status and its error, as in `1 ERROR permission denied`.
        """
        __tracebackhide__ = True
        results = self.run(unit, *(command for command, _ in cases))
        wrong = []
        for result, (command, expected) in zip(results, cases, strict=True):
            status = f"{result.returncode} " if result.returncode or result.stderr else ""
            printed = f"{status}{result.stderr}{result.stdout}".removesuffix("\n")
            if printed != expected:
                wrong.append(f"{command}\n  gave {printed!r}\n   not {expected!r}")
        assert not wrong, "\n".join(wrong)


def until_exists(path: Path) -> str:
    """Shell code that holds a hook until the test makes a file."""
    return f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.05; done"


def leader_and_others(model: Model, app: str) -> list[str]:
    """The names of an application's units, with the leader first."""
    units = model.status()["applications"][app]["units"]
    return sorted(units, key=lambda name: (not units[name].get("leader"), name))
