#!/usr/bin/env python3
"""Packs charms, each with the libraries that its requirements.txt names.

The libraries come from the Python that runs this script, so nothing is downloaded.
Compiled extensions are left out: the machine's Python may be another version.
"""

import argparse
import re
import sys
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path


def project_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip())[0]


def distributions(requirements: list[str]) -> list[metadata.Distribution]:
    """Finds the named distributions, and all that they need."""
    found: dict[str, metadata.Distribution] = {}
    wanted = [(requirement, True) for requirement in requirements]
    while wanted:
        requirement, needed = wanted.pop()
        try:
            distribution = metadata.distribution(project_name(requirement))
        except metadata.PackageNotFoundError:
            if needed:
                sys.exit(f"{requirement} is missing: {sys.executable} -m pip install it")
            continue
        if distribution.name not in found:
            found[distribution.name] = distribution
            # One with a condition, such as a version of Python, is taken if it is installed.
            wanted += [(r, ";" not in r) for r in distribution.requires or [] if "extra" not in r]
    return list(found.values())


def entries(source: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each file to pack, with its name in the archive."""
    for path in sorted(source.rglob("*")):
        if path.is_file():
            yield path, path.relative_to(source)
    listing = source / "requirements.txt"
    lines = listing.read_text().splitlines() if listing.exists() else []
    for distribution in distributions([line for line in lines if project_name(line)]):
        for file in distribution.files or []:
            if ".." not in file.parts:
                yield Path(file.locate()), Path("venv", file)


def pack(source: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as out:
        for path, name in entries(source):
            if path.suffix not in (".pyc", ".so"):
                out.write(path, name)


def main() -> None:
    examples = sorted(path.parent for path in Path(__file__).parent.glob("*/metadata.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the directory for the .charm files")
    parser.add_argument("charms", type=Path, nargs="*", help="by default, the examples")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for source in args.charms or examples:
        if not (source / "metadata.yaml").is_file():
            parser.error(f"{source} has no metadata.yaml, so it is not a charm")
        archive = args.output / f"{source.resolve().name}.charm"
        pack(source, archive)
        print(archive)


if __name__ == "__main__":
    main()
