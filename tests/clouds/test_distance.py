"""What `add-cloud` and `add-model` say of a cloud that is across a router from the controller."""

import re
from contextlib import closing

import pytest

from clouds.netns import ClientIn, Lab, Lan
from harness import eventually
from harness.definitions import clouds, credentials
from rigs.delay import Distance

HOME, CLOUD = "10.0.8.5", "198.51.100.5"


@pytest.fixture
def site(rigs):
    """A user with a controller, and the delay between them and their MAAS."""
    maas = rigs("maas")
    with Lab() as lab:
        router, home, far = lab.namespace(), lab.namespace(), lab.namespace()
        router.forward_packets()
        Lan(router, "10.0.8.1/24").attach(home, HOME)
        Lan(router, "198.51.100.1/24").attach(far, CLOUD)
        far.borrow(maas.url)
        with far.entered():
            distance = Distance(maas.url, 0, (CLOUD, 5240))
        with closing(distance), ClientIn(home) as coven:
            coven.bootstrap("dev", "--listen", f"{HOME}:17070")
            entry = maas.cloud(f"http://{distance.address}")
            added = coven.run("add-cloud", "-f-", stdin=clouds(lab=entry))
            keys = credentials("lab", {"ops": maas.credential()})
            coven.run("add-credential", "lab", "-f-", stdin=keys)
            yield coven, distance, added


def add_model(coven):
    """Gives what it said. The checks get two seconds, so a busy machine may need another try."""
    said = coven.run("add-model", "trial", "lab").stderr
    coven.run("destroy-model", "trial", "--no-prompt")
    return said


def test_add_model_warns_of_200_ms_of_delay_and_not_of_none(site):
    coven, distance, _ = site
    coven.run("advertise", "--cloud", "lab", "192.0.2.5")
    eventually(lambda: "WARNING" not in add_model(coven))

    distance.round_trip = 0.2
    warning = r'WARNING the round trip from the controller to cloud "lab" is (\d+) ms'
    assert int(eventually(lambda: re.search(warning, add_model(coven)))[1]) >= 200


def test_a_private_address_is_warned_of_on_a_public_cloud(site):
    coven, _, added = site
    warning = f'address is private ({HOME}:17070) and cloud "lab" is public'
    assert warning in added.stderr
    assert warning in add_model(coven)
    coven.run("advertise", "127.0.0.1")
    assert "address is loopback (127.0.0.1:17070)" in add_model(coven)
