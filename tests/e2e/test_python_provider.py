"""The Python example, built with componentize-py and used as any provider is."""

import subprocess
import sys

from harness import PATIENCE, REPOSITORY


def test_a_provider_in_python_starts_and_removes_a_machine(controller, charm, tmp_path):
    coven, plugin = controller.client, tmp_path / "python-example.wasm"
    build = REPOSITORY / "examples/python-provider/build.py"
    subprocess.run([sys.executable, build, plugin], check=True)
    # A debug build takes a minute of CPU to compile the interpreter.
    slow = {"timeout": PATIENCE * 5, "env": {"COVEN_TIMEOUT": f"{PATIENCE * 5:.0f}s"}}
    coven.run("plugin", "add", "--allow-unsigned", plugin, **slow)
    cloud = f"clouds: {{lab: {{type: python-example, endpoint: 'unix://{controller.dev_socket}'}}}}"
    coven.run("add-cloud", "lab", "-f", "-", stdin=cloud, **slow)

    model = controller.add_model("trial", "lab")
    model.run("deploy", charm("app"))
    model.wait()
    assert model.unit("app/0")["workload-status"]["current"] == "active"
    machines = f"/v1/machines?coven-model={model.uuid}"
    assert len(controller.dev_cloud("GET", machines)["machines"]) == 1
    model.destroy()
    assert controller.dev_cloud("GET", machines)["machines"] == []
