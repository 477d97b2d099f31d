"""Writes small charms in shell."""

import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path

import yaml

DISPATCH = """\
#!/bin/sh
set -eu
hook=${{JUJU_DISPATCH_PATH##*/}}
echo "$hook" >>{journal}/"$(echo "$JUJU_UNIT_NAME" | tr / -)"
case $hook in
{cases}
esac
"""


class Charm:
    """A charm's directory, which may be given to `deploy` as it is.

    `hooks` maps a hook's name, or a shell pattern, to shell code that runs under `set -eu`. The
    first match runs. Unless one matches `start`, that sets the status to active. `options` is that
    of config.yaml, and other keywords go into metadata.yaml, where an endpoint may be just its
    interface: `provides={"db": "sql"}`.
    """

    def __init__(
        self,
        parent: Path,
        name: str = "app",
        hooks: Mapping[str, str] | None = None,
        options: Mapping[str, object] | None = None,
        **metadata: object,
    ) -> None:
        self.name = name
        self.path = parent / name
        # Outside the machines, so that it outlives them.
        self._journal = parent / f"{name}.hooks"
        self.path.mkdir(parents=True)
        self._journal.mkdir()
        about = {"name": name, "summary": "A test", "description": "A test", **metadata}
        (self.path / "metadata.yaml").write_text(yaml.safe_dump(about))
        if options:
            (self.path / "config.yaml").write_text(yaml.safe_dump({"options": dict(options)}))
        cases = [*(hooks or {}).items(), ("start", "status-set active")]
        dispatch = DISPATCH.format(
            journal=shlex.quote(str(self._journal)),
            cases="\n".join(f"{hook})\n{textwrap.dedent(code)}\n;;" for hook, code in cases),
        )
        (self.path / "dispatch").write_text(dispatch)
        (self.path / "dispatch").chmod(0o755)

    def __fspath__(self) -> str:
        return str(self.path)

    def hooks(self, unit: str) -> list[str]:
        """The hooks that a unit has begun, in order."""
        journal = self._journal / unit.replace("/", "-")
        return journal.read_text().split() if journal.exists() else []
