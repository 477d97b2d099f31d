"""A provider for the API of coven's dev cloud, written straight against the WIT contract."""

import base64
import json
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any, TypedDict
from urllib.parse import quote, urlencode

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import compute
from wit_world.imports import http
from wit_world.imports.types import (
    Error,
    ErrorKind,
    Progress,
    Progress_Done,
    Progress_Working,
    Target,
)

CONTROLLER = "coven-controller"
MODEL = "coven-model"

# The most machines that one call changes. The host limits a call's requests and its time.
BATCH = 50

STATES = {
    "running": compute.State.RUNNING,
    "stopped": compute.State.STOPPED,
    "deleting": compute.State.TERMINATING,
}


class Machine(TypedDict):
    id: str
    key: str
    name: str | None
    state: str
    zone: str
    address: str
    marks: dict[str, str]


class Compute(exports.Compute):
    def check(self, target: Target) -> None:
        self.zones(target)

    def zones(self, target: Target) -> list[compute.Zone]:
        names = read(call(target, "GET", "zones"))["zones"]
        return [compute.Zone(name, available=True, subnets=[], extra=[]) for name in names]

    def start(self, target: Target, spec: compute.Spec, memo: bytes) -> compute.Started:
        if spec.placement is not None:
            raise failure(ErrorKind.INVALID, f"this cloud has no placement {spec.placement!r}")
        machine = {
            "key": spec.key,  # The cloud makes one machine for a key, however often it is asked.
            "name": spec.hostname,
            "zone": spec.zone,
            "marks": marks(target),
            "user_data": base64.b64encode(spec.user_data).decode(),
        }
        return compute.Started_Done(read(call(target, "POST", "machines", machine))["id"])

    def instances(self, target: Target, of: compute.Owner) -> list[compute.Fleet]:
        fleets: dict[tuple[str, str], list[compute.Instance]] = {}
        for machine in machines(target, MODEL if of == compute.Owner.MODEL else CONTROLLER):
            owners = machine["marks"][CONTROLLER], machine["marks"][MODEL]
            fleets.setdefault(owners, []).append(instance(machine))
        return [compute.Fleet(*owners, members, extra=[]) for owners, members in fleets.items()]

    def stop(self, target: Target, keys: list[str], keep: list[str]) -> Progress:
        return change(target, lambda it: it["key"] in keys and it["id"] not in keep, "DELETE", "")

    def boot_log(self, target: Target, id: str) -> str:
        console = call(target, "GET", f"machines/{quote(id, safe='')}/console")
        return console.decode(errors="replace")

    def adopt(self, target: Target) -> Progress:
        def foreign(machine: Machine) -> bool:
            return machine["marks"][CONTROLLER] != target.controller_uuid

        return change(target, foreign, "PATCH", "/marks", marks(target))

    def clean_up(self, target: Target) -> Progress:
        return Progress_Done()


def marks(target: Target) -> dict[str, str]:
    return {CONTROLLER: target.controller_uuid, MODEL: target.model_uuid}


def machines(target: Target, mark: str) -> list[Machine]:
    query = urlencode({mark: marks(target)[mark]})
    listed: list[Machine] = read(call(target, "GET", f"machines?{query}"))["machines"]
    return listed


def instance(machine: Machine) -> compute.Instance:
    address = ip_address(machine["address"])
    number = int(address)
    ip = compute.Ip_V4(number) if address.version == 4 else compute.Ip_V6(divmod(number, 1 << 64))
    return compute.Instance(
        id=machine["id"],
        key=machine["key"],
        name=machine["name"],
        state=STATES.get(machine["state"], compute.State.UNKNOWN),
        status=machine["state"],
        detail=None,
        addresses=[compute.Address(ip, compute.Scope.CLOUD_LOCAL)],
        hardware=compute.Hardware(arch=None, cores=None, memory_mib=None, root_disk_mib=None),
        zone=machine["zone"],
    )


def change(
    target: Target, needs: Callable[[Machine], bool], method: str, path: str, body: object = None
) -> Progress:
    """Sends a request for each of the model's machines that needs one, a batch at a time."""
    waiting = list(filter(needs, machines(target, MODEL)))
    for machine in waiting[:BATCH]:
        try:
            call(target, method, f"machines/{quote(machine['id'], safe='')}{path}", body)
        except Err as error:
            if error.value.code != "not-found":
                raise
    left = len(waiting) - BATCH
    return Progress_Working(f"{left} machines to go") if left > 0 else Progress_Done()


def call(target: Target, method: str, path: str, body: object = None) -> bytes:
    url = f"{target.endpoint.rstrip('/')}/v1/{path}"
    if body is None:
        reply = http.send(http.Request(method, url, [], b""))
    else:
        headers = [("content-type", "application/json")]
        reply = http.send(http.Request(method, url, headers, json.dumps(body).encode()))
    if not 200 <= reply.status < 300:
        raise refusal(reply)
    return reply.body


def read(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError as error:
        raise failure(ErrorKind.TRANSIENT, f"cannot read the cloud's reply: {error}") from None


def refusal(reply: http.Response) -> Err[Error]:
    """Keeps the cloud's own words, and gives them the kind that the controller acts on."""
    try:
        said = json.loads(reply.body)
        code, message = said["code"], said["message"]
    except (ValueError, KeyError, TypeError):
        code, message = None, f"HTTP {reply.status}: {reply.body.decode(errors='replace')}"
    if code == "quota":
        kind = ErrorKind.QUOTA
    elif code == "no-capacity":
        kind = ErrorKind.NO_CAPACITY
    elif reply.status in (401, 403):
        kind = ErrorKind.UNAUTHORIZED
    elif reply.status == 429 or reply.status >= 500:
        kind = ErrorKind.TRANSIENT
    else:
        kind = ErrorKind.INVALID
    after = next((value for name, value in reply.headers if name.lower() == "retry-after"), "")
    wait_ms = min(int(after), 3600) * 1000 if after.isdecimal() else None
    return Err(Error(kind, message, code, hint=None, retry_after_ms=wait_ms))


def failure(kind: ErrorKind, message: str) -> Err[Error]:
    return Err(Error(kind, message, code=None, hint=None, retry_after_ms=None))
