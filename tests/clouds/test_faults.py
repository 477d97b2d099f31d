"""Whatever goes wrong between the controller and a cloud, each machine ends with one instance."""

import collections
import queue
import re
import threading
from urllib.parse import parse_qs

import pytest

from clouds.proxy import Delayed, answer, bad_gateway, hang_up, lose_reply, lose_request
from harness import eventually
from rigs.rig import Reply
from rigs.web import path_of, query_of

# One more than fits on a page of the clouds that page.
MANY = 6


@pytest.fixture
def bystander(rig):
    instance = rig.add_bystander()
    yield instance
    rig.delete(instance)


def parameters(request):
    is_form = "urlencoded" in request.headers.get("content-type", "")
    return query_of(request) | (parse_qs(request.body.decode()) if is_form else {})


def is_later_page(request):
    return bool({"marker", "NextToken"} & set(parameters(request)))


def is_login(request):
    return request.target.endswith("/auth/tokens")


def count(cloud, matches):
    return sum(map(matches, list(cloud.proxy.requests)))


def test_throttling_errors_lost_replies_and_failed_pages(cloud, bystander):
    rig, proxy = cloud.rig, cloud.proxy
    model = cloud.add_model()
    faults = [
        proxy.inject(lambda request: True, answer(rig.throttled())),
        proxy.inject(lambda request: True, answer(Reply(500, body=b"Internal Server Error"))),
        proxy.inject(rig.is_create, answer(rig.throttled()), times=2),
        proxy.inject(rig.is_create, lose_request),
        proxy.inject(rig.is_create, lose_reply, times=2),
        proxy.inject(rig.is_create, bad_gateway),
    ]
    model.run("add-machine", "-n", MANY)
    instances = model.converge(MANY)
    assert all(fault.spent for fault in faults)
    creates = count(cloud, rig.is_create)

    # For longer than it takes an absence to count, no listing is whole.
    pages = any(map(is_later_page, list(proxy.requests)))
    assert pages == (rig.name in ("ec2", "openstack"))
    broken = proxy.inject(is_later_page if pages else rig.is_listing, answer(Reply(500)), None)
    seen = set()

    def failed_often():
        seen.update(model.problems())
        return broken.hits >= 6

    eventually(failed_often)
    assert seen <= {"cloud-error"}
    logins = count(cloud, is_login)
    expired = rig.expire_tokens()
    broken.lift()
    if expired:
        eventually(lambda: count(cloud, is_login) > logins, "a new login")
    assert model.converge(MANY) == instances
    assert count(cloud, rig.is_create) == creates

    removal = proxy.inject(is_change, lose_reply)
    model.destroy()
    assert removal.spent
    assert rig.is_running(bystander)


def test_a_create_that_lands_after_its_retry(cloud):
    model = cloud.add_model()
    model.booter.may_boot = lambda instance: False
    cloud.proxy.inject(cloud.rig.is_create, delayed := Delayed())
    model.run("add-machine")
    # Only once `start` is done, since a plugin may remove a duplicate that it meets before then.
    eventually(lambda: "booting" in model.status()["machines"]["0"]["juju-status"]["message"])
    (retried,) = model.instances()

    delayed.land()
    late = [each for each in model.instances() if each.id != retried.id]
    # LXD alone refuses it, for its name.
    assert len(late) == (cloud.rig.name != "lxd")
    # Where the late one can boot, it wins, though the controller had recorded the other.
    winner = next((each for each in late if each.user_data), retried)
    model.booter.may_boot = lambda instance: instance.id == winner.id
    assert model.converge(1)["0"].id == winner.id


def test_a_full_zone_and_an_instance_deleted_behind_our_back(cloud, request):
    rig = cloud.rig
    free = rig.zones()[-1]
    for zone in rig.zones():
        rig.fill_zone(zone)
        request.addfinalizer(lambda zone=zone: rig.fill_zone(zone, False))
    model = cloud.add_model()
    model.run("add-machine")
    eventually(lambda: model.problems() == {"no-capacity"})
    rig.fill_zone(free, False)
    instance = model.converge(1)["0"]
    assert instance.zone == free

    creates = count(cloud, rig.is_create)
    rig.delete(instance.id)
    eventually(lambda: model.problems() == {"instance-gone"})
    assert model.status()["machines"]["0"]["machine-status"]["current"] == "provisioning error"
    assert count(cloud, rig.is_create) == creates


def kind_of(request):
    """The same for all requests that make the same call."""
    path = re.sub(r"/[0-9a-f-]{32,}|/coven-[^/]*|(?<=machines)/\w{6}(?=/)", "/ID", path_of(request))
    named = parameters(request)
    return request.method, path, *named.get("op", []), *named.get("Action", [])


def is_change(request):
    action = parameters(request).get("Action", [""])[0]
    return request.method != "GET" and not action.startswith("Describe") and not is_login(request)


class Assassin:
    """Has the controller killed after each kind of call takes effect, and before each change does.

    The kill comes before the reply, and from the test's own thread, in `until`.
    """

    def __init__(self, cloud):
        self.controller = cloud.controller
        self.killed = []
        self._seen = collections.Counter()
        self._orders = queue.Queue()
        self._lock = threading.Lock()
        self._injection = cloud.proxy.inject(lambda request: True, self._intercept, None)

    def _intercept(self, request, send):
        kind = kind_of(request)
        moments = ["before", "after"] if is_change(request) else ["after"]
        with self._lock:
            moment = next(iter(moments[self._seen[kind] :]), None)
            self._seen[kind] += 1
        if moment is None:
            return send(request)
        if moment == "after":
            send(request)
        self._orders.put((request, moment, dead := threading.Event()))
        dead.wait(600)
        hang_up()

    def until(self, condition):
        def watch():
            while not self._orders.empty():
                self.controller.kill()
                while not self._orders.empty():
                    request, moment, dead = self._orders.get()
                    self.killed.append((request, moment))
                    dead.set()
                self.controller.start()
            return condition()

        eventually(watch, "the controller to get past its deaths")


def test_sigkill_around_each_call(cloud, bystander):
    rig, client = cloud.rig, cloud.controller.client
    model = cloud.add_model()
    assassin = Assassin(cloud)
    model.run("add-machine")
    assassin.until(lambda: model.converged(1))
    around_create = [when for request, when in assassin.killed if rig.is_create(request)]
    assert around_create == ["before", "after"]
    so_far = len(assassin.killed)

    def destroyed():
        return model.name not in [each["short-name"] for each in client.json("models")["models"]]

    # It loses its controller, so its own outcome says nothing.
    with client.start("destroy-model", model.full_name, "--no-prompt") as destroying:
        try:
            assassin.until(destroyed)
        finally:
            destroying.kill()
    cloud.controller.models.remove(model)
    model.ended()
    assert any(is_change(request) for request, _ in assassin.killed[so_far:])
    assert rig.is_running(bystander)
