"""The workload, and how to start and stop it. `POST /visits` records a visit and counts them."""

import contextlib
import fcntl
import http.server
import json
import os
import signal
import socket
import socketserver
import sqlite3
import subprocess
import sys
from pathlib import Path

VERSION = sqlite3.sqlite_version

# The server holds a lock on this file. Unlike a bare process id, a lock is never stale.
PID = Path("server.pid")
LISTENING = Path("listening")


class StartError(Exception):
    pass


def is_running() -> bool:
    with PID.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def stop() -> None:
    if is_running():
        os.kill(int(PID.read_text()), signal.SIGTERM)
        with PID.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)


def ensure_running(name: str, address: str, port: int) -> int:
    """Returns the port. With 0, that is the last one if it is still free, or else any."""
    last_address, _, last = (LISTENING.read_text() if LISTENING.exists() else "").partition(" ")
    last_port = int(last or 0)
    if is_running() and last_address == address and port in (0, last_port):
        return last_port
    stop()
    for choice in [port] if port else [last_port, 0]:
        command = [sys.executable, __file__, name, address, str(choice)]
        started = subprocess.run(command, capture_output=True, text=True, check=False)
        if started.returncode == 0:
            return int(started.stdout)
    raise StartError(started.stderr.strip())


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    name: str


class Handler(http.server.BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        if self.path != "/visits":
            self.send_error(404)
            return
        with contextlib.closing(sqlite3.connect("visits.sqlite", timeout=30)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS visits (at TEXT)")
            db.execute("INSERT INTO visits VALUES (datetime('now'))")
            count, first = db.execute("SELECT count(*), min(at) FROM visits").fetchone()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps({"count": count, "first": first, "by": self.server.name}).encode()
        )


def serve(name: str, address: str, port: int) -> None:
    """Prints the port once it is listening, and goes on in the background."""
    Server.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with PID.open("a") as pid, open("server.log", "a") as log:
        try:
            fcntl.flock(pid, fcntl.LOCK_EX | fcntl.LOCK_NB)
            server = Server((address, port), Handler)
        except (OSError, OverflowError) as error:
            sys.exit(f"port {port}: {error}")
        server.name = name
        if child := os.fork():
            PID.write_text(str(child))
            LISTENING.write_text(f"{address} {server.server_address[1]}")
            print(server.server_address[1])
            return
        os.setsid()
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        server.serve_forever()


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]))
