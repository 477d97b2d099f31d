"""What clients asked of a cluster and what they were told, and the checks that this must pass."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate


@dataclass(frozen=True)
class Operation:
    """On a register whose one writer writes 1, 2, 3 and so on, each until it is answered."""

    register: str
    value: int
    node: int
    began: float
    ended: float


class History:
    def __init__(self) -> None:
        self.writes: list[Operation] = []
        self.reads: list[Operation] = []

    def wrote(self, register: str, value: int, node: int, began: float) -> None:
        self.writes.append(Operation(register, value, node, began, time.monotonic()))

    def read(self, values: dict[str, int], node: int, began: float) -> None:
        ended = time.monotonic()
        self.reads += [Operation(name, value, node, began, ended) for name, value in values.items()]

    def violations(self) -> Iterator[str]:
        acknowledged, seen = highest_before(self.writes), highest_before(self.reads)
        for read in self.reads:
            what = f"node {read.node} gave {read.value} for {read.register}"
            if read.value < (least := acknowledged(read)):
                yield f"a lost write, or a stale read: {what} after {least} was acknowledged"
            elif read.value < (least := seen(read)):
                yield f"a read went back in time: {what} after {least} had been read"


def highest_before(operations: list[Operation]) -> Callable[[Operation], int]:
    """The highest value among those on the same register that ended before another began."""
    by_register = defaultdict(list)
    for operation in sorted(operations, key=lambda each: each.ended):
        by_register[operation.register].append(operation)
    ends = {name: [each.ended for each in own] for name, own in by_register.items()}
    highest = {
        name: [0, *accumulate((each.value for each in own), max)]
        for name, own in by_register.items()
    }

    def look_up(later: Operation) -> int:
        count = bisect_left(ends.get(later.register, []), later.began)
        return highest.get(later.register, [0])[count]

    return look_up
