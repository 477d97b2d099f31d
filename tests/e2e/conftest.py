import socket

import pytest

from harness import processes
from harness.definitions import clouds, credentials
from harness.users import Users
from rigs.charmhub.store import Charmhub
from rigs.maas.rig import MaasRig


@pytest.fixture(scope="session", autouse=True)
def no_child_is_left():
    """Each `Client` checks for what its commands led to. This is for what tests start directly."""
    yield
    left = processes.children()
    for process in left:
        processes.kill(process.pid)
    assert not left, "processes are left:\n" + "\n".join(map(str, left))


@pytest.fixture
def maas(tmp_path):
    """A simulated MAAS, on which nothing boots."""
    rig = MaasRig(tmp_path, machines=3)
    rig.start()
    yield rig
    rig.close()


@pytest.fixture
def lab(maas, controller):
    """A controller that has that MAAS as the cloud `lab`, with the credential `ops`."""
    run = controller.client.run
    run("add-cloud", "lab", "-f", "-", stdin=clouds(lab=maas.cloud(maas.url)))
    run("add-credential", "lab", "-f", "-", stdin=credentials("lab", {"ops": maas.credential()}))
    return controller


@pytest.fixture
def users(controller):
    """Adds users to the test's own controller."""
    with Users(controller) as users:
        yield users


@pytest.fixture
def charmhub():
    """An empty stand-in for Charmhub. Its `url` is for a model's `charmhub-url`."""
    store = Charmhub()
    yield store
    store.close()


@pytest.fixture
def closed_port():
    """An address that refuses connections, and that nobody else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*held.getsockname())


def pytest_collection_modifyitems(items):
    """These compile for minutes. Started last, they would keep one worker going alone."""
    slow = ("test_python_provider.py", "test_writing_a_provider.py")
    items.sort(key=lambda item: item.path.name not in slow)
