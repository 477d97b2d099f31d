"""Which machines an allocation may take."""

import re
from collections.abc import Callable, Collection

from rigs.maas.machine import Machine
from rigs.maas.wire import Form, MaasError

NOT_CONSTRAINTS = {"op", "agent_name", "comment", "dry_run", "verbose"}

Test = Callable[[Machine], bool]


def matching(
    form: Form, machines: Collection[Machine], zones: Collection[str], pools: Collection[str]
) -> list[Machine]:
    """The machines that meet the form's constraints, whatever their state, cheapest first."""
    known = {
        "zone": set(zones),
        "pool": set(pools),
        "tags": {tag for machine in machines for tag in machine.tags},
        "arch": {machine.arch for machine in machines},
    }
    tests = [_test(name, form[name], known) for name in form.keys() - NOT_CONSTRAINTS]
    found = [machine for machine in machines if all(test(machine) for test in tests)]
    return sorted(found, key=lambda machine: machine.cores + machine.memory_mib / 1024)


def _test(name: str, values: list[str], known: dict[str, set[str]]) -> Test:
    value = values[-1]
    if name in known and (unknown := [v for v in values if v.split("/")[0] not in known[name]]):
        message = {
            "arch": "Architecture not recognised.",
            "tags": f"No such tag(s): {', '.join(map(repr, unknown))}.",
        }.get(name, f"No such {name}: '{unknown[0]}'.")
        raise MaasError(400, message, name)
    if name in ("cpu_count", "mem") and not re.fullmatch(r"\d+(\.\d+)?", value):
        raise MaasError(400, "Invalid value: number required.", name)
    disk = re.fullmatch(r"(?:\w+:)?([\d.]+)(?:\(.*\))?", value)
    if name == "storage" and not disk:
        raise MaasError(400, "Malformed storage constraint.", name)
    tests: dict[str, Test] = {
        "name": lambda machine: value in (machine.hostname, f"{machine.hostname}.maas"),
        "system_id": lambda machine: machine.system_id == value,
        "zone": lambda machine: machine.zone == value,
        "pool": lambda machine: machine.pool == value,
        "arch": lambda machine: machine.arch in [v.split("/")[0] for v in values],
        "cpu_count": lambda machine: machine.cores >= float(value),
        "mem": lambda machine: machine.memory_mib >= float(value),
        "storage": lambda machine: bool(disk and machine.disk_gb >= float(disk[1])),
        "tags": lambda machine: set(values) <= set(machine.tags),
        "not_tags": lambda machine: set(values).isdisjoint(machine.tags),
    }
    if name not in tests:
        raise MaasError(400, "No such constraint.", name)
    return tests[name]
