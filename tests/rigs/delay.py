"""A TCP forwarder that makes a server seem far away, without limiting its bandwidth."""

import contextlib
import queue
import socket
import threading
import time
from urllib.parse import urlsplit

from rigs.web import Listener


class Distance:
    """Adds `round_trip` seconds, half each way, to what passes between its port and `to`."""

    def __init__(self, to: str, round_trip: float, at: tuple[str, int] = ("127.0.0.1", 0)) -> None:
        parts = urlsplit(to if "//" in to else f"//{to}")
        assert parts.hostname and parts.port
        self._to = (parts.hostname, parts.port)
        self.round_trip = round_trip
        self._listener = Listener(at, self._carry)
        self.address = "{}:{}".format(*self._listener.address)

    def _carry(self, near: socket.socket) -> None:
        with socket.create_connection(self._to) as far:
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pump, args=[far, near], daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def receive() -> None:
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 18):
                    under_way.put((time.monotonic() + self.round_trip / 2, data))
            under_way.put((0, b""))

        threading.Thread(target=receive, daemon=True).start()
        with contextlib.suppress(OSError):
            while (arrival := under_way.get())[1]:
                time.sleep(max(0, arrival[0] - time.monotonic()))
                sink.sendall(arrival[1])
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._listener.close()
