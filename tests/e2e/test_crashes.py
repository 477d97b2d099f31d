"""SIGKILL at random moments. COVEN_TEST_SEED repeats a run's choices, though not its timing."""

import os
import random
import time

from harness import eventually, processes
from harness.model import agent_under

SEED = int(os.environ.get("COVEN_TEST_SEED") or random.randrange(1 << 32))

# Each db unit shows its count and sends it to web, which shows all that it has heard.
COUNT = """
    count=$(($(state-get count) + 1))
    state-set count=$count
    for relation in $(relation-ids db); do
        relation-set -r "$relation" count=$count "word=$(config-get word)"
    done
    status-set active "$(config-get word) $count"
"""

REPORT = """
    heard=$(for relation in $(relation-ids db); do
        for unit in $(relation-list -r "$relation"); do
            relation-get -r "$relation" word "$unit"
            relation-get -r "$relation" count "$unit"
        done
    done | xargs)
    status-set active "$heard"
"""


def test_a_deploy_survives_the_killing_of_the_controller_and_the_agents(controller, charm):
    print(f"COVEN_TEST_SEED={SEED}")
    rng = random.Random(SEED)
    model = controller.add_model()
    word = {"word": {"type": "string", "default": "none"}}
    db = charm("db", hooks={"*": COUNT}, options=word, provides={"db": "sql"})
    web = charm("web", hooks={"*": REPORT}, requires={"db": "sql"})

    def kill_some():
        # The pause only chooses the moment. Nothing depends on what has happened by then.
        time.sleep(rng.uniform(0, 0.4))
        roots = sorted((controller.directory / "dev/machines").glob("*/root"))
        for root, doomed in zip(roots, [rng.random() < 0.4 for _ in range(4)], strict=False):
            if doomed and (pid := agent_under(root)):
                processes.kill(pid)
        if rng.random() < 0.7:
            controller.kill()
            controller.start()

    for command in (
        ("deploy", db, "-n", 2),
        ("deploy", web),
        ("integrate", "web", "db"),
        ("config", "db", "word=first"),
        ("add-unit", "db"),
        ("config", "db", "word=last"),
    ):
        model.run(*command)
        kill_some()
    kill_some()

    def settled():
        # A hook that was cut short is retried anyway, after a wait that this spares the test.
        model.attempt("resolved", "--all")
        status = model.status()
        assert not status["unsettled"]
        return status

    status = eventually(settled)
    said = {
        name: unit["workload-status"]["message"]
        for app in status["applications"].values()
        for name, unit in app["units"].items()
    }
    assert sorted(said) == ["db/0", "db/1", "db/2", "web/0"]
    assert all(said[f"db/{n}"].startswith("last ") for n in range(3))
    assert said["web/0"] == " ".join(said[f"db/{n}"] for n in range(3))

    recorded = sorted(machine["instance-id"] for machine in status["machines"].values())
    assert len(set(recorded)) == 4

    def instances():
        return sorted(
            each["id"] for each in controller.dev_cloud("GET", "/v1/machines")["machines"]
        )

    eventually(lambda: instances() == recorded, "one instance for each machine")
