"""What the stand-in for Charmhub holds: names, their revisions, and what each channel has."""

import hashlib
import io
import os
import stat
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

RISKS = ("stable", "candidate", "beta", "edge")

Source = bytes | str | os.PathLike[str]


class Platform(NamedTuple):
    name: str
    channel: str
    architecture: str


DEFAULT_PLATFORM = Platform("ubuntu", "24.04", "amd64")
ANY_PLATFORM = Platform("all", "all", "all")


class Channel(NamedTuple):
    track: str
    risk: str
    branch: str = ""

    @classmethod
    def parse(cls, text: str, default_track: str = "latest") -> "Channel":
        parts = text.split("/")
        if parts[0] in RISKS:
            parts.insert(0, default_track)
        if len(parts) == 1:
            parts.append("stable")
        if len(parts) > 3 or parts[1] not in RISKS or not all(parts):
            raise ValueError(f"{text!r} is not a channel")
        return cls(*parts)

    def followed(self) -> list["Channel"]:
        """Itself, and then those that stand in for it while it is empty."""
        safer = RISKS[: RISKS.index(self.risk) + 1]
        return [self, *(Channel(self.track, risk) for risk in reversed(safer))]

    def __str__(self) -> str:
        return "/".join(filter(None, self))


@dataclass(frozen=True)
class Blob:
    """A file is read from where it is each time, so it may be large."""

    content: bytes | Path = field(repr=False)
    size: int
    sha256: str
    sha384: str

    @classmethod
    def of(cls, source: Source) -> "Blob":
        content = source if isinstance(source, bytes) else Path(source)
        sha256, sha384, size = hashlib.sha256(), hashlib.sha384(), 0
        with cls(content, 0, "", "").open() as file:
            while chunk := file.read(1 << 20):
                sha256.update(chunk)
                sha384.update(chunk)
                size += len(chunk)
        return cls(content, size, sha256.hexdigest(), sha384.hexdigest())

    def open(self) -> io.BufferedIOBase:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb")


@dataclass(frozen=True)
class Revision:
    number: int
    blob: Blob
    platforms: tuple[Platform, ...]
    # Its metadata.yaml, config.yaml and bundle.yaml, or those of them that it has.
    texts: Mapping[str, str]

    def document(self, name: str) -> Any:
        return next(yaml.safe_load_all(self.texts.get(name, "")), None) or {}


@dataclass(frozen=True)
class Release:
    revision: Revision
    # The revision of each resource.
    resources: Mapping[str, int]


@dataclass
class Package:
    kind: str
    name: str
    default_track: str = "latest"
    revisions: list[Revision] = field(default_factory=list)
    # A resource's first revision is 1.
    resources: dict[str, list[Blob]] = field(default_factory=dict)
    releases: dict[tuple[Channel, Platform], Release] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.name.encode()).hexdigest()[:32]

    def released(self, channel: Channel) -> dict[Platform, tuple[Channel, Release]]:
        """What following a channel gives on each platform, and where that comes from."""
        return {
            platform: (source, release)
            for source in reversed(channel.followed())
            for (where, platform), release in self.releases.items()
            if where == source
        }


class Catalogue:
    def __init__(self) -> None:
        self.packages: dict[str, Package] = {}
        self.blobs: dict[str, Blob] = {}

    def publish(
        self,
        charm: str | os.PathLike[str],
        channel: str = "latest/stable",
        resources: Mapping[str, Source] | None = None,
        bases: list[str] | None = None,
        name: str | None = None,
    ) -> int:
        """Uploads and releases a charm or a bundle, packed or not, and gives its revision.

        A resource that is not given keeps its newest revision. `bases`, written like
        `ubuntu@22.04` or `ubuntu@22.04:arm64`, replace those in the charm's manifest.
        """
        path = Path(charm)
        blob = Blob.of(pack(path) if path.is_dir() else path)
        return self._add(name, blob, channel, resources or {}, bases)

    def publish_bundle(self, name: str, text: str, channel: str = "latest/stable") -> int:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as packed:
            packed.writestr("bundle.yaml", text)
            packed.writestr("README.md", f"# {name}\n")
        return self._add(name, Blob.of(archive.getvalue()), channel, {}, None)

    def _add(
        self,
        name: str | None,
        blob: Blob,
        channel: str,
        resources: Mapping[str, Source],
        bases: list[str] | None,
    ) -> int:
        with blob.open() as file, zipfile.ZipFile(file) as archive:
            wanted = {"metadata.yaml", "manifest.yaml", "config.yaml", "bundle.yaml"}
            texts = {each: archive.read(each).decode() for each in wanted & {*archive.namelist()}}
        kind = "charm" if "metadata.yaml" in texts else "bundle"
        draft = Revision(0, blob, (), texts)
        name = name or draft.document("metadata.yaml" if kind == "charm" else "bundle.yaml")["name"]
        package = self.packages.setdefault(name, Package(kind, name))
        on = (
            platforms(draft.document("manifest.yaml"), bases) if kind == "charm" else [ANY_PLATFORM]
        )
        revision = Revision(len(package.revisions) + 1, blob, tuple(on), texts)
        package.revisions.append(revision)
        self.blobs[blob.sha256] = blob
        for resource, source in resources.items():
            content = Blob.of(source)
            package.resources.setdefault(resource, []).append(content)
            self.blobs[content.sha256] = content
        self.release(name, revision.number, channel)
        return revision.number

    def release(self, name: str, revision: int, channel: str) -> None:
        """Puts a revision in a channel, with the newest revision of each of its resources."""
        package = self.packages[name]
        chosen = package.revisions[revision - 1]
        declared = chosen.document("metadata.yaml").get("resources") or {}
        newest = {each: len(all) for each, all in package.resources.items() if each in declared}
        for platform in chosen.platforms:
            package.releases[Channel.parse(channel), platform] = Release(chosen, newest)


def platforms(manifest: Any, bases: list[str] | None) -> list[Platform]:
    if bases:
        parts = (base.replace("@", ":").split(":") for base in bases)
        return [Platform(*[*each, "amd64"][:3]) for each in parts]
    listed = [
        Platform(base["name"], str(base["channel"]).partition("/")[0], architecture)
        for base in manifest.get("bases", [])
        for architecture in base.get("architectures", ["all"])
    ]
    return listed or [DEFAULT_PLATFORM]


def pack(directory: Path) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
        for path in sorted(directory.rglob("*")):
            name = str(path.relative_to(directory))
            if path.is_symlink():
                link = zipfile.ZipInfo(name)
                link.external_attr = (stat.S_IFLNK | 0o777) << 16
                packed.writestr(link, os.readlink(path))
            else:
                packed.write(path, name)
    return archive.getvalue()
