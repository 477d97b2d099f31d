"""Serves a directory of charms as Charmhub would, on loopback, and prints the URL.

Each .charm or .bundle file, and each directory with a metadata.yaml or a bundle.yaml, is released
in latest/stable, in the order of their names. The files in NAME.resources/ are the resources of
the file or directory NAME.
"""

import argparse
import contextlib
import signal
from pathlib import Path

from rigs.charmhub.store import Charmhub


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m rigs.charmhub", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--port", type=int, default=0, help="by default, a free one")
    parser.add_argument(
        "--base", action="append", help="such as ubuntu@22.04, in place of the charms' own"
    )
    arguments = parser.parse_args()
    with contextlib.closing(Charmhub(arguments.port)) as store:
        for path in sorted(arguments.directory.iterdir()):
            is_bundle = path.suffix == ".bundle" or (path / "bundle.yaml").exists()
            if is_bundle or path.suffix == ".charm" or (path / "metadata.yaml").exists():
                files = path.with_name(f"{path.name}.resources").glob("*")
                store.publish(
                    path,
                    resources={file.name: file for file in files},
                    bases=arguments.base,
                    name=path.stem if is_bundle else None,
                )
        print(store.url, flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()


main()
