"""A simulated LXD 5.0: its listeners, whom it trusts, and which handler answers what."""

import base64
import functools
import json
import re
import secrets
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from cryptography import x509

from rigs.lxd.instances import Instances
from rigs.lxd.operations import Operations
from rigs.lxd.setup import Setup
from rigs.lxd.tls import Identity, Tunnel, fingerprint
from rigs.lxd.wire import Call, Json, LxdError, Peer, sync
from rigs.rig import Addresses, Reply, Request
from rigs.web import Exchange, Listener, converse, path_of

EXTENSIONS = [
    "api_filtering",
    "certificate_project",
    "certificate_token",
    "cloud_init",
    "clustering",
    "console",
    "container_full",
    "instance_all_projects",
    "instance_types",
    "instances",
    "network",
    "patch",
    "projects",
    "virtual-machines",
]


@dataclass(frozen=True)
class Trust:
    name: str
    certificate: str
    projects: tuple[str, ...] | None = None
    """The only projects that it may use, if it is restricted."""

    def view(self) -> Json:
        return {
            "name": self.name,
            "type": "client",
            "certificate": self.certificate,
            "fingerprint": fingerprint(self.certificate),
            "restricted": self.projects is not None,
            "projects": self.projects or [],
        }


class Lxd:
    def __init__(self, directory: Path, addresses: Addresses, members: list[str]) -> None:
        self.lock = threading.RLock()
        self.operations = Operations(self.lock)
        self.instances = Instances(self.operations, addresses, members)
        self.identity = Identity.make(directory, "server")
        self.extensions = list(EXTENSIONS)
        self.trusted: dict[str, Trust] = {}
        self.exchanges: list[Exchange] = []
        """All that came over a connection."""
        self.https_address = ""
        self.proxies: dict[str, str] = {}
        self.socket = directory / "unix.socket"
        self.bridge = f"{addresses.network[1]}/{addresses.network.prefixlen}"
        self.setup = Setup(self.instances, self.bridge)
        self._tls = self.identity.accepting_anyone()
        self._tokens: dict[str, str] = {}
        self._local: Listener | None = None
        self._remote: Listener | None = None
        instances, operations, setup = self.instances, self.operations, self.setup
        self._routes: dict[str, Callable[..., Reply]] = {
            "GET /1.0": self._server,
            "PATCH /1.0": self._configure,
            "GET /1.0/certificates": self._certificates,
            "POST /1.0/certificates": self._add_certificate,
            "GET /1.0/certificates/*": self._certificate,
            "DELETE /1.0/certificates/*": self._remove_certificate,
            "GET /1.0/cluster/members": self._members,
            "GET /1.0/events": operations.events,
            "GET /1.0/images/aliases/*": self._alias,
            "GET /1.0/images/*": self._image,
            "GET /1.0/instances": instances.index,
            "POST /1.0/instances": instances.create,
            "GET /1.0/instances/*": instances.show,
            "PATCH /1.0/instances/*": instances.patch,
            "DELETE /1.0/instances/*": instances.delete,
            "GET /1.0/instances/*/console": instances.console,
            "GET /1.0/instances/*/files": instances.file,
            "GET /1.0/instances/*/state": instances.state,
            "PUT /1.0/instances/*/state": instances.change_state,
            "GET /1.0/networks": setup.networks,
            "POST /1.0/networks": setup.add_network,
            "GET /1.0/networks/*": setup.network,
            "GET /1.0/operations": operations.index,
            "GET /1.0/operations/*": operations.show,
            "GET /1.0/operations/*/wait": operations.wait,
            "GET /1.0/profiles": setup.profiles,
            "POST /1.0/profiles": setup.add_profile,
            "GET /1.0/profiles/*": setup.profile,
            "PUT /1.0/profiles/*": setup.replace_profile,
            "PATCH /1.0/profiles/*": setup.patch_profile,
            "DELETE /1.0/profiles/*": setup.delete_profile,
            "GET /1.0/projects": self._projects,
            "GET /1.0/projects/*": self._project,
            "GET /1.0/storage-pools": setup.pools,
            "POST /1.0/storage-pools": setup.add_pool,
        }

    def listen_locally(self) -> None:
        self._local = Listener(str(self.socket), lambda c: self._converse(c, Peer(local=True)))

    def remove_socket(self) -> None:
        if self._local:
            self._local.close()
        self.socket.unlink(missing_ok=True)

    def listen(self, host: str, port: int = 0) -> None:
        """Sets `core.https_address`. An empty host turns HTTPS off."""
        before = self._remote
        self._remote = Listener((host, port), self._handshake) if host else None
        self.https_address = "{}:{}".format(*self._remote.address) if self._remote else ""
        if before:
            before.close()

    def close(self) -> None:
        self.remove_socket()
        self.listen("")
        self.instances.downloaded.set()
        self.operations.close()

    def trust(self, trust: Trust) -> None:
        self.trusted[fingerprint(trust.certificate)] = trust

    def issue_token(self, name: str = "coven") -> str:
        """What `lxc config trust add` prints."""
        token = {
            "client_name": name,
            "fingerprint": fingerprint(self.identity.certificate),
            "addresses": [self.https_address],
            "secret": secrets.token_hex(32),
            "expires_at": "0001-01-01T00:00:00Z",
        }
        encoded = base64.b64encode(json.dumps(token).encode()).decode()
        self._tokens[encoded] = name
        return encoded

    def _handshake(self, connection: socket.socket) -> None:
        tunnel = Tunnel(self._tls, connection)
        self._converse(cast(socket.socket, tunnel), Peer(certificate=tunnel.certificate))

    def _converse(self, connection: socket.socket, peer: Peer) -> None:
        converse(connection, functools.partial(self._record, peer))

    def _record(self, peer: Peer, request: Request) -> Reply:
        reply = self.handle(request, peer)
        self.exchanges.append(Exchange(request, reply))
        return reply

    def handle(self, request: Request, peer: Peer) -> Reply:
        trust, asked = self._trust_in(peer), f"{request.method} {path_of(request)}"
        call = Call(request, peer, trust.projects if trust else None)
        for route, handler in self._routes.items():
            if match := re.fullmatch(route.replace("*", "([^/]+)"), asked):
                try:
                    with self.lock:
                        self._authorise(call, route, match.groups())
                        return handler(call, *match.groups())
                except LxdError as error:
                    return error.reply()
        return LxdError(404, "not found").reply()

    def _trust_in(self, peer: Peer) -> Trust | None:
        if peer.local:
            return Trust("root", "")
        return self.trusted.get(fingerprint(peer.certificate)) if peer.certificate else None

    def _is_admin(self, peer: Peer) -> bool:
        trust = self._trust_in(peer)
        return trust is not None and trust.projects is None

    def _authorise(self, call: Call, route: str, names: tuple[str, ...]) -> None:
        if route in ("GET /1.0", "POST /1.0/certificates") or self._is_admin(call.peer):
            return
        trust = self._trust_in(call.peer)
        project = names[0] if route == "GET /1.0/projects/*" else call.project
        unscoped = route.startswith(("GET /1.0/cluster", "GET /1.0/cert", "GET /1.0/operations/"))
        unscoped |= call.parameter("all-projects") == "true"
        if not trust or route == "PATCH /1.0":
            raise LxdError(403, "not authorized")
        if not unscoped and project not in (trust.projects or ()):
            raise LxdError(403, "not authorized")

    def _server(self, call: Call) -> Reply:
        server: Json = {"api_extensions": self.extensions, "api_status": "stable"}
        server |= {"api_version": "1.0", "auth_methods": ["tls"], "public": False}
        if not self._trust_in(call.peer):
            return sync(server | {"auth": "untrusted"})
        environment = {
            "addresses": [self.https_address] if self.https_address else [],
            "architectures": ["x86_64", "i686"],
            "certificate": self.identity.certificate,
            "certificate_fingerprint": fingerprint(self.identity.certificate),
            "project": call.project,
            "server": "lxd",
            "server_clustered": bool(self.instances.members),
            "server_name": next(iter(self.instances.members), "server"),
            "server_version": "5.0.2",
        }
        shown = self.https_address and self._is_admin(call.peer)
        config = {"core.https_address": self.https_address} if shown else {}
        return sync(server | {"auth": "trusted", "config": config, "environment": environment})

    def _configure(self, call: Call) -> Reply:
        for key, value in (call.json().get("config") or {}).items():
            if key in ("core.proxy_http", "core.proxy_https", "core.proxy_ignore_hosts"):
                self.proxies[key] = value
                continue
            if key != "core.https_address":
                raise LxdError(400, f"cannot set '{key}' to '{value}': unknown key")
            if value != self.https_address:
                host, _, port = value.rpartition(":") if ":" in value else (value, "", "8443")
                # A test is not to listen on every interface, and machines come by the bridge.
                host = self.bridge.split("/")[0] if host in ("[::]", "0.0.0.0") else host
                try:
                    self.listen(host, int(port))
                except (OSError, ValueError) as error:
                    raise LxdError(500, f"Cannot listen on network HTTPS socket: {error}") from None
        return sync()

    def _certificates(self, call: Call) -> Reply:
        return call.collection("certificates", {k: t.view() for k, t in self.trusted.items()})

    def _certificate(self, call: Call, digest: str) -> Reply:
        if digest not in self.trusted:
            raise LxdError(404, "Certificate not found")
        return sync(self.trusted[digest].view())

    def _add_certificate(self, call: Call) -> Reply:
        body = call.json()
        if self._trust_in(call.peer) and not body.get("certificate"):
            raise LxdError(400, "Client is already trusted")
        if self._is_admin(call.peer):
            if body.get("type") != "client":
                raise LxdError(400, "Unknown certificate type")
            try:
                der = base64.b64decode(body["certificate"], validate=True)
                x509.load_der_x509_certificate(der)
            except ValueError as error:
                raise LxdError(400, f"Invalid certificate material: {error}") from error
            trust = Trust(body.get("name", ""), ssl.DER_cert_to_PEM_cert(der))
        else:
            field = "trust_token" if "explicit_trust_token" in self.extensions else "password"
            if not body.get(field):
                raise LxdError(403, "not authorized")
            if (name := self._tokens.pop(body[field], None)) is None:
                raise LxdError(403, "No matching certificate add operation found")
            # A token vouches for the certificate of the connection, whatever the body holds.
            if not call.peer.certificate:
                raise LxdError(400, "No client certificate provided")
            trust = Trust(name, call.peer.certificate)
        if fingerprint(trust.certificate) in self.trusted:
            raise LxdError(400, "Certificate already in trust store")
        self.trust(trust)
        made, location = sync(), f"/1.0/certificates/{fingerprint(trust.certificate)}"
        return Reply(201, {**made.headers, "Location": location}, made.body)

    def _remove_certificate(self, call: Call, digest: str) -> Reply:
        if not self.trusted.pop(digest, None):
            raise LxdError(404, "Certificate not found")
        return sync()

    def _members(self, call: Call) -> Reply:
        members = self.instances.members
        views = {
            name: {"server_name": name, "status": member.status, "architecture": "x86_64"}
            for name, member in members.items()
        }
        # A lone server's database holds one member too.
        lone = {"none": {"server_name": "none", "status": "Online", "url": "https://0.0.0.0"}}
        return call.collection("cluster/members", views or lone)

    def _alias(self, call: Call, name: str) -> Reply:
        if name not in self.instances.local_images:
            raise LxdError(404, "Image alias not found")
        target = self.instances.local_images[name]
        return sync({"name": name, "target": target, "type": "container", "description": ""})

    def _image(self, call: Call, prefix: str) -> Reply:
        for known in self.instances.local_images.values():
            if known.startswith(prefix):
                return sync({"fingerprint": known, "architecture": "x86_64", "type": "container"})
        raise LxdError(404, "Image not found")

    def _projects(self, call: Call) -> Reply:
        projects = self.instances.projects.items()
        return call.collection(
            "projects", {n: {"name": n, "config": p.config} for n, p in projects}
        )

    def _project(self, call: Call, name: str) -> Reply:
        config = self.instances.project(name).config
        return sync({"name": name, "description": "", "config": config})
