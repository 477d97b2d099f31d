"""Chooses the clouds that a test runs on."""

import pytest

NEEDS_OPENSTACK = pytest.mark.xdist_group("openstack")
"""Under `--dist loadgroup`, these tests share a worker, so that only one starts OpenStack."""


def _case(name: str) -> object:
    return pytest.param(name, marks=[NEEDS_OPENSTACK] if name == "openstack" else [])


NAMES = ("lxd", "maas", "ec2", "openstack")
EVERY_CLOUD = [_case(name) for name in NAMES]


def on(*names: str) -> pytest.MarkDecorator:
    """Limits the `rig` and `cloud` fixtures to these clouds."""
    return pytest.mark.parametrize("rig", [_case(name) for name in names], indirect=True)
