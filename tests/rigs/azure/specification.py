"""Holds exchanges to Microsoft's API specification, as its generated Python clients carry it.

Their models give each member's name and type, and say which are required or read-only. Their
operations give paths, versions, query parameters and statuses. Those are read from the source,
since a client drops what it does not know, where this must refuse it.
"""

import enum
import functools
import importlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from rigs.web import Exchange, path_of, query_of

PACKAGES = (
    "azure.mgmt.compute.v2024_11_01",
    "azure.mgmt.compute.v2021_07_01",
    "azure.mgmt.network",
    "azure.mgmt.resource.resources.v2025_04_01",
)
SCALARS = {"str": str, "int": int, "bool": bool}


@dataclass(frozen=True)
class Operation:
    name: str
    models: ModuleType
    method: str
    path: str
    """A regular expression."""
    version: str
    parameters: set[str]
    statuses: list[int]
    takes: str
    gives: str


def first(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.DOTALL)
    return match[1] if match else ""


def operations_of(package: str) -> Iterator[Operation]:
    models = importlib.import_module(f"{package}.models")
    source = (Path(models.__path__[0]).parent / "operations/_operations.py").read_text()
    builders, _, clients = source.partition("\nclass ")
    # Each call of a builder follows the request's body, and comes before the reply's.
    pieces = re.split(r"_request = build_(\w+)_request\(", clients)
    calls = {pieces[at]: (pieces[at - 1], pieces[at + 1]) for at in range(1, len(pieces), 2)}
    for builder in builders.split("\ndef build_")[1:]:
        name = first(r"(\w+)_request\(", builder)
        before, after = calls.get(name, ("", ""))
        template = re.escape(first(r'"template_url",\s*"([^"]+)"', builder))
        yield Operation(
            name=name,
            models=models,
            method=first(r'method="(\w+)"', builder),
            path=re.sub(r"\\\{\w+\\\}", "[^/]+", template.replace(r"\{scope\}", ".+")),
            version=first(r'"api-version", "([^"]+)"', builder),
            parameters=set(re.findall(r'_params\["([^"]+)"\]', builder)),
            statuses=json.loads(first(r"status_code not in (\[.*?\])", after) or "[]"),
            takes=first(r'_serialize\.body\(\s*\w+, "(\w+)"', before.rpartition(" def ")[2]),
            gives=first(r'self\._deserialize\(\s*"([A-Z]\w+)"', after),
        )


@functools.cache
def operations() -> list[Operation]:
    return [operation for package in PACKAGES for operation in operations_of(package)]


@functools.cache
def operation_for(method: str, path: str, version: str) -> Operation | None:
    candidates = (each for each in operations() if (each.method, each.version) == (method, version))
    return next((each for each in candidates if re.fullmatch(each.path, path, re.I)), None)


def allowed_values(model: Any, attribute: str, models: ModuleType) -> set[str] | None:
    """For a member that is an enumeration."""
    name = first(rf":vartype {attribute}: str or\s+~[\w.]+\.(\w+)", model.__doc__)
    values = getattr(models, name) if name else None
    # The specification says that its list of sizes is no longer kept up.
    if not isinstance(values, enum.EnumMeta) or attribute == "vm_size":
        return None
    return {each.value for each in values.__members__.values()}  # type: ignore[var-annotated]


def misfits(value: Any, kind: str, models: ModuleType, where: str, sent: bool) -> Iterator[str]:
    if kind in SCALARS:
        if type(value) is not SCALARS[kind]:
            yield f"{where} is not a {kind}"
    elif not isinstance(value, list if kind.startswith("[") else dict):
        yield f"{where} is not a {kind}"
    elif kind[0] in "[{":
        for key, item in enumerate(value) if isinstance(value, list) else value.items():
            yield from misfits(item, kind[1:-1], models, f"{where}[{key}]", sent)
    else:
        yield from member_misfits(value, getattr(models, kind), models, where, sent)


def member_misfits(
    value: Any, model: Any, models: ModuleType, where: str, sent: bool
) -> Iterator[str]:
    attributes = {entry["key"]: name for name, entry in model._attribute_map.items()}
    members = dict(value)
    if "properties" not in attributes and any(key.startswith("properties.") for key in attributes):
        members |= {f"properties.{k}": v for k, v in members.pop("properties", {}).items()}
    for key in members.keys() - attributes.keys():
        yield f"{where}.{key} is not a member of {model.__name__}"
    for key, attribute in attributes.items():
        rules = model._validation.get(attribute, {})
        if key not in members:
            if rules.get("required"):
                yield f"{where}.{key} is required"
            continue
        # Azure ignores a state that is sent back with the rest of what it gave.
        if sent and rules.get("readonly") and attribute not in ("provisioning_state", "etag"):
            yield f"{where}.{key} is read-only"
        allowed = allowed_values(model, attribute, models)
        if allowed and members[key] not in allowed:
            yield f"{where}.{key} cannot be {members[key]!r}"
        kind = model._attribute_map[attribute]["type"]
        yield from misfits(members[key], kind, models, f"{where}.{key}", sent)


def violations(exchange: Exchange) -> Iterator[str]:
    request, reply = exchange.request, exchange.reply
    query = query_of(request)
    operation = operation_for(request.method, path_of(request), query.get("api-version", [""])[0])
    if operation is None:
        yield f"no operation is {request.method} {request.target}"
        return
    name, models = operation.name, operation.models
    # A link to the next page is the server's to write.
    for parameter in query.keys() - operation.parameters - {"$skiptoken"}:
        yield f"{name} takes no {parameter}"
    if bool(request.body) != bool(operation.takes):
        yield f"{name} takes {operation.takes or 'no body'}"
    elif request.body:
        yield from misfits(json.loads(request.body), operation.takes, models, name, True)
    if reply.status >= 400:
        # Every provider's errors have this form.
        error = json.loads(reply.body)["error"]
        compute = importlib.import_module(f"{PACKAGES[0]}.models")
        yield from misfits(error, "ApiError", compute, f"{name}'s error", False)
    elif reply.status not in operation.statuses:
        yield f"{name} never answers {reply.status}"
    elif reply.body:
        yield from misfits(
            json.loads(reply.body), operation.gives, models, f"{name}'s reply", False
        )
