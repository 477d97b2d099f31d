"""Reads what `coven plugin test` prints."""

import re

from harness.client import REPOSITORY, Result

PLUGINS = REPOSITORY / "target/plugins"

RULES = [
    *("check", "credential", "zones", "start", "listing", "start-twice", "boot-log", "firewall"),
    *("throttling", "keep", "stop", "lost-replies", "strangers", "clean-up"),
]


def rules(result: Result, verdict: str) -> dict[str, str]:
    """The rules that got a verdict, each with the reason given. Every rule must have got one."""
    found = re.findall(r"^(ok|skipped|BROKEN) +(\S+) +(?:.*\n +but )?(.*)", result.stdout, re.M)
    assert [name for _, name, _ in found] == RULES, result
    return {name: reason for word, name, reason in found if word == verdict}
