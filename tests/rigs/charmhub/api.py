"""Charmhub's API over a catalogue. It refuses what is malformed, and gives only what is asked.

It is modelled on what Juju's client sends and reads, and has not been compared with the real store.
"""

import json
from collections.abc import Iterable
from typing import Any

from rigs.charmhub.catalogue import Blob, Catalogue, Channel, Package, Platform, Release, Revision
from rigs.rig import Reply, Request
from rigs.web import json_reply, path_of, query_of

RELEASED_AT = "2026-01-02T03:04:05.000000+00:00"
PUBLISHER = {"display-name": "Tests"}

ACTION_KEYS = {"action", "instance-key", "name", "id", "channel", "revision", "base"}
REFRESH_FIELDS = {
    *("bases", "config-yaml", "download", "id", "license", "metadata-yaml", "name", "publisher"),
    *("resources", "revision", "summary", "type", "version"),
}


class Refused(Exception):
    def __init__(self, code: str, message: str, status: int = 400, **extra: Any) -> None:
        self.status = status
        self.error = {
            "code": code,
            "message": message,
            "extra": {key.replace("_", "-"): value for key, value in extra.items()} or None,
        }


def require(holds: object, otherwise: str, code: str = "bad-argument") -> None:
    if not holds:
        raise Refused(code, otherwise)


class Api:
    def __init__(self, catalogue: Catalogue, url: str) -> None:
        self.catalogue = catalogue
        self.url = url

    def answer(self, request: Request) -> Reply:
        query = {key: values[-1] for key, values in query_of(request).items()}
        try:
            match request.method, path_of(request).split("/")[1:]:
                case "POST", ["v2", "charms", "refresh"]:
                    return json_reply(self.refresh(request))
                case "GET", ["v2", "charms", "info", name]:
                    require(query.keys() <= {"fields", "channel"}, "unknown parameter")
                    return json_reply(self.describe(self.package(name, "not-found"), query))
                case "GET", ["v2", "charms", "find"]:
                    return json_reply({"results": self.find(query)})
                case "GET", ["v2", "charms", "resources", name, resource, "revisions"]:
                    return json_reply({"revisions": self.resource_revisions(name, resource)})
                case _:
                    raise Refused("api-error", "no such endpoint", 404)
        except Refused as refused:
            return json_reply({"error-list": [refused.error]}, refused.status)

    def package(self, name: str, code: str) -> Package:
        if name not in self.catalogue.packages:
            raise Refused(code, f"No charm or bundle with name {name!r}.", 404)
        return self.catalogue.packages[name]

    def refresh(self, request: Request) -> Any:
        require(request.headers.get("content-type") == "application/json", "JSON is expected")
        try:
            body = json.loads(request.body)
        except ValueError as error:
            raise Refused("bad-argument", str(error)) from None
        require(isinstance(body, dict), "an object is expected")
        require(body.keys() <= {"context", "actions", "fields"}, "unknown property")
        require(isinstance(body.get("context"), list), "context is required", "missing-context")
        require(isinstance(body.get("actions"), list), "actions is required")
        fields = body.get("fields", ["id", "name", "revision", "type"])
        require(set(fields) <= REFRESH_FIELDS, "unknown field")
        keys = [action.get("instance-key") for action in body["actions"]]
        require(all(keys), "instance-key is required", "missing-instance-key")
        require(len(set(keys)) == len(keys), "instance-key repeats", "instance-key-not-unique")
        for action in body["actions"]:
            check_action(action)
        return {"results": [self.act(each, fields) for each in body["actions"]], "error-list": []}

    def act(self, action: Any, fields: list[str]) -> Any:
        result = {"instance-key": action["instance-key"], "name": action.get("name")}
        try:
            by_id = (
                it.name for it in self.catalogue.packages.values() if it.id == action.get("id")
            )
            package = self.package(action.get("name") or next(by_id, ""), "name-not-found")
            source, release = choose(package, action)
        except Refused as refused:
            return result | {"result": "error", "id": None, "charm": None, "error": refused.error}
        entity = {
            **self.revision(release.revision),
            **{"id": package.id, "name": package.name, "type": package.kind},
            **{"license": "", "publisher": PUBLISHER, "summary": about(package)["summary"]},
            "resources": [self.resource(package, *each) for each in release.resources.items()],
        }
        return result | {
            "result": action["action"],
            "id": package.id,
            "effective-channel": source and str(source).removeprefix("latest/"),
            "released-at": source and RELEASED_AT,
            "charm": {field: entity[field] for field in fields},
        }

    def revision(self, revision: Revision) -> dict[str, Any]:
        return {
            "revision": revision.number,
            "version": str(revision.number),
            "bases": [platform._asdict() for platform in revision.platforms],
            "download": self.link(revision.blob),
            "metadata-yaml": revision.texts.get("metadata.yaml"),
            "config-yaml": revision.texts.get("config.yaml"),
        }

    def link(self, blob: Blob) -> Any:
        url = f"{self.url}/api/v1/download/{blob.sha256}"
        hashes = {"hash-sha-256": blob.sha256, "hash-sha-384": blob.sha384}
        return {"url": url, "size": blob.size, **hashes}

    def resource(self, package: Package, name: str, revision: int) -> Any:
        declared = (
            package.revisions[-1].document("metadata.yaml").get("resources", {}).get(name, {})
        )
        return {
            "name": name,
            "revision": revision,
            "type": declared.get("type", "file"),
            "filename": declared.get("filename", ""),
            "description": declared.get("description", ""),
            "download": self.link(package.resources[name][revision - 1]),
        }

    def resource_revisions(self, name: str, resource: str) -> Any:
        package = self.package(name, "not-found")
        if resource not in package.resources:
            raise Refused("resource-not-found", f"No resource {resource!r}.", 404)
        numbers = range(len(package.resources[resource]), 0, -1)
        return [self.resource(package, resource, number) for number in numbers]

    def describe(self, package: Package, query: dict[str, str]) -> Any:
        def entry(channel: Channel, platform: Platform, release: Release) -> Any:
            where = {"name": str(channel), "base": platform._asdict(), "released-at": RELEASED_AT}
            where |= {"track": channel.track, "risk": channel.risk}
            return {"channel": where, "revision": self.revision(release.revision)}

        listed = [entry(*key, it) for key, it in package.releases.items() if not key[0].branch]
        released = package.released(read_channel(package, query.get("channel", "stable")))
        defaults = [entry(source, platform, it) for platform, (source, it) in released.items()]
        whole = {
            "result": about(package),
            "channel-map": listed,
            "default-release": next(iter(defaults + listed), {}),
        }
        paths = [field.split(".") for field in query.get("fields", "").split(",") if field]
        return {"type": package.kind, "id": package.id, "name": package.name} | select(whole, paths)

    def find(self, query: dict[str, str]) -> Any:
        known = {"q", "fields", "category", "channel", "publisher", "type"}
        require(query.keys() <= known, "unknown parameter")
        require("channel-map" not in query.get("fields", ""), "unknown field")

        def matches(package: Package) -> bool:
            said = about(package)
            categories = [each["name"] for each in said["categories"]]
            return (
                query.get("q", "").lower() in f"{package.name} {said['summary']}".lower()
                and query.get("type", package.kind) == package.kind
                and query.get("publisher", "tests") == "tests"
                and ("category" not in query or query["category"] in categories)
                and bool(package.released(read_channel(package, query.get("channel", "edge"))))
            )

        packages = sorted(self.catalogue.packages.items())
        return [self.describe(package, query) for _, package in packages if matches(package)]


