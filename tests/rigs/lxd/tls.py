"""Certificates, and TLS as LXD does it: any client may connect, and is then known by its key.

The standard library cannot accept a client certificate that it has never seen, so this uses
pyOpenSSL.
"""

import datetime
import hashlib
import io
import ipaddress
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from OpenSSL import SSL


def fingerprint(certificate: str) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()


@dataclass(frozen=True)
class Identity:
    """A self-signed certificate and its key, as PEM files."""

    certificate_file: Path
    key_file: Path

    @classmethod
    def make(cls, directory: Path, name: str) -> "Identity":
        """Like LXD's own, it names its host and loopback, and not the address that is dialled."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"root@{name}")])
        now = datetime.datetime.now(datetime.UTC)
        day = datetime.timedelta(days=1)
        names = [x509.DNSName(name), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + 3650 * day)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .sign(key, hashes.SHA256())
        )
        made = cls(directory / f"{name}.crt", directory / f"{name}.key")
        pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        made.certificate_file.write_bytes(certificate.public_bytes(pem))
        made.key_file.write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
        return made

    @property
    def certificate(self) -> str:
        return self.certificate_file.read_text()

    def dialling(self, server_certificate: str) -> ssl.SSLContext:
        """For connecting as this identity to that one server."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(cadata=server_certificate)
        context.load_cert_chain(self.certificate_file, self.key_file)
        return context

    def accepting_anyone(self) -> SSL.Context:
        context = SSL.Context(SSL.TLS_SERVER_METHOD)
        context.set_min_proto_version(SSL.TLS1_3_VERSION)
        context.use_certificate_file(self.certificate_file)
        context.use_privatekey_file(self.key_file)
        context.set_session_id(b"lxd")
        context.set_verify(SSL.VERIFY_PEER, lambda *_: True)
        return context


class Tunnel(io.RawIOBase):
    """The server's end of a TLS connection, with as much of a socket as `web.converse` uses."""

    def __init__(self, context: SSL.Context, connection: socket.socket) -> None:
        self._tls = SSL.Connection(context, connection)
        self._tls.set_accept_state()
        try:
            self._tls.do_handshake()
        except SSL.Error as error:
            raise ConnectionError(error) from error
        peer = self._tls.get_peer_certificate(as_cryptography=True)
        self.certificate = peer.public_bytes(serialization.Encoding.PEM).decode() if peer else None
        self.fileno = connection.fileno  # type: ignore[method-assign]

    def makefile(self, mode: str, size: int) -> io.BufferedIOBase:
        return io.BufferedReader(self) if mode == "rb" else io.BufferedWriter(self)

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._tls.recv_into(buffer)
        except SSL.Error:
            return 0

    def write(self, data: Any) -> int:
        self.sendall(bytes(data))
        return len(data)

    def sendall(self, data: bytes) -> None:
        try:
            self._tls.sendall(data)
        except SSL.Error as error:
            raise ConnectionError(error) from error

    def close(self) -> None:
        """The listener closes the connection."""
