"""What each release stored and promised, in a directory of its version. `record.py` writes one.

Their keys and passwords were made for these files, and open nothing else.
"""

import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, Client, Controller

NAME = "site"
PASSPHRASE = "an old passphrase"


@dataclass(frozen=True)
class Release:
    directory: Path

    def __truediv__(self, name: str) -> Path:
        return self.directory / name

    def unpack(self, archive: str, into: Path) -> None:
        with tarfile.open(self / archive) as tar:
            # Python 3.14's default refuses the machines' links, and 3.11.2 has no filters.
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(into)

    def install(self, client: Client, *archives: str) -> Controller:
        """Makes them a new user's files, with the client's own. The controller is not started."""
        for archive in ("client.tar.xz", *archives):
            self.unpack(archive, client.data)
        offer_agent(client)
        client.controllers.append(Controller(client, NAME))
        return client.controllers[-1]


RELEASES = [Release(path.parent) for path in sorted(Path(__file__).parent.glob("*/site.backup"))]

# It stands where an agent would, which keeps the files small. It becomes the one under test.
AGENT = """\
#!/bin/sh
cp "$(command -v agent-under-test)" "$0.new" && mv "$0.new" "$0" && exec "$0" "$@"
"""


def offer_agent(client: Client) -> None:
    (client.root / "bin").mkdir()
    (client.root / "bin/agent-under-test").symlink_to(BIN / "coven-agent")
    client.env["PATH"] += f":{client.root / 'bin'}"


def with_small_agent(directory: Path) -> Path:
    """Gives a `coven` that takes `AGENT` for its agent."""
    directory.mkdir()
    (directory / "coven-agent").write_text(AGENT)
    return Path(shutil.copy(BIN / "coven", directory))
