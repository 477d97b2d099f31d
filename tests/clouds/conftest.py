"""`rig` and `cloud` run a test on each of the four clouds, or on those that `@on(...)` names."""

from contextlib import ExitStack

import pytest

from clouds.cloud import Cloud
from clouds.marks import EVERY_CLOUD
from clouds.nat import Site
from harness import Client
from harness.plugin import FAILED
from rigs.ec2.rig import Ec2Rig
from rigs.lxd.rig import LxdRig
from rigs.maas.rig import MaasRig
from rigs.openstack.rig import OpenStackRig

SLOW_TO_START = {"ec2": Ec2Rig, "openstack": OpenStackRig}
QUICK_TO_START = {"lxd": LxdRig, "maas": MaasRig}


def starter(kinds, directories, stack):
    started = {}

    def start(name):
        if name not in started:
            rig = kinds[name](directories.mktemp(name))
            stack.callback(rig.close)
            rig.start()
            started[name] = rig
        return started[name]

    return start


@pytest.fixture(scope="session")
def lasting_rigs(tmp_path_factory):
    with ExitStack() as stack:
        yield starter(SLOW_TO_START, tmp_path_factory, stack)


@pytest.fixture
def rigs(lasting_rigs, tmp_path_factory):
    """`rigs(name)` is a started rig. EC2 and OpenStack last the run: undo what you change."""
    with ExitStack() as stack:
        own = starter(QUICK_TO_START, tmp_path_factory, stack)
        yield lambda name: (lasting_rigs if name in SLOW_TO_START else own)(name)


@pytest.fixture(params=EVERY_CLOUD)
def rig(request, rigs):
    return rigs(request.param)


@pytest.fixture
def attach(request, rigs, coven, tmp_path):
    """`attach(rig, controller)` adds a rig to a controller, and gives that `Cloud`."""
    with ExitStack() as stack:

        def add(rig, controller):
            cloud = Cloud(rig, controller, tmp_path)
            stack.callback(lambda: cloud.close(destroy=not request.node.stash.get(FAILED, False)))
            cloud.define()
            return cloud

        yield add


@pytest.fixture
def cloud(rig, attach, controller):
    """The rig, as a cloud of the test's own controller."""
    return attach(rig, controller)


@pytest.fixture
def site(tmp_path):
    """A controller that NAT hides from the machines of a MAAS."""
    with ExitStack() as stack:
        yield Site(stack, tmp_path)


@pytest.fixture(scope="module")
def lab_controller():
    """For `Unbooted` clouds, each of which has a name and models of its own."""
    with Client() as client:
        yield client.bootstrap()
