"""One hop of HTTP: a server that hands each request to a function, and a way to pass it on."""

import contextlib
import http.client
import socket
import ssl
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from rigs.rig import Reply, Request

PER_HOP = {"connection", "content-length", "keep-alive", "transfer-encoding"}

Handler = Callable[[Request], Reply | None]
"""Answers a request. None hangs up with no reply."""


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


class Hop(ThreadingHTTPServer):
    """Serves from when it is made until `close`."""

    request_queue_size = 256

    def __init__(self, host: str, handler: Handler, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((host, 0), _Exchange)
        self.handler = handler
        self.tls = tls
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def server_bind(self) -> None:
        # The inherited one asks DNS for the host's name.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def finish_request(self, request: socket.socket, client_address: tuple[str, int]) -> None:  # type: ignore[override]
        # Tests kill clients in mid-request.
        with contextlib.suppress(OSError, http.client.HTTPException):
            stream = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with stream:
                _Exchange(stream, client_address, self)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Hop

    def answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        request = Request(self.command, self.path, headers, body)
        reply = self.server.handler(request) if len(body) == length else None
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = answer

    def log_message(self, format: str, *args: object) -> None:
        pass
