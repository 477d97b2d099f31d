"""Fills an empty OpenStack with a project, images, networks, flavors and zones."""

from collections.abc import Mapping
from dataclasses import dataclass

from rigs.openstack.client import Client
from rigs.openstack.config import ADMIN_PASSWORD, REGION
from rigs.rig import Addresses

ZONES = ["az1", "az2"]
CATALOG = {"placement": "placement", "glance": "image", "neutron": "network", "nova": "compute"}
# Cores, MiB of memory, GiB of disk. The images do not fit the first, and no host fits the last.
FLAVORS = {
    "m1.tiny": (1, 512, 1),
    "m1.small": (1, 2048, 20),
    "m1.medium": (2, 4096, 40),
    "m1.large": (4, 8192, 80),
    "m1.xlarge": (8, 16384, 160),
    "m1.unplaceable": (1, 4096, 900000),
}
IMAGES = [("22.04", "x86_64"), ("24.04", "x86_64"), ("24.04", "aarch64")]


@dataclass(frozen=True)
class Seeded:
    admin: Client
    member: Client
    project: str
    user: str
    network: str
    images: dict[tuple[str, str], str]


def seed(urls: Mapping[str, str], password: str, network: str) -> Seeded:
    project, user = _identity(Client(urls, "admin", ADMIN_PASSWORD), urls, password)
    admin = Client(urls, "admin", ADMIN_PASSWORD)  # A token carries the catalog of its time.
    images = {image: _image(admin, *image) for image in IMAGES}
    private = _networks(admin, project, network)
    _compute(admin)
    return Seeded(admin, Client(urls, "coven", password), project, user, private, images)


def _identity(admin: Client, urls: Mapping[str, str], password: str) -> tuple[str, str]:
    for name, kind in CATALOG.items():
        service = admin.create("keystone", "/v3/services", "service", name=name, type=kind)["id"]
        endpoint = {"service_id": service, "region_id": REGION, "interface": "public"}
        url = urls[name] + ("/v2.1" if name == "nova" else "")
        admin.create("keystone", "/v3/endpoints", "endpoint", **endpoint, url=url)
    project = admin.create("keystone", "/v3/projects", "project", name="coven")["id"]
    user = admin.create("keystone", "/v3/users", "user", name="coven", password=password)["id"]
    role = admin.call("GET", "keystone", "/v3/roles?name=member")["roles"][0]["id"]
    admin.call("PUT", "keystone", f"/v3/projects/{project}/users/{user}/roles/{role}")
    return project, user


def _image(admin: Client, version: str, arch: str) -> str:
    fields = {
        "name": f"ubuntu-{version}-{arch}",
        "os_distro": "ubuntu",
        "os_version": version,
        "architecture": arch,
        "min_disk": 3,
        "visibility": "public",
        "disk_format": "raw",
        "container_format": "bare",
    }
    image = admin.call("POST", "glance", "/v2/images", fields)
    admin.call("PUT", "glance", image["file"], bytes(1024))
    return str(image["id"])


def _networks(admin: Client, project: str, cidr: str) -> str:
    def make(cidr: str, owner: dict[str, str], **fields: object) -> tuple[str, str]:
        network = admin.create("neutron", "/v2.0/networks", "network", **owner, **fields)["id"]
        subnet = {"network_id": network, "cidr": cidr, "ip_version": 4, "enable_dhcp": False}
        return network, admin.create("neutron", "/v2.0/subnets", "subnet", **subnet, **owner)["id"]

    floating = cidr
    while floating == cidr:
        floating = str(Addresses().network)
    private, subnet = make(cidr, {"project_id": project}, name="private")
    public, _ = make(floating, {}, name="public", **{"router:external": True})
    fields = {"project_id": project, "external_gateway_info": {"network_id": public}}
    router = admin.create("neutron", "/v2.0/routers", "router", **fields)["id"]
    interface = {"subnet_id": subnet}
    admin.call("PUT", "neutron", f"/v2.0/routers/{router}/add_router_interface", interface)
    return private


def _compute(admin: Client) -> None:
    for name, (vcpus, ram, disk) in FLAVORS.items():
        size = {"vcpus": vcpus, "ram": ram, "disk": disk}
        admin.create("nova", "/v2.1/flavors", "flavor", id=name, name=name, **size)
    for zone in ZONES:
        fields = {"name": zone, "availability_zone": zone}
        group = admin.create("nova", "/v2.1/os-aggregates", "aggregate", **fields)["id"]
        host = {"add_host": {"host": f"{zone}-host"}}
        admin.call("POST", "nova", f"/v2.1/os-aggregates/{group}/action", host)
