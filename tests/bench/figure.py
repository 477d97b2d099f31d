"""A measured value, beside its aim."""

import re
from dataclasses import dataclass
from pathlib import Path

MB = 1_000_000


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    aim: str
    met: bool


def under(name: str, value: float, limit: float, unit: str) -> Figure:
    return Figure(name, round(value, 3), f"under {limit:g} {unit}", value < limit)


def over(name: str, value: float, limit: float) -> Figure:
    return Figure(name, round(value, 2), f"over {limit:g}", value > limit)


def ratio(name: str, value: float, limit: float) -> Figure:
    return Figure(name, round(value, 2), f"at most {limit:g}", value <= limit)


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    """`VmHWM` is the most that has ever been resident."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / MB
