"""Drives the real binaries as a user does. `plugin.py` has the pytest fixtures."""

from harness.charms import Charm
from harness.client import BIN, REPOSITORY, Client, Result
from harness.controller import Controller
from harness.model import Model
from harness.waiting import PATIENCE, eventually

__all__ = [
    "BIN",
    "PATIENCE",
    "REPOSITORY",
    "Charm",
    "Client",
    "Controller",
    "Model",
    "Result",
    "eventually",
]
