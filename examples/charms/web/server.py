"""The workload: one page, made from the files `title` and `database`, which the charm writes."""

import fcntl
import html
import http.server
import json
import os
import socket
import socketserver
import sys
import urllib.request
from pathlib import Path


def page() -> tuple[int, str]:
    title = html.escape(Path("title").read_text().strip())
    url = Path("database").read_text().strip()
    try:
        with urllib.request.urlopen(f"{url}/visits", data=b"", timeout=30) as reply:
            visits = json.load(reply)
        status, text = 200, "Visit {count} since {first} UTC, as counted by {by}.".format(**visits)
    except (OSError, ValueError) as error:
        status, text = 503, f"The database failed: {error}" if url else "There is no database."
    lines = [f"<!doctype html><title>{title}</title>", f"<h1>{title}</h1>"]
    return status, "\n".join([*lines, f"<p>{html.escape(text)}</p>", ""])


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/":
            self.send_error(404)
            return
        status, body = page()
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.encode())


def serve(address: str, port: int) -> None:
    """Prints the port once it is listening, and goes on in the background."""
    Server.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with open("server.pid", "a") as pid, open("server.log", "a") as log:
        try:
            fcntl.flock(pid, fcntl.LOCK_EX | fcntl.LOCK_NB)
            server = Server((address, port), Handler)
        except (OSError, OverflowError) as error:
            sys.exit(f"port {port}: {error}")
        if child := os.fork():
            Path("server.pid").write_text(str(child))
            Path("listening").write_text(f"{address} {server.server_address[1]}\n")
            print(server.server_address[1])
            return
        os.setsid()
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        server.serve_forever()


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
