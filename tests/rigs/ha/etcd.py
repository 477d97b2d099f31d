"""A real etcd cluster on loopback."""

import json
import re
import subprocess
import urllib.request
from pathlib import Path

from harness import eventually
from harness.controller import loopback_address
from rigs.ha.link import Network
from rigs.ha.programs import program, spawn

PASSWORD = "etcd's own secret"


class Etcd:
    """With `secure` it wants TLS, a client certificate, and the user `coven`, who may touch only
    what is under /coven/. With a `network`, members reach each other over it as `etcd0` and so on.
    """

    def __init__(
        self, directory: Path, size: int = 3, secure: bool = False, network: Network | None = None
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.secure = directory, secure
        self.hosts = [loopback_address() for _ in range(size)]
        self.urls = [f"{'https' if secure else 'http'}://{host}:2379" for host in self.hosts]
        self.members: dict[int, subprocess.Popen[bytes]] = {}
        self._names: dict[bytes, str] = {}
        self._peers = [f"{host}:2380" for host in self.hosts]
        if network:
            self._peers = [self._link(network, number) for number in range(size)]

    def _link(self, network: Network, number: int) -> str:
        def ends(request: bytes) -> set[str]:
            sender = re.search(rb"X-Server-From: (\w+)", request)
            return {f"etcd{number}", self._names.get(sender[1], "") if sender else ""}

        return network.link(self._peers[number], ends)

    def start(self) -> None:
        if self.secure:
            self._make_certificates()
        for number in range(len(self.hosts)):
            self.start_member(number)
        listed = eventually(lambda: json.loads(self.ctl("member", "list", "-w", "json"))["members"])
        eventually(lambda: self.ctl("put", "ready", "yes"), "etcd to elect a leader")
        for member in listed:
            number = self._peers.index(member["peerURLs"][0].removeprefix("http://"))
            self._names[b"%x" % member["ID"]] = f"etcd{number}"
        if self.secure:
            for command in (
                ["user", "add", "root:root"],
                ["user", "add", f"coven:{PASSWORD}"],
                ["role", "add", "coven"],
                ["role", "grant-permission", "coven", "--prefix", "readwrite", "/coven/"],
                ["user", "grant-role", "coven", "coven"],
                ["auth", "enable"],
            ):
                self.ctl(*command)

    def start_member(self, number: int) -> None:
        peers = [f"etcd{each}=http://{peer}" for each, peer in enumerate(self._peers)]
        flags: dict[str, object] = {
            "name": f"etcd{number}",
            "data-dir": self.directory / f"data{number}",
            "listen-client-urls": self.urls[number],
            "advertise-client-urls": self.urls[number],
            "listen-peer-urls": f"http://{self.hosts[number]}:2380",
            "initial-advertise-peer-urls": f"http://{self._peers[number]}",
            "initial-cluster": ",".join(peers),
            "pre-vote": "true",
            "auto-compaction-retention": "5m",
        }
        if self.secure:
            flags["cert-file"], flags["key-file"] = self.file("server.pem"), self.file("server.key")
            flags["trusted-ca-file"], flags["client-cert-auth"] = self.file("ca.pem"), "true"
        command = ["etcd", *(f"--{flag}={value}" for flag, value in flags.items())]
        self.members[number] = spawn(self.file(f"etcd{number}.log"), command, {})

    def kill_member(self, number: int) -> None:
        with self.members.pop(number) as member:
            member.kill()

    def file(self, name: str) -> Path:
        return self.directory / name

    def _make_certificates(self) -> None:
        def issue(name: str, *more: str) -> None:
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/O={name}"]
            command = ["openssl", "req", "-x509", *key, *files, *more]
            subprocess.run(command, cwd=self.directory, check=True, capture_output=True)

        leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        names = ",".join(f"IP:{host}" for host in self.hosts)
        issue("ca")
        issue("stranger")
        issue("server", *leaf, "-addext", f"subjectAltName={names}")
        issue("client", *leaf)

    def flags(self) -> list[str | Path]:
        """For `coven enable-ha`."""
        flags: list[str | Path] = ["--etcd", ",".join(self.urls)]
        if self.secure:
            flags += ["--etcd-user", "coven", "--etcd-ca", self.file("ca.pem")]
            flags += ["--etcd-cert", self.file("client.pem"), "--etcd-key", self.file("client.key")]
        return flags

    def ctl(self, *arguments: str) -> str:
        """Runs etcd's own client, as root."""
        command = [str(program("etcdctl")), "--endpoints", ",".join(self.urls), *arguments]
        if self.secure:
            command += ["--cacert=ca.pem", "--cert=client.pem", "--key=client.key"]
            command += ["--user=root:root"]
        done = subprocess.run(command, cwd=self.directory, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def put(self, key: str, value: str) -> None:
        """Both are in base64, as `get -w json` gives them."""
        request = json.dumps({"key": key, "value": value}).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{self.urls[0]}/v3/kv/put", request).close()

    def stored(self) -> list[str]:
        return self.ctl("get", "--prefix", "--keys-only", "/coven/").split()

    def close(self) -> None:
        for number in list(self.members):
            self.kill_member(number)
