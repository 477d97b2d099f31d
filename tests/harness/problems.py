"""Waits for a model to show a problem, and gives its words in a form that can be snapshotted."""

import re
from typing import Any

from harness.model import Model
from harness.waiting import eventually

# For `snapshot`: what depends on timing, or on a random name.
MASKS = {
    r"failed (once|\d+ times), (next try in \w+|trying again now)": "[RETRY]",
    r"\b\d+[sm]\b": "[SPAN]",
    r"(?<=\S) {2,}": "  ",
}


def problems(model: Model) -> dict[str, list[str]]:
    """The entities that have each problem, by its code."""
    found: dict[str, list[str]] = {}
    for problem in model.status()["problems"]:
        found.setdefault(problem["code"], []).extend(problem["entities"])
    return found


def diagnosis(model: Model, expected: dict[str, list[str]]) -> str:
    """Once the problems are exactly those expected, gives plain `status` less its first table."""
    __tracebackhide__ = True

    def shown() -> bool:
        assert problems(model) == expected
        return True

    eventually(shown, f"the problems {expected}")
    text = model.run("status").stdout.split("\n\n", 1)[1]
    machines: dict[str, Any] = model.status()["machines"]
    for number, machine in machines.items():
        if machine["instance-id"] != "pending":
            text = re.sub(rf"\b{re.escape(machine['instance-id'])}\b", f"[INSTANCE-{number}]", text)
    return text


def until_clear(model: Model) -> Any:
    """Waits for every problem to clear by itself, and then for the model to settle."""
    __tracebackhide__ = True
    eventually(lambda: not problems(model), "the problems to clear")
    return model.wait()
