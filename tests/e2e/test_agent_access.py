"""What a machine's key is good for, and the keys that the model gives to a machine."""

import subprocess

from harness import eventually
from harness.agent import Machine


def test_an_agents_key_is_good_only_for_its_own_machine(model, charm, tmp_path):
    (tmp_path / "key").write_text("private")
    needy = charm("mine", resources={"key": {"type": "file", "filename": "key"}})
    model.run("deploy", needy, "--resource", f"key={tmp_path / 'key'}")
    model.run("deploy", charm("theirs"))
    model.wait()
    mine, theirs = (Machine(model.root(number), tmp_path) for number in (0, 1))
    address = model.instance(0)["address"]

    def set_status(unit):
        workload = {"workload": {"state": "blocked", "message": "by hand"}}
        return {"update": {"unit": unit, "updates": [workload]}}

    others = [set_status("theirs/0"), {"goal-state": "theirs/0"}, {"gone": "theirs/0"}]
    with model.agent_down(0):
        view, (own, *refused) = mine.converse(address, [set_status("mine/0"), *others])
    assert list(view["units"]) == ["mine/0"]
    assert own == {"Ok": "done"}
    assert [result["Err"]["kind"] for result in refused] == ["forbidden"] * 3
    assert model.unit("theirs/0")["workload-status"]["current"] == "active"

    resource = f"/v1/blobs/{view['units']['mine/0']['resources']['key']['content']['blob']}"
    assert [mine.status("GET", resource), theirs.status("GET", resource)] == [200, 403]
    blob = f"/v1/blobs/{view['units']['mine/0']['archive']}"
    assert mine.status("GET", blob) == 200
    assert theirs.status("GET", blob) == 403
    assert theirs.status("GET", blob, bearer=mine.bearer) == 401
    assert mine.status("GET", blob, with_key=False) == 401
    assert mine.status("PUT", blob) == 401
    settings = f"/v1/models/{model.uuid}/show-settings"
    assert mine.status("POST", settings) == 401
    user = f"Bearer {model.controller.account()['token']}"
    assert mine.status("POST", settings, bearer=user) == 200


def test_a_join_token_is_for_one_key_and_one_attempt(coven, tmp_path):
    # With no curl, a machine cannot fetch its agent, and leaves its token to the test.
    coven.hide_program("curl")
    model = coven.bootstrap().add_model()
    model.run("add-machine", "-n", 2)

    def with_new_key(number, name):
        eventually((model.root(number) / "var/lib/coven/enrolment.json").exists)
        return Machine(model.root(number), tmp_path, name)

    def admitted(machine):
        # Whoever is let in is then told that this is not how an agent connects.
        return {422: True, 401: False}[machine.status("GET", "/v1/agent/connect")]

    first, second = with_new_key(0, "first"), with_new_key(0, "second")
    assert (admitted(first), admitted(second)) == (True, True)
    first.converse(model.instance(0)["address"], [{"goal-state": "none/0"}])
    assert (admitted(first), admitted(second)) == (True, False)
    model.run("remove-machine", 0, "--force", "--no-prompt")
    eventually(lambda: not admitted(first))

    late = with_new_key(1, "late")
    assert admitted(late)
    model.run("retry-provisioning", 1)
    assert not admitted(late)


def test_the_models_ssh_keys_come_and_go(model, tmp_path):
    subprocess.run(
        ["ssh-keygen", "-qN", "", "-ted25519", "-Cann", "-f", tmp_path / "k"], check=True
    )
    key = (tmp_path / "k.pub").read_text().strip()
    model.run("add-machine")
    model.wait()
    file = model.root(0) / "home/ubuntu/.ssh/authorized_keys"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("the owner's key\n")
    model.run("add-ssh-key", key)
    eventually(lambda: key in file.read_text().splitlines())

    # A directory where the agent writes its draft makes the first tries fail.
    (obstacle := file.with_suffix(".coven")).mkdir()
    model.run("remove-ssh-key", "ann")
    eventually(lambda: "cannot update" in model.run("debug-log", "--replay", "--no-tail").stdout)
    obstacle.rmdir()
    eventually(lambda: key not in file.read_text())
    assert file.read_text().startswith("the owner's key\n")
