"""A relation between two controllers, with real NAT and firewalls between its workloads."""

import json
from contextlib import ExitStack

import pytest

from clouds.two_sites import OFFICE, OFFICE_GATEWAY, VPC, Sites
from harness import eventually
from harness.traffic import fetch, serve

DB, WEB = 5432, 8080


@pytest.fixture
def sites(tmp_path):
    with ExitStack() as stack:
        yield Sites(stack, tmp_path)


def on(model, unit, line):
    return model.run("exec", "--unit", unit, line).stdout.strip()


def network(model, unit, flags="-r $(relation-ids db)"):
    found = json.loads(on(model, unit, f"network-get db {flags} --format json"))
    bind = found["bind-addresses"][0]["addresses"][0]["value"]
    return bind, *found["ingress-addresses"], *found["egress-subnets"]


def test_workloads_meet_across_nat_and_a_block_is_named(sites, charm):
    offering, consuming = sites.offering, sites.consuming
    offering.run("deploy", charm("db", {"install": serve("db", DB)}, provides={"db": "sql"}))
    consuming.run("deploy", charm("web", {"install": serve("db", WEB)}, requires={"db": "sql"}))
    offering.run("model-config", "saas-ingress-allow=192.0.2.0/24,10.0.0.0/8")
    sites.coven.run("offer", f"{offering.name}.db:db", "-c", "cloud")
    url = f"cloud:admin/{offering.name}.db"
    consuming.run("integrate", "web", url)
    instance, web = offering.converge(1)["0"], consuming.converge(1)["0"].addresses[0]
    private, public = instance.addresses

    def check(expected, *flags):
        """Waits until each direction that is checked has the outcome given for its start."""
        # Only a connection that is meant to time out can do with little time.
        timeout = "1s" if "timed-out" in expected.values() else "30s"
        command = ("check-relation", "web", "db", "--timeout", timeout, *flags)

        def as_expected():
            sites.enforce_groups()
            result = consuming.attempt(*command, "--format", "json")
            assert result.stdout, result
            directions = {each["from"]: each for each in json.loads(result.stdout)["directions"]}
            assert {app: it["trials"][0]["outcome"] for app, it in directions.items()} == expected
            return result, directions

        return eventually(as_expected)

    def admits(source):
        return sites.ec2.firewall(offering.uuid).admits(instance.id, DB, source)

    def next_step():
        _, directions = check({"web": "timed-out"}, "--from", "web")
        return directions["web"]["findings"][0]["next"]

    # The office's machines do not know the address that they leave by.
    eventually(lambda: admits(web))
    assert "egress-subnets=CIDR" in next_step()
    consuming.run("model-config", "egress-subnets=0.0.0.0/0")
    eventually(lambda: "saas-ingress-allow keeps out 0.0.0.0/0" in next_step())
    eventually(lambda: not admits(web) and not admits(OFFICE_GATEWAY))

    consuming.run("model-config", f"egress-subnets={OFFICE_GATEWAY}/32")
    eventually(lambda: admits(OFFICE_GATEWAY))
    result, directions = check({"web": "open"}, "--from", "web")
    assert result.returncode == 0 and directions["web"]["trials"][0]["address"] == public
    consuming.wait(), offering.wait()
    assert on(consuming, "web/0", fetch("db", DB)) == OFFICE_GATEWAY
    assert not admits("192.0.2.9")
    assert network(offering, "db/0") == (private, public, f"{public}/32")
    assert network(offering, "db/0", "") == (private, private, f"{private}/32")
    assert network(consuming, "web/0") == (web, web, f"{OFFICE_GATEWAY}/32")

    relation = on(offering, "db/0", "relation-ids db").partition(":")[2]
    offering.run("suspend-relation", relation)
    eventually(lambda: not admits(OFFICE_GATEWAY))
    offering.run("resume-relation", relation)
    eventually(lambda: admits(OFFICE_GATEWAY))
    consuming.run("remove-relation", "web", "db")
    eventually(lambda: not admits(OFFICE_GATEWAY))
    eventually(lambda: not on(consuming, "web/0", "relation-ids db"))
    consuming.wait(), offering.wait()

    # Through a tunnel, each side gives its private address, and both directions work.
    sites.dig_tunnel()
    offering.run("model-config", f"egress-subnets={VPC}")
    eventually(lambda: consuming.run("integrate", "web", "db", "--via", OFFICE))
    eventually(lambda: admits(web))
    assert check({"web": "open", "db": "open"})[0].returncode == 0
    consuming.wait(), offering.wait()
    assert on(consuming, "web/0", fetch("db", DB)) == web
    assert on(offering, "db/0", fetch("db", WEB)) == private

    sites.host(web).add_rules("input", f"tcp dport {WEB} drop")
    result, _ = check({"web": "open", "db": "timed-out"})
    assert result.returncode == 1
    assert result.stderr == f"ERROR a firewall blocks db -> web on {WEB}/tcp\n"

    # The offering side's agents go to a private address only if its own operator names it.
    offering.run("model-config", "--reset", "saas-ingress-allow")
    _, directions = check({"web": "open", "db": "skipped"})
    assert "saas-ingress-allow does not name it" in directions["db"]["trials"][0]["reason"]
