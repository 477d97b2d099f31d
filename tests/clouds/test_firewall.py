"""Who gets in, by the rules that the cloud has recorded."""

from clouds.marks import on
from harness import PATIENCE, eventually

OUTSIDER, OFFICE = "198.51.100.7", "203.0.113.9"
PORTS = (22, 80, 443, 5432, 8000)


def opens(*ports):
    return {"install": "\n".join(f"open-port {port}" for port in ports)}


@on("ec2", "openstack")
def test_exposed_applications_share_a_few_groups(cloud, charm):
    rig, model = cloud.rig, cloud.add_model()
    model.run("deploy", charm("web", hooks=opens(80, 443)), "-n", 2)
    model.run("deploy", charm("db", hooks=opens(5432)))
    model.run("deploy", charm("hidden", hooks=opens(8000)))
    model.run("expose", "web")
    model.run("expose", "db", "--to-cidrs", "203.0.113.0/24")
    model.converge(4)

    # Far more machines than OpenStack's quota has groups. These have no use for an agent.
    total = 30 if rig.name == "openstack" else 6
    model.booter.may_boot = lambda instance: False
    model.run("model-config", "cloud-poll-interval=10s")
    model.run("add-machine", "-n", total - 4)

    def all_running():
        machines = model.status()["machines"]
        assert [each["machine-status"]["current"] for each in machines.values()] == [
            "running"
        ] * total
        return {number: each["instance-id"] for number, each in machines.items()}

    instances = eventually(all_running, timeout=3 * PATIENCE)
    web, other_web, db, hidden = (
        instances[model.unit(unit)["machine"]] for unit in ("web/0", "web/1", "db/0", "hidden/0")
    )

    def admits(source, beyond_ssh):
        firewall = rig.firewall(model.uuid)
        open_to_it = {
            instance: {port for port in PORTS if firewall.admits(instance, port, source)}
            for instance in instances.values()
        }
        assert open_to_it == {each: {22, *beyond_ssh.get(each, [])} for each in instances.values()}
        return firewall

    public = {web: [80, 443], other_web: [80, 443]}
    eventually(lambda: admits(OFFICE, {**public, db: [5432]}))
    admits(OUTSIDER, public)
    firewall = admits(hidden, dict.fromkeys(instances.values(), PORTS))
    assert not firewall.admits(web, 80, OUTSIDER, "udp")
    assert len(set().union(*firewall.members.values())) == 3
    if rig.name == "openstack":
        assert rig.group_quota() == 10

    model.run("remove-unit", "web/1", "--no-prompt")
    model.run("unexpose", "db")
    instances = {number: each for number, each in instances.items() if each != other_web}
    eventually(lambda: admits(OFFICE, public))
    eventually(lambda: sum(each.startswith("group") for each in rig.leftovers(model.uuid)) == 2)
