"""Holds requests and replies to the OpenAPI file that LXD publishes.

The file comes from Debian's source package, by way of the machine's own apt sources.
"""

import fcntl
import json
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rigs.lxd.wire import Json
from rigs.web import Exchange, path_of, query_of

CACHE = Path(__file__).parents[3] / "target" / "lxd-rest-api.json"
KINDS = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}


def download() -> Json:
    """Uses lists and a cache of its own, so it needs no root and changes nothing."""
    targets = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
    listed = subprocess.run([*targets, "Origin: Debian"], capture_output=True, check=True)
    if not listed.stdout:
        raise RuntimeError("apt knows no Debian archive: run `apt-get update`, on Debian")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists" / "partial").mkdir(parents=True)
        sources = sorted(set(listed.stdout.decode().splitlines()))
        (scratch / "sources").write_text("".join(f"deb-src {line}\n" for line in sources))
        options = {
            "Dir::Etc::SourceList": scratch / "sources",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": scratch / "lists",
            "Dir::Cache": scratch,
            "Acquire::Retries": 5,
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "source", "--tar-only", "lxd"], cwd=scratch, check=True)
        with tarfile.open(next(scratch.glob("lxd_*.orig.tar.*z"))) as archive:
            member = next(m for m in archive if m.name.endswith("/doc/rest-api.yaml"))
            description: Json = yaml.safe_load(archive.extractfile(member) or "")
            return description


class OpenApi:
    def __init__(self) -> None:
        CACHE.parent.mkdir(exist_ok=True)
        with CACHE.open("a+") as cache:
            fcntl.flock(cache, fcntl.LOCK_EX)
            if not CACHE.stat().st_size:
                cache.write(json.dumps(download(), default=str))
            cache.seek(0)
            self._file: Json = json.load(cache)

    def faults(self, exchange: Exchange) -> list[str]:
        """Stricter than the file, in that a field or parameter that it lacks is a fault."""
        request = exchange.request
        return [f"{request.method} {request.target}: {fault}" for fault in self._check(exchange)]

    def _check(self, exchange: Exchange) -> Iterator[str]:
        request, reply = exchange.request, exchange.reply
        query = query_of(request)
        # The file describes each level of recursion as a path of its own.
        suffix = f"?recursion={query.pop('recursion')[0]}" if "recursion" in query else ""
        operations = [
            methods[request.method.lower()]
            for path, methods in self._file["paths"].items()
            if request.method.lower() in methods
            and re.fullmatch(
                re.sub(r"\\{\w+\\}", "[^/?]+", re.escape(path)), path_of(request) + suffix
            )
        ]
        if not operations:
            yield "no such operation"
            return
        parameters = operations[0].get("parameters", [])
        # LXD's own clients send the project everywhere, and the file omits it in places.
        known = {"project"} | {p["name"] for p in parameters if p["in"] == "query"}
        yield from (f"unknown parameter {name}" for name in query.keys() - known)
        if request.body:
            schemas = [p["schema"] for p in parameters if p["in"] == "body" and "schema" in p]
            if schemas:
                yield from self._fit(json.loads(request.body), schemas[0], "request")
            else:
                yield "takes no body"
        if reply.headers.get("Content-Type") != "application/json":
            return
        # LXD says 201 when it names what it made, and the file calls that 200.
        responses = {"201": operations[0]["responses"].get("200")} | operations[0]["responses"]
        if reply.status >= 400:
            # Every error has one shape, and the file lists only some of each call's statuses.
            yield from self._fit(json.loads(reply.body), self._schema("BadRequest"), "error")
        elif str(reply.status) not in responses:
            yield f"unknown status {reply.status}"
        else:
            body = json.loads(reply.body)
            if path_of(request) == "/1.0/operations":
                # The file says one list, but LXD and its clients use a list for each status.
                body["metadata"] = [item for items in body["metadata"].values() for item in items]
            yield from self._fit(
                body, self._resolve(responses[str(reply.status)])["schema"], "reply"
            )

    def _schema(self, response: str) -> Json:
        schema: Json = self._file["responses"][response]["schema"]
        return schema

    def _resolve(self, node: Json) -> Json:
        while "$ref" in node:
            _, section, name = node["$ref"].split("/")
            node = self._file[section][name]
        return node

    def _fit(self, value: Any, schema: Json, where: str) -> Iterator[str]:
        schema = self._resolve(schema)
        kind = KINDS.get(schema.get("type", ""))
        # Go writes an empty map or list as null.
        if kind is None or (value is None and kind in (dict, list)):
            return
        if type(value) is not kind:
            yield f"{where} should be of type {schema['type']}"
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._fit(item, schema["items"], f"{where}[{index}]")
        elif isinstance(value, dict):
            for key, item in value.items():
                if "properties" not in schema:
                    anything = schema.get("additionalProperties", {})
                    yield from self._fit(item, anything, f"{where}.{key}")
                elif key in schema["properties"]:
                    yield from self._fit(item, schema["properties"][key], f"{where}.{key}")
                elif (where, key, item) != ("reply", "metadata", None):
                    yield f"{where}.{key} is unknown"
