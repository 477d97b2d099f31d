"""A network path that can be cut. What was sent meanwhile arrives when it is mended, as in TCP."""

import contextlib
import socket
import threading
from collections.abc import Callable

from rigs.web import Listener


class Network:
    """`cut` holds the names of the ends that are cut off."""

    def __init__(self) -> None:
        self._cut: set[str] = set()
        self._changed = threading.Condition()
        self._links: list[Listener] = []

    def link(self, to: str, ends: Callable[[bytes], set[str]]) -> str:
        """Gives an address that leads `to` another. `ends` names a connection's ends, from the
        first bytes that it sends."""
        host, _, port = to.rpartition(":")

        def carry(near: socket.socket) -> None:
            names = ends(near.recv(4096, socket.MSG_PEEK))
            self._wait(names)
            with socket.create_connection((host, int(port))) as far:
                far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                back = threading.Thread(target=self._pump, args=(far, near, names), daemon=True)
                back.start()
                self._pump(near, far, names)
                back.join()

        self._links.append(Listener((host, 0), carry))
        return "{}:{}".format(*self._links[-1].address)

    def _wait(self, names: set[str]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not names & self._cut)

    def _pump(self, source: socket.socket, sink: socket.socket, names: set[str]) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._wait(names)
                sink.sendall(data)
        self._wait(names)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self, name: str) -> None:
        with self._changed:
            self._cut.add(name)

    def mend(self, *names: str) -> None:
        with self._changed:
            self._cut -= set(names)
            self._changed.notify_all()

    def close(self) -> None:
        self.mend(*self._cut)
        for link in self._links:
            link.close()
