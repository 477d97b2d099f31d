"""One controller with a swarm of machines. `python -m bench.scale SWARM 1000x1` runs one layout."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.figure import Figure, memory_mb, over, ratio, under
from harness import Client, Model, processes
from harness.definitions import clouds
from rigs.ha.etcd import Etcd

DRONE = Path(__file__).with_name("drone")
APPS = ("web", "logs", "stats")
HIVES = 2
IDLE_SECONDS = 20
# At 1,000 machines some measures take a tenth of a second, and one turn varies by half of that.
TURNS = 5
MIB = 1e6 / 2**20


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


class Swarm:
    """A controller, and the cloud `swarm`, whose machines are agents in a few processes."""

    def __init__(self, tool: Path, coven: Client, url: str, pid: int) -> None:
        self.hives = [
            int(it) for it in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ]
        self.counted = HIVES
        self.tool, self.coven, self.url = tool, coven, url
        self.controller = coven.bootstrap()
        definition = {"type": "dev", "auth-types": ["empty"], "endpoint": url}
        coven.run("add-cloud", "swarm", "-f", "-", stdin=clouds(swarm=definition))
        self.account = coven.root / "account.json"
        self.account.write_text(json.dumps(self.controller.account()))

    def tally(self) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/tally?hives={self.counted}") as reply:
            return json.load(reply)

    def reach(self, count: str, least: int) -> None:
        deadline = time.monotonic() + 900
        while (tally := self.tally())[count] < least:
            assert time.monotonic() < deadline, f"{count} never reached {least}: {tally}"
            time.sleep(0.03)

    def settle(self) -> None:
        self.reach("idle", self.tally()["connected"])
        for model in self.controller.models:
            model.run("wait", "--timeout", "15m", timeout=900)

    def add_model(self) -> Model:
        return self.controller.add_model(None, "swarm")

    def reconfigure(self, models: list[Model], units: int, padding: str = "") -> float:
        """Changes one application in each model, and waits for all its units to run the hook."""
        before, began = self.tally()["config_hooks"], time.monotonic()
        for model in models:
            model.run("config", APPS[0], f"word={began}{padding}")
        self.reach("config_hooks", before + units)
        return time.monotonic() - began

    def run(self, *arguments: object) -> Any:
        command = [str(each) for each in (self.tool, *arguments)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@contextmanager
def swarm(tool: Path) -> Iterator[Swarm]:
    with ExitStack() as stack:
        command = [str(tool), "cloud", str(HIVES)]
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        cloud = stack.enter_context(subprocess.Popen(command, **pipes))
        assert cloud.stdout
        stack.callback((coven := Client()).close, check=False)
        yield Swarm(tool, coven, cloud.stdout.readline().strip(), cloud.pid)


@dataclass
class Run:
    """In seconds, but for `memory_mib` and `idle_share`."""

    placing: float = 0
    starting: float = 0
    full_status: float = 0
    config: float = 0
    small_status_p99: float = 0
    idle_share: float = 0
    memory_mib: float = 0
    restart: float = 0


def run_layout(tool: Path, machines: int, model_count: int) -> Run:
    run, each = Run(), machines // model_count
    with swarm(tool) as site:
        small = site.add_model()
        small.run("deploy", DRONE, "-n", 100)
        site.settle()
        models = [site.add_model() for _ in range(model_count)]
        began = time.monotonic()
        for model in models:
            model.run("deploy", DRONE, APPS[0], "-n", each)
            for app in APPS[1:]:
                model.run("deploy", DRONE, app, "-n", each, "--to", ",".join(map(str, range(each))))
        run.placing = time.monotonic() - began
        site.reach("config_hooks", 100 + len(APPS) * machines)
        site.reach("idle", 100 + machines)
        run.starting = time.monotonic() - began
        site.settle()

        statuses, changes = [], []
        for _ in range(TURNS):
            statuses.append(timed(lambda: [it.run("status", "--format", "json") for it in models]))
            changes.append(site.reconfigure(models, machines))
            site.settle()
        run.full_status, run.config = median(statuses), median(changes)
        run.small_status_p99 = status_under_load(site, small, models, machines)
        site.settle()
        pid = site.controller.pid
        before, began = cpu_seconds(pid), time.monotonic()
        time.sleep(IDLE_SECONDS)
        run.idle_share = (cpu_seconds(pid) - before) / (time.monotonic() - began)
        run.memory_mib = memory_mb(pid, "VmHWM") * MIB

        connections = site.tally()["connections"]
        assert connections == 100 + machines, "some agents were dropped, and had to connect again"
        began = time.monotonic()
        site.controller.kill()
        site.controller.start()
        site.reach("connections", 2 * connections)
        run.restart = time.monotonic() - began
    print(f"{machines} machines in {model_count}: {run}", flush=True)
    return run


def status_under_load(site: Swarm, small: Model, models: list[Model], units: int) -> float:
    """While the other models go through one change of config after another."""
    command = [str(site.tool), "status", str(site.account), small.uuid]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as asking:
        began = time.monotonic()
        while time.monotonic() - began < 12:
            site.reconfigure(models, units)
        times: list[float] = sorted(json.loads(asking.communicate()[0]))
    return times[len(times) * 99 // 100]


def relation_cost(tool: Path, units: int) -> float:
    """The controller's CPU time for relating so many units to three, until all have settled."""
    with swarm(tool) as site:
        model = site.add_model()
        model.run("deploy", DRONE, "many", "-n", units)
        model.run("deploy", DRONE, "few", "-n", 3)
        site.settle()
        pid, hooks = site.controller.pid, site.tally()["hooks"]
        before = cpu_seconds(pid)
        model.run("integrate", "many:backend", "few:db")
        # Each pair of units runs `joined` and `changed`, on both sides.
        site.reach("hooks", hooks + 12 * units)
        site.reach("idle", units + 3)
        spent = cpu_seconds(pid) - before
        site.settle()
    print(f"relating {units} units to 3: {spent:.2f} s of the controller's CPU", flush=True)
    return spent


