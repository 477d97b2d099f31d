"""Work that LXD does in the background, and the events that tell of it."""

import base64
import hashlib
import json
import queue
import socket
import struct
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from rigs.lxd.wire import Call, Json, LxdError, now, status, sync
from rigs.rig import Reply
from rigs.web import Upgrade, json_reply

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


@dataclass
class Operation:
    project: str
    body: Json
    done: threading.Event = field(default_factory=threading.Event)
    forget_at: float = float("inf")


class Operations:
    def __init__(self, lock: threading.RLock) -> None:
        self.memory = 600.0
        """Seconds for which a finished one is kept. LXD's 5 would be a race for a busy client."""
        self._lock = lock
        self._all: dict[str, Operation] = {}
        self._listeners: list[queue.SimpleQueue[Json | None]] = []

    def begin(
        self,
        call: Call,
        description: str,
        instance: str,
        work: Callable[[], None],
        after: threading.Event | None = None,
    ) -> Reply:
        """Does `work` once `after` is set. An `LxdError` from it fails the operation."""
        body: Json = status("Running") | {
            "id": str(uuid.uuid4()),
            "class": "task",
            "description": description,
            "created_at": now(),
            "updated_at": now(),
            "resources": {"instances": [f"/1.0/instances/{instance}"]},
            "metadata": None,
            "may_cancel": False,
            "err": "",
            "location": "none",
        }
        operation = self._all[body["id"]] = Operation(call.project, body)
        threading.Thread(target=self._run, args=[operation, work, after], daemon=True).start()
        url = f"/1.0/operations/{body['id']}"
        envelope = {"type": "async", "status": "Operation created", "status_code": 100}
        return json_reply(envelope | {"operation": url, "metadata": body}, 202, Location=url)

    def _run(
        self, operation: Operation, work: Callable[[], None], after: threading.Event | None
    ) -> None:
        if after:
            after.wait()
        with self._lock:
            try:
                work()
                outcome = status("Success")
            except LxdError as error:
                outcome = status("Failure") | {"err": str(error)}
            operation.body = operation.body | outcome | {"updated_at": now()}
            operation.forget_at = time.monotonic() + self.memory
            operation.done.set()
            event = {"type": "operation", "timestamp": now(), "project": operation.project}
            for listener in self._listeners:
                listener.put(event | {"metadata": operation.body})

    def _find(self, name: str) -> Operation:
        operation = self._all.get(name)
        if not operation or operation.forget_at <= time.monotonic():
            raise LxdError(404, "Operation not found")
        return operation

    def show(self, call: Call, name: str) -> Reply:
        return sync(self._find(name).body)

    def wait(self, call: Call, name: str) -> Reply:
        operation = self._find(name)
        timeout = int(call.parameter("timeout", "-1"))
        self._lock.release()
        try:
            operation.done.wait(None if timeout < 0 else timeout)
        finally:
            self._lock.acquire()
        return sync(operation.body)

    def index(self, call: Call) -> Reply:
        by_status: dict[str, list[Json | str]] = {}
        for name, operation in self._all.items():
            if operation.project == call.project and operation.forget_at > time.monotonic():
                entry = operation.body if call.recursion else f"/1.0/operations/{name}"
                by_status.setdefault(operation.body["status"].lower(), []).append(entry)
        return sync(by_status)

    def events(self, call: Call) -> Reply:
        key = call.request.headers.get("sec-websocket-key")
        if not key:
            raise LxdError(400, "websocket: the client is not using the websocket protocol")
        events: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        self._listeners.append(events)

        def talk(connection: socket.socket) -> None:
            while event := events.get():
                # An event is always long enough to need the two-byte form of a frame's length.
                text = json.dumps(event).encode()
                connection.sendall(struct.pack("!BBH", 0x81, 126, len(text)) + text)

        proof = base64.b64encode(hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()).decode()
        headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": proof}
        return Upgrade(101, headers, talk=talk)

    def close(self) -> None:
        for listener in self._listeners:
            listener.put(None)
