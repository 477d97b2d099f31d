"""Two sites on one internet, each with a controller: a public cloud, and an office behind NAT."""

from contextlib import ExitStack
from pathlib import Path

from clouds.cloud import Cloud, CloudModel
from clouds.netns import ClientIn, Lab, Lan, Namespace
from rigs.ec2.rig import Ec2Rig
from rigs.maas.rig import MaasRig
from rigs.rig import Instance, Rig

VPC, PUBLIC, OFFICE = "10.20.0.0/22", "203.0.113.0/24", "10.0.8.0/24"
CLOUD_GATEWAY, OFFICE_GATEWAY = "192.0.2.20", "192.0.2.8"
CLOUD_CONTROLLER, OFFICE_CONTROLLER = "192.0.2.10", "10.0.8.200"


class Sites:
    """`offering` is a model on EC2's simulator, and `consuming` one on the office's MAAS.

    An instance does not know its public address, which the cloud's gateway translates. Nothing
    gets into the office unasked, so its controller can call the cloud's, but not be called.
    """

    def __init__(self, stack: ExitStack, scratch: Path) -> None:
        self._stack, self._scratch = stack, scratch
        self._lab = stack.enter_context(Lab())
        self._hosts: dict[str, Namespace] = {}
        internet, self.edge, self.nat, outside, inside = (self._lab.namespace() for _ in range(5))
        for router in internet, self.edge, self.nat:
            router.forward_packets()
        backbone = Lan(internet, "192.0.2.1/24")
        backbone.attach(outside, CLOUD_CONTROLLER)
        self._edge_uplink = backbone.attach(self.edge, CLOUD_GATEWAY)
        internet.ip(f"route add {PUBLIC} via {CLOUD_GATEWAY}")
        uplink = backbone.attach(self.nat, OFFICE_GATEWAY)
        self.nat.add_rules("postrouting", f"oifname {uplink} masquerade", kind="nat")
        self.nat.add_rules("forward", f"iifname {uplink} ct state new drop")
        self._vpc, self._office = Lan(self.edge, "10.20.3.254/22"), Lan(self.nat, "10.0.8.254/24")
        self._office.attach(inside, OFFICE_CONTROLLER)
        self._groups: str | None = None

        self.ec2 = Ec2Rig(self._folder("ec2"), network=VPC, public=PUBLIC)
        self._maas = MaasRig(self._folder("maas"), network="10.0.8.0/25", machines=3)
        # One user, who sits in the office and has made a controller at each site.
        self.coven = ClientIn(outside)
        stack.callback(self.coven.close, check=False)
        self.offering = self._model("cloud", CLOUD_CONTROLLER, self.ec2)
        self.coven.namespace = inside
        self.consuming = self._model("office", OFFICE_CONTROLLER, self._maas)
        self.offering.booter.netns = self._in_cloud
        self.consuming.booter.netns = self._in_office

    def _folder(self, name: str) -> Path:
        (self._scratch / name).mkdir()
        return self._scratch / name

    def _model(self, name: str, address: str, rig: Rig) -> CloudModel:
        self._stack.callback(rig.close)
        rig.start()
        controller = self.coven.bootstrap(name, "--listen", f"{address}:17070")
        cloud = Cloud(rig, controller, self._scratch)
        self._stack.callback(cloud.close, destroy=False)
        self.coven.namespace.borrow(cloud.proxy.url)
        cloud.define()
        return cloud.add_model()

    def _new_host(self, lan: Lan, address: str) -> Namespace:
        host = self._hosts[address] = self._lab.namespace()
        lan.attach(host, address)
        return host

    def _in_cloud(self, instance: Instance) -> str:
        (private, public), uplink = instance.addresses, self._edge_uplink
        self.edge.add_rules("prerouting", f"ip daddr {public} dnat to {private}", kind="nat")
        leaving = f"oifname {uplink} ip saddr {private} snat to {public}"
        self.edge.add_rules("postrouting", leaving, kind="nat")
        return self._new_host(self._vpc, private).path

    def _in_office(self, instance: Instance) -> str:
        host = self._new_host(self._office, instance.addresses[0])
        # MAAS's nodes report their first boot to it.
        host.borrow(self._maas.url)
        return host.path

    def host(self, address: str) -> Namespace:
        return self._hosts[address]

    def enforce_groups(self) -> None:
        """Has the cloud's gateway filter by the security groups as they now stand."""
        firewall = self.ec2.firewall(self.offering.uuid)
        accepted = [
            f"ip saddr {rule.network} ip daddr {instance.addresses[0]} "
            f"tcp dport {rule.ports[0]}-{rule.ports[-1]} accept"
            for instance in self.offering.instances()
            for group in firewall.members[instance.id]
            for rule in firewall.rules[group]
            if rule.protocol == "tcp" and rule.network and ":" not in rule.network
        ]
        before = self._groups
        self._groups = self.edge.add_rules(
            "forward", *accepted, f"ip daddr {VPC} ct state new drop"
        )
        if before:
            self.edge.remove_rules(before)

    def dig_tunnel(self) -> None:
        """Routes between the two private networks without NAT, as a site-to-site VPN does."""
        Lan(self.edge, "10.99.0.1/30").attach(self.nat, "10.99.0.2", route=VPC)
        self.edge.ip(f"route add {OFFICE} via 10.99.0.2")
