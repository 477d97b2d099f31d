"""Reads the linear memories of the plugin instances in a controller, while they are in mid-call."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

RESERVATION = 1 << 30
"""Only a plugin's memory is followed by so many addresses that nothing may touch."""


def regions(pid: int) -> Iterator[range]:
    start = end = 0
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, access = line.split()[:2]
        low, high = (int(edge, 16) for edge in span.split("-"))
        if access == "rw-p":
            start, end = (start if low == end else low), high
        elif access == "---p" and low == end and high - low > RESERVATION:
            yield range(start, end)


def memories(pid: int) -> Iterator[bytes]:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for region in regions(pid):
            # Another call's instance may end meanwhile.
            with suppress(OSError):
                memory.seek(region.start)
                yield memory.read(len(region))
