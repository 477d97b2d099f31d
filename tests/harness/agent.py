"""Stands in for a machine's agent."""

import http.client
import json
import socket
import ssl
import struct
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.certificates import self_signed
from harness.waiting import PATIENCE


class Machine:
    """Speaks to the controller with the files of one of the test's own machines."""

    def __init__(self, root: Path, directory: Path, new_key: str | None = None) -> None:
        self.enrolment = json.loads((root / "var/lib/coven/enrolment.json").read_text())
        self.pem = directory / f"{new_key or self.enrolment['machine']}.pem"
        if new_key:
            self.pem.write_text("".join(self_signed()))
        else:
            identity = json.loads((root / "var/lib/coven/identity.json").read_text())["data"]
            self.pem.write_text(identity["certificate"] + identity["key"])
        self.bearer = "Bearer {model}.{machine}.{token}".format(**self.enrolment)

    def dial(self, with_key: bool = True) -> ssl.SSLSocket:
        context = ssl.create_default_context(cadata=self.enrolment["ca-certificate"])
        if with_key:
            context.load_cert_chain(self.pem)
        host, _, port = self.enrolment["addresses"][0].rpartition(":")
        plain = socket.create_connection((host, int(port)), PATIENCE)
        return context.wrap_socket(plain, server_hostname="coven-controller")

    def status(
        self, method: str, path: str, bearer: str | None = None, with_key: bool = True
    ) -> int:
        with closing(http.client.HTTPConnection("coven-controller")) as connection:
            connection.sock = self.dial(with_key)
            headers = {"authorization": bearer or self.bearer, "content-type": "application/json"}
            connection.request(method, path, None if method == "GET" else b"{}", headers)
            return connection.getresponse().status

    def converse(self, address: str, requests: list[Any]) -> tuple[Any, list[Any]]:
        """Connects as the agent. Gives the last view, and the result of each request."""
        facts = {"hostname": "h", "agent-version": "0", "address": address, "hardware": {}}
        frames: list[Any] = [
            {"hello": {"facts": {**facts, "interfaces": [], "host-keys": []}, "via": ""}}
        ]
        frames += [{"request": {"id": n, "request": each}} for n, each in enumerate(requests)]
        with self.dial() as tls, tls.makefile("rb") as reader:
            tls.sendall(
                b"GET /v1/agent/connect HTTP/1.1\r\nhost: coven-controller\r\n"
                b"connection: upgrade\r\nupgrade: coven-agent/1\r\n"
                b"authorization: %s\r\n\r\n" % self.bearer.encode()
            )
            assert b" 101 " in reader.readline()
            while reader.readline().strip():
                pass
            for body in (json.dumps(frame).encode() for frame in frames):
                tls.sendall(struct.pack(">I", len(body)) + body)
            view: Any = None
            results: list[Any] = []
            while len(results) < len(requests):
                frame = json.loads(reader.read(*struct.unpack(">I", reader.read(4))))
                view = frame.get("view", {}).get("view", view)
                results += [frame["reply"]["result"]] if "reply" in frame else []
        return view, results