def stalled_agents(tool: Path) -> Iterator[Figure]:
    """Half of 40 agents stop reading, while each is due 20 MB of changes."""
    with swarm(tool) as site:
        model = site.add_model()
        model.run("deploy", DRONE, APPS[0], "-n", 40)
        site.settle()
        site.counted = 1

        def changes(count: int) -> float:
            return sum(site.reconfigure([model], 20, "x" * 100_000) for _ in range(count)) / count

        pid, usual = site.controller.pid, changes(30)
        with processes.frozen(site.hives[1]):
            stalled, midway = changes(100), memory_mb(pid)
            changes(100)
            grown = memory_mb(pid) / midway
    yield ratio("a change with half the agents stalled, over with none", stalled / usual, 1.2)
    yield ratio("memory after 200 such changes, over after 100", grown, 1.2)


def write_rates(tool: Path) -> Iterator[Figure]:
    with swarm(tool) as site:
        model = site.add_model()
        model.run("deploy", DRONE, "-n", 1)
        model.run("remove-unit", "drone/0", "--force", "--no-prompt")
        ours = site.run("writes", site.account, model.uuid, "drone")
        site.controller.stop()
        redb = site.run("redb", site.coven.root / "alone.redb")
        etcd = Etcd(site.coven.root / "etcd", size=1)
        try:
            etcd.start()
            theirs = site.run("etcd", etcd.urls[0])
        finally:
            etcd.close()
    print(f"writes a second: coven {ours:.0f}, etcd {theirs:.0f}, redb one by one {redb:.0f}")
    yield over("durable writes from 64 clients, over etcd's puts", ours / theirs, 1)
    name = f"the same, over redb at one write in each commit of {1000 / redb:.2f} ms"
    yield Figure(name, round(ours / redb, 1), "3 past 1 ms", ours >= 3 * redb or redb >= 1000)


def measure(tool: Path) -> Iterator[Figure]:
    for models in (1, 10):
        small, large = (run_layout(tool, machines, models) for machines in (1_000, 10_000))
        at = f"10,000 machines in {models}:"
        yield under(f"{at} peak memory (MiB)", large.memory_mib, 1024, "MiB")
        yield under(f"{at} small status, p99 (ms)", large.small_status_p99 * 1000, 50, "ms")
        yield under(f"{at} status of 30,000 units (s)", large.full_status, 2, "s")
        yield under(f"{at} a change of config (s)", large.config, 5, "s")
        yield under(f"{at} restart (s)", large.restart, 30, "s")
        yield over(f"{at} units placed a second", 30_000 / large.placing, 4000)
        yield under(f"{at} idle CPU (%)", large.idle_share * 100, 5, "%")
        growth = {
            name: value / vars(small)[name]
            for name, value in vars(large).items()
            if vars(small)[name]
        }
        worst = max(growth, key=lambda name: growth[name])
        yield ratio(f"{at} worst growth from 1,000 ({worst})", growth[worst], 12)
    growth_of_relation = relation_cost(tool, 1000) / relation_cost(tool, 100)
    yield ratio("relating 1,000 units to 3, over 100 to 3", growth_of_relation, 12)
    yield from stalled_agents(tool)
    yield from write_rates(tool)


if __name__ == "__main__":
    for layout in sys.argv[2:]:
        run_layout(Path(sys.argv[1]), *map(int, layout.split("x")))