def check_action(action: Any) -> None:
    require(action.keys() <= ACTION_KEYS, "unknown property in an action")
    require(action.get("action") in ("install", "download"), "the stand-in has no such action")
    require(("name" in action) != ("id" in action), "give a name or an id")
    require("base" in action, "base is required", "missing-charm-base")
    if "revision" in action:
        require(type(action["revision"]) is int, "a revision is a number")
        require("channel" not in action and not action["base"], "a revision stands alone")
    else:
        base = action["base"] or {}
        require(base.keys() == {*Platform._fields}, "base is incomplete", "missing-charm-base")
        require("all" not in base.values() and "/" not in base["channel"], "base is malformed")


def read_channel(package: Package, text: str) -> Channel:
    try:
        return Channel.parse(text, package.default_track)
    except ValueError as error:
        raise Refused("invalid-channel", str(error)) from None


def choose(package: Package, action: Any) -> tuple[Channel | None, Release]:
    if "revision" in action:
        if not 1 <= action["revision"] <= len(package.revisions):
            raise Refused("revision-not-found", "No such revision.")
        return None, Release(package.revisions[action["revision"] - 1], {})
    asked = Platform(**action["base"])
    released = package.released(read_channel(package, action.get("channel", "stable")))
    for platform, found in released.items():
        if all(own in (wanted, "all") for own, wanted in zip(platform, asked, strict=True)):
            return found
    if asked.name == "NA" and released:
        bases = [platform._asdict() for platform in released]
        raise Refused("invalid-charm-base", "Invalid base.", default_bases=bases)
    releases = [{"channel": str(at), "base": base._asdict()} for at, base in package.releases]
    raise Refused("revision-not-found", "No revision was found in the Store.", releases=releases)


def about(package: Package) -> dict[str, Any]:
    newest = package.revisions[-1]
    said = newest.document("metadata.yaml" if package.kind == "charm" else "bundle.yaml")
    members = said.get("applications") or said.get("services") or {}
    return {
        "summary": said.get("summary", ""),
        "description": said.get("description", ""),
        "publisher": PUBLISHER,
        "store-url": f"https://store.example/{package.name}",
        "categories": [{"name": tag, "featured": False} for tag in said.get("tags", [])],
        "contains-charms": [{"name": each["charm"]} for each in members.values()],
    }


def select(value: Any, paths: Iterable[list[str]]) -> Any:
    """Keeps what dotted fields name, in each element of any list on their way."""
    paths = list(paths)
    if [] in paths or value == {}:
        return value
    if isinstance(value, list):
        return [select(each, paths) for each in value]
    keys = {path[0] for path in paths}
    require(isinstance(value, dict) and keys <= value.keys(), f"unknown field among {sorted(keys)}")
    return {key: select(value[key], (it[1:] for it in paths if it[0] == key)) for key in keys}
