"""What coven adds to a charm's own work: around its hooks, in a tool, and for a large resource."""

import json
import os
import shlex
import subprocess
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.figure import MB, Figure, memory_mb, ratio, under
from harness.client import Client
from harness.model import Model

UNITS_EACH = 5
RESOURCE_MB = 2000
TOOLS = "is-leader juju-log relation-get relation-ids relation-list relation-set status-set"

# Stands for every tool in a bare run, and answers at once.
BARE_TOOL = """\
#!/bin/sh
case ${0##*/} in
is-leader) echo false ;;
relation-get) echo '{}' ;;
relation-ids) echo "[\\"$JUJU_RELATION_ID\\"]" ;;
relation-list) echo "[\\"$JUJU_REMOTE_UNIT\\"]" ;;
esac
"""

# Runs in a hook's context, and prints the median time of each program.
RACE = """\
import json, os, shutil, statistics, time
def spawn(program, *arguments):
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    began = time.perf_counter()
    child = os.posix_spawn(program, [program, *arguments], os.environ, file_actions=quiet)
    assert os.waitpid(child, 0)[1] == 0
    return time.perf_counter() - began
tool = shutil.which("relation-ids")
turns = [(spawn(tool, "out", "--format=json"), spawn("/bin/true")) for _ in range(1000)]
print(json.dumps([statistics.median(times) for times in zip(*turns)]))
"""


def hooks_run(model: Model, unit: str) -> list[str]:
    charm = model.root(unit) / "var/lib/juju/agents" / f"unit-{unit.replace('/', '-')}" / "charm"
    return (charm / "hooks.log").read_text().splitlines()


def run_bare(coven: Client, archive: Path, hooks: dict[str, list[str]]) -> float:
    """Units run side by side, as on their machines, each in a copy that is unpacked beforehand."""
    tools = coven.root / "bare/tools"
    tools.mkdir(parents=True)
    for name in TOOLS.split():
        (tools / name).write_text(BARE_TOOL)
        (tools / name).chmod(0o755)
    for unit in hooks:
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(tools.parent / unit)

    def run(unit: str) -> None:
        for line in hooks[unit]:
            path, relation, app, remote = line.split(" ")
            env = {
                "PATH": f"{tools}:{coven.env['PATH']}",
                "JUJU_VERSION": "3.6.11",
                "JUJU_UNIT_NAME": unit,
                "JUJU_MODEL_NAME": "bare",
                "JUJU_CHARM_DIR": str(tools.parent / unit),
                "JUJU_DISPATCH_PATH": path,
                "JUJU_RELATION": relation.partition(":")[0],
                "JUJU_RELATION_ID": relation,
                "JUJU_REMOTE_APP": app,
                "JUJU_REMOTE_UNIT": remote,
            }
            subprocess.run(["/bin/sh", "dispatch"], cwd=tools.parent / unit, env=env, check=True)

    began = time.monotonic()
    with ThreadPoolExecutor(len(hooks)) as pool:
        list(pool.map(run, hooks))
    return time.monotonic() - began


def settle(model: Model, archive: Path) -> Figure:
    payload = model.client.tmp / "small"
    payload.write_text("small")
    began = time.monotonic()
    for app in ("left", "right"):
        model.run("deploy", archive, app, "-n", UNITS_EACH, "--resource", f"payload={payload}")
    model.run("integrate", "left:out", "right:in")
    model.run("wait")
    deployed = time.monotonic() - began
    units = [unit for app in model.status()["applications"].values() for unit in app["units"]]
    hooks = {unit: hooks_run(model, unit) for unit in units}
    bare = run_bare(model.client, archive, hooks)
    print(f"{sum(map(len, hooks.values()))} hooks: {deployed:.1f} s deployed, {bare:.1f} s bare")
    return ratio("10 related units until settled, over their hooks run bare", deployed / bare, 1.5)


def execute(model: Model, line: str) -> str:
    return str(model.json("exec", "--unit", "left/0", line)["left/0"]["results"]["stdout"])


def tool_call(model: Model) -> Figure:
    tool, spawn = json.loads(execute(model, f"python3 -c {shlex.quote(RACE)}"))
    print(f"hook tool {tool * 1e6:.0f} us, /bin/true {spawn * 1e6:.0f} us")
    return ratio("a hook tool call, over spawning /bin/true", tool / spawn, 2)


def large_resource(model: Model) -> Figure:
    payload = model.client.tmp / "large"
    block = os.urandom(MB)
    with payload.open("wb") as file:
        file.writelines(block for _ in range(RESOURCE_MB))
    model.run("attach-resource", "left", f"payload={payload}", timeout=600)
    assert execute(model, f'cmp "$(resource-get payload)" {payload} && echo same') == "same\n"
    peak = memory_mb(model.controller.pid, "VmHWM")
    return under("controller's peak, with a 2 GB resource (MB)", peak, 100, "MB")


def measure(charms: Path) -> Iterator[Figure]:
    with Client() as coven:
        model = coven.bootstrap().add_model()
        yield settle(model, charms / "talker.charm")
        yield tool_call(model)
        yield large_resource(model)
