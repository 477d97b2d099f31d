"""A real LXD or MAAS, named by the environment, behind the same view as its simulator."""

import os
from pathlib import Path

from rigs.hop import forward
from rigs.lxd.instances import IMAGE_SERVER
from rigs.lxd.rig import LxdApi
from rigs.lxd.tls import Identity
from rigs.maas.rig import MaasApi
from rigs.rig import Reply, Request


class RealLxd(LxdApi):
    def __init__(self, url: str) -> None:
        directory = Path(os.environ["COVEN_TEST_LXD_CERTS"])
        self.url = url
        self.client = Identity(directory / "client.crt", directory / "client.key")
        self.server_certificate = (directory / "server.crt").read_text()
        source = {"type": "image", "protocol": "simplestreams", "server": IMAGE_SERVER}
        self.bystander_image = source | {"alias": "24.04"}

    def send(self, request: Request) -> Reply:
        return forward(self.url, request, self.client.dialling(self.server_certificate))


class RealMaas(MaasApi):
    def __init__(self, url: str) -> None:
        self.url = url.removesuffix("/MAAS")
        self.key = os.environ["COVEN_TEST_MAAS_KEY"]

    def send(self, request: Request) -> Reply:
        return forward(self.url, request)


def named(kind: str) -> RealLxd | RealMaas | None:
    """The real cloud of that kind, if $COVEN_TEST_LXD or $COVEN_TEST_MAAS gives its URL."""
    url = os.environ.get(f"COVEN_TEST_{kind.upper()}", "").rstrip("/")
    return (RealLxd if kind == "lxd" else RealMaas)(url) if url else None
