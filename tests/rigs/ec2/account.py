"""What the rig's one AWS account holds."""

REGION = "us-east-1"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
USER_DATA_LIMIT = 16384
PAGE_SIZE = 5
"""So small that a client which does not page fails."""

CANONICAL = "099720109477"
NOBLE = "ami-00000000000000002"
"""The right image for ubuntu@24.04 on amd64."""


def _image(number: int, owner: str, arch: str, day: str, name: str) -> dict[str, str | bool]:
    return {
        "ami_id": f"ami-{number:017}",
        "owner_id": owner,
        "architecture": arch,
        "creation_date": f"{day}T00:00:00Z",
        "name": f"ubuntu/images/{name}-server-{day.replace('-', '')}",
        "public": True,
        "root_device_type": "ebs",
        "virtualization_type": "hvm",
        "hypervisor": "xen",
    }


IMAGES = [
    _image(1, CANONICAL, "x86_64", "2025-01-15", "hvm-ssd-gp3/ubuntu-noble-24.04-amd64"),
    _image(2, CANONICAL, "x86_64", "2025-06-10", "hvm-ssd-gp3/ubuntu-noble-24.04-amd64"),
    _image(3, CANONICAL, "arm64", "2025-06-10", "hvm-ssd-gp3/ubuntu-noble-24.04-arm64"),
    _image(4, CANONICAL, "x86_64", "2025-06-10", "hvm-ssd/ubuntu-jammy-22.04-amd64"),
    # A stranger's newer look-alike, which only a filter on the owner leaves out.
    _image(5, "111122223333", "x86_64", "2025-09-01", "hvm-ssd-gp3/ubuntu-noble-24.04-amd64"),
]
