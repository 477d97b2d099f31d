"""Many machines on one cloud, and clouds that do not answer."""

import threading
import time

from clouds.marks import on
from clouds.proxy import hang_up
from harness import PATIENCE, eventually
from rigs.web import path_of

PARALLEL_CALLS = 8
LEAST_POLL_GAP = 0.4


class Gauge:
    """Counts the requests in flight, and holds creates until the limit is reached."""

    def __init__(self, rig):
        self.most = self._now = self._creates = 0
        self.filled = threading.Event()
        self._rig, self._lock = rig, threading.Lock()

    def __call__(self, request, send):
        is_create = self._rig.is_create(request)
        with self._lock:
            self._now += 1
            self._creates += is_create
            self.most = max(self.most, self._now)
            if self._creates == PARALLEL_CALLS:
                self.filled.set()
        try:
            if is_create and not self.filled.wait(PATIENCE):
                hang_up()
            # Straight to the simulator, which saves a thousand connections.
            return self._rig.send(request)
        finally:
            with self._lock:
                self._now -= 1
                self._creates -= is_create


@on("lxd", "maas")
def test_a_hundred_machines_start_in_parallel_and_cost_one_listing_a_poll(cloud):
    rig, proxy = cloud.rig, cloud.proxy
    model = cloud.add_model()
    model.booter.close()
    gauge = Gauge(rig)
    proxy.inject(lambda request: True, gauge, times=None)
    model.run("add-machine", "-n", 100)
    model.listed()
    assert gauge.filled.is_set()
    assert gauge.most == PARALLEL_CALLS
    assert len(model.instances()) == sum(map(rig.is_create, proxy.requests)) == 100

    def is_boot_log(request):
        return path_of(request).endswith(("/files", "/console")) or "limit=1000" in request.target

    def calls():
        """Agents that are two minutes overdue have their boot logs read, which is not watching."""
        return [request for request in list(proxy.requests) if not is_boot_log(request)]

    def only_watching():
        """The last starts may still be ending, but calls for each machine would never stop."""
        began, before = time.monotonic(), len(calls())
        made = eventually(lambda: len(calls()) >= before + 3 and calls()[before:])
        assert len(made) <= (time.monotonic() - began) / LEAST_POLL_GAP + 2
        return all(map(rig.is_listing, made))

    eventually(only_watching)
    model.destroy()


def test_a_cloud_that_hangs_delays_no_other(rigs, attach, controller):
    dead, alive = attach(rigs("maas"), controller), attach(rigs("lxd"), controller)
    stuck, healthy = dead.add_model(), alive.add_model()
    stuck.booter.close()
    revived = threading.Event()

    def hang(request, send):
        revived.wait()
        return send(request)

    hung = dead.proxy.inject(dead.rig.is_create, hang, times=None)
    try:
        stuck.run("add-machine", "-n", 2 * PARALLEL_CALLS)
        eventually(lambda: hung.hits >= PARALLEL_CALLS)
        healthy.run("add-machine")
        healthy.converge(1)
        assert stuck.instances() == []
    finally:
        revived.set()
    eventually(lambda: sum(each.bootable for each in stuck.instances()) == 2 * PARALLEL_CALLS)
