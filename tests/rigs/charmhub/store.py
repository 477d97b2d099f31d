"""A stand-in for Charmhub on loopback. Downloads are redirected, as the real store's are."""

import socket
import ssl
from collections.abc import Callable

from rigs.charmhub.api import Api
from rigs.charmhub.catalogue import Blob, Catalogue
from rigs.rig import Reply, Request
from rigs.web import Listener, Upgrade, converse, path_of


class Charmhub(Catalogue):
    """Publish to it, and give its `url` as `charmhub-url`. Close it afterwards."""

    def __init__(self, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        super().__init__()
        self.requests: list[Request] = []
        # Sees each request first, and may delay it or answer in the store's place.
        self.intercept: Callable[[Request], Reply | None] = lambda request: None
        self._tls = tls
        self._listener = Listener(("127.0.0.1", port), self._serve)
        self.url = "{}://{}:{}".format("https" if tls else "http", *self._listener.address)
        self._api = Api(self, self.url)

    def downloads(self) -> list[str]:
        """The SHA-256 of each file that was asked for, in order."""
        paths = map(path_of, self.requests)
        return [path.removeprefix("/cdn/") for path in paths if path.startswith("/cdn/")]

    def close(self) -> None:
        self._listener.close()

    def _serve(self, connection: socket.socket) -> None:
        if self._tls is None:
            return converse(connection, self._answer)
        with self._tls.wrap_socket(connection, server_side=True) as wrapped:
            converse(wrapped, self._answer)

    def _answer(self, request: Request) -> Reply:
        self.requests.append(request)
        if reply := self.intercept(request):
            return reply
        place, _, digest = path_of(request).rpartition("/")
        if place == "/api/v1/download":
            return Reply(302, {"Location": f"/cdn/{digest}"})
        if place == "/cdn":
            return stream(self.blobs[digest]) if digest in self.blobs else Reply(404)
        return self._api.answer(request)


def stream(blob: Blob) -> Reply:
    def send(connection: socket.socket) -> None:
        with blob.open() as file:
            while chunk := file.read(1 << 20):
                connection.sendall(chunk)

    return Upgrade(200, {"Content-Length": str(blob.size), "Connection": "close"}, talk=send)
