"""A small HTTP server for the simulators: one thread for each connection, and no polling."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from rigs.rig import Reply, Request


@dataclass(frozen=True)
class Upgrade(Reply):
    """A reply after which `talk` has the connection."""

    talk: Callable[[socket.socket], None] = lambda connection: None


@dataclass(frozen=True)
class Exchange:
    request: Request
    reply: Reply


Handler = Callable[[Request], Reply]


def path_of(request: Request) -> str:
    return unquote(urlsplit(request.target).path)


def query_of(request: Request) -> dict[str, list[str]]:
    return parse_qs(urlsplit(request.target).query, keep_blank_values=True)


def json_reply(value: Any, status: int = 200, **headers: str) -> Reply:
    return Reply(status, {"Content-Type": "application/json"} | headers, json.dumps(value).encode())


def converse(connection: socket.socket, handler: Handler) -> None:
    """Answers the requests on one connection until it closes."""

    class Conversation(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def answer(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = handler(Request(self.command, self.path, headers, self.read_body()))
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            if not isinstance(reply, Upgrade):
                self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            self.wfile.write(reply.body)
            self.wfile.flush()
            if isinstance(reply, Upgrade):
                self.close_connection = True
                reply.talk(connection)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def read_body(self) -> bytes:
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b""
            while size := int(self.rfile.readline().strip() or b"0", 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body

        def handle_expect_100(self) -> bool:
            super().handle_expect_100()
            self.wfile.flush()
            return True

        def log_message(self, format: str, *args: Any) -> None:
            pass

    Conversation(connection, ("", 0), None)  # type: ignore[arg-type]


class Listener:
    """Hands each connection to `serve`. Closing it cuts off those that are open."""

    def __init__(self, address: str | tuple[str, int], serve: Callable[[socket.socket], None]):
        family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        self._socket = socket.create_server(address, family=family, backlog=128)
        self.address = self._socket.getsockname()
        self._serve = serve
        self._open: set[socket.socket] = set()
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def _accept(self) -> None:
        while True:
            try:
                connection, _ = self._socket.accept()
            except OSError:
                return
            self._open.add(connection)
            threading.Thread(target=self._attend, args=[connection], daemon=True).start()

    def _attend(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            if connection.family == socket.AF_INET:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(connection)
        self._open.discard(connection)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._socket.close()
        for connection in self._open.copy():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
