"""Lists what a program may rely on, one promise to a line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Client


def of(client: Client) -> set[str]:
    directory = client.tmp / "reference"
    client.run("write-reference", directory)
    document = json.loads((directory / "openapi.json").read_text())
    return {*commands(directory / "commands.md"), *api(document)}


def commands(page: Path) -> Iterator[str]:
    for section in page.read_text().split("\n### ")[1:]:
        name, _, text = section.partition("\n")
        yield name
        for aliases in re.findall(r"^Also (.*)\.$", text.partition("```")[0], re.M):
            yield from (f"{name} as {alias}" for alias in re.findall(r"`(.+?)`", aliases))
        for flags in re.findall(r"^ {2,6}(-\w(?:, --[\w-]+)?|--[\w-]+)", text, re.M):
            yield from (f"{name} {flag}" for flag in flags.split(", "))


def api(document: Any) -> Iterator[str]:
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield f"{route} for {operation.get('x-access') or operation['tags'][0]}"
            for side, body in (
                ("takes", operation.get("requestBody", {})),
                ("gives", operation["responses"].get("200", {})),
            ):
                for media in body.get("content", {}).values():
                    yield from shapes(f"{route} {side}", media["schema"])
    for name, schema in document["components"]["schemas"].items():
        yield from shapes(name, schema)


def shapes(at: str, schema: Any) -> Iterator[str]:
    """An object that is closed to other fields is a request, and must never come to need more."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield f"{at}: {schema['$ref'].rpartition('/')[2]}"
    if cases := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        yield from (f"{at} = {case}" for case in cases)
    elif "properties" not in schema and (kind := schema.get("type")):
        yield from (f"{at}: {each}" for each in ([kind] if isinstance(kind, str) else kind))
    for name, field in schema.get("properties", {}).items():
        yield from shapes(f"{at}.{name}", field)
    if schema.get("additionalProperties") is False:
        yield f"{at} needs {' '.join(sorted(schema.get('required', []))) or 'nothing'}"
    for case in (*schema.get("oneOf", []), *schema.get("anyOf", [])):
        yield from shapes(at, case)
    inside = (schema.get("items"), schema.get("additionalProperties"))
    for each in (*inside, *schema.get("patternProperties", {}).values()):
        yield from shapes(f"{at}[]", each)
