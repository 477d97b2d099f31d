"""A workload for charms to run: a server that tells each client the address that it came from."""

import shlex

SERVER = """
import os, socket, sys
server = socket.create_server((sys.argv[1], int(sys.argv[2])))
if os.fork() == 0:
    os.setsid()
    while True:
        client, (address, _) = server.accept()
        with client:
            try:
                client.sendall(address.encode())
            except OSError:
                pass
"""

CLIENT = """
import socket, sys
print(socket.create_connection((sys.argv[1], int(sys.argv[2])), 60).recv(100).decode())
"""


def serve(binding: str, port: int) -> str:
    """Shell for a hook, which returns once the server listens and its port is opened."""
    address = f'"$(network-get {binding} --bind-address)"'
    start = f"python3 -c {shlex.quote(SERVER)} {address} {port} </dev/null >/dev/null 2>&1"
    return f"{start}\nopen-port {port}\n"


def fetch(endpoint: str, port: int) -> str:
    """Shell that calls the first unit across a relation, at the address in its data."""
    return (
        f"relation=$(relation-ids {endpoint}); unit=$(relation-list -r $relation | head -n 1); "
        f"address=$(relation-get -r $relation ingress-address $unit); "
        f"python3 -c {shlex.quote(CLIENT)} $address {port}"
    )
