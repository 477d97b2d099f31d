"""One hop of HTTP: a server that hands each request to a function, and a way to pass it on."""

import contextlib
import http.client
import socket
import ssl
from urllib.parse import urlsplit

from rigs.rig import Reply, Request
from rigs.web import Handler, Listener, converse

PER_HOP = {"connection", "content-length", "date", "keep-alive", "server", "transfer-encoding"}


def forward(url: str, request: Request, tls: ssl.SSLContext | None = None) -> Reply:
    """Sends a request on to the server at `url`. Its Host header stays, since it may be signed."""
    host = urlsplit(url).netloc
    connection = (
        http.client.HTTPSConnection(host, timeout=300, context=tls)
        if tls
        else http.client.HTTPConnection(host, timeout=300)
    )
    headers = {name: value for name, value in request.headers.items() if name not in PER_HOP}
    with contextlib.closing(connection):
        connection.request(request.method, request.target, request.body or None, headers)
        reply = connection.getresponse()
        kept = {name: value for name, value in reply.getheaders() if name.lower() not in PER_HOP}
        return Reply(reply.status, kept, reply.read())


class Hop:
    """Serves from when it is made until `close`."""

    def __init__(self, host: str, handler: Handler, tls: ssl.SSLContext | None = None) -> None:
        def serve(connection: socket.socket) -> None:
            with tls.wrap_socket(connection, server_side=True) if tls else connection as stream:
                converse(stream, handler)

        self._listener = Listener((host, 0), serve)
        self.url = f"{'https' if tls else 'http'}://{host}:{self._listener.address[1]}"

    def close(self) -> None:
        self._listener.close()
