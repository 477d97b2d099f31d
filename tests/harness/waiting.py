"""Waits on conditions, never on the clock."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Seconds. Only a failing test waits this long, so it can allow for a very busy machine.
PATIENCE = float(os.environ.get("COVEN_TEST_PATIENCE", "180"))


def eventually(check: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Calls `check` until it gives something true, and returns that.

    A failed assertion, or a key, index or file that is missing, counts as "not yet".
    """
    __tracebackhide__ = True
    started = time.monotonic()
    while True:
        cause: Exception | None = None
        try:
            if found := check():
                return found
            last = f"gave {found!r}"
        except (AssertionError, LookupError, FileNotFoundError) as error:
            cause, last = error, f"raised {error!r}"
        waited = time.monotonic() - started
        if waited > timeout:
            subject = what or getattr(check, "__name__", "a condition")
            raise AssertionError(f"waited {timeout:.0f}s for {subject}; it last {last}") from cause
        time.sleep(min(0.05 + waited / 10, 1))
