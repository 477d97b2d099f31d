"""Measures the release binaries, prints a table, and writes it as JSON. `make bench` runs it."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from bench import failover, hooks, scale
from bench.figure import MB, Figure, memory_mb, ratio, under
from harness.client import BIN, Client

BOOTSTRAPS = 5


def bootstrap_seconds() -> float:
    """Each run is a new user's first, with no plugin compiled yet."""
    with Client() as coven:
        began = time.monotonic()
        coven.run("bootstrap", "dev", env={"COVEN_CACHE": str(coven.root / "cache")})
        return time.monotonic() - began


def deploy(coven: Client, charms: Path) -> Iterator[Figure]:
    controller = coven.bootstrap()
    model = controller.add_model()
    began = time.monotonic()
    model.run("deploy", charms / "db.charm")
    model.run("deploy", charms / "web.charm")
    model.run("integrate", "web", "db")
    applications = model.wait()["applications"].values()
    elapsed = time.monotonic() - began
    assert all(app["application-status"]["current"] == "active" for app in applications)
    yield under("deploy two related charms, until active (s)", elapsed, 10, "s")
    yield under("idle controller, resident (MB)", memory_mb(controller.pid), 40, "MB")
    yield under("idle agent, resident (MB)", memory_mb(model.agent_pid(0)), 10, "MB")


def sandbox(tool: Path) -> Iterator[Figure]:
    got = json.loads(subprocess.run([tool], check=True, stdout=subprocess.PIPE).stdout)
    call, spawn = got["call"], got["spawn"]
    print(f"plugin call {call * 1e6:.0f} us, /bin/true {spawn * 1e6:.0f} us")
    name = "spawning /bin/true, over a fresh plugin instance and call"
    yield Figure(name, round(spawn / call, 1), "at least 10", spawn / call >= 10)
    plugin, native = got["sandboxed-listing"], got["native-listing"]
    print(f"listing through a plugin {plugin * 1e3:.2f} ms, natively {native * 1e3:.2f} ms")
    name = "listing 1,000 instances through a plugin, over natively"
    yield ratio(name, plugin / native, 2)
    for plugin, size in got["plugin-sizes"].items():
        yield under(f"size of the {plugin} plugin (MB)", size / MB, 1, "MB")


def measure(tool: Path, charms: Path) -> Iterator[Figure]:
    seconds = statistics.median(bootstrap_seconds() for _ in range(BOOTSTRAPS))
    yield under("bootstrap dev (s)", seconds, 1, "s")
    with Client() as coven:
        # This controller compiles its plugin, as a new user's does.
        coven.env["COVEN_CACHE"] = str(coven.root / "cache")
        yield from deploy(coven, charms)
    yield under("size of the agent (MB)", (BIN / "coven-agent").stat().st_size / MB, 10, "MB")
    yield from sandbox(tool)
    yield from hooks.measure(charms)
    yield from scale.measure(tool.with_name("coven-swarm"))
    yield from failover.measure()


def main() -> None:
    tool, charms, output = (Path(argument).resolve() for argument in sys.argv[1:])
    figures = list(measure(tool, charms))
    width = max(len(figure.name) for figure in figures)
    print(f"\n{'Measure':{width}}  {'Value':>8}  {'Aim':12}  Met")
    for each in figures:
        print(f"{each.name:{width}}  {each.value:8g}  {each.aim:12}  {'yes' if each.met else 'NO'}")
    output.write_text(json.dumps([asdict(figure) for figure in figures], indent=2) + "\n")


if __name__ == "__main__":
    main()
