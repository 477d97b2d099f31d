"""The networks that other tests rely on really pass, block and count traffic."""

import os
import socket
import urllib.request

import pytest

from clouds.netns import OF_THREAD, Lab, Lan
from rigs.hop import Hop
from rigs.rig import Reply


def test_a_router_passes_traffic_until_a_rule_rejects_it():
    own = os.stat(OF_THREAD).st_ino
    with Lab() as lab:
        router, near, far = lab.namespace(), lab.namespace(), lab.namespace()
        router.forward_packets()
        link = Lan(router, "192.0.2.1/24").attach(near, "192.0.2.5")
        Lan(router, "198.51.100.1/24").attach(far, "198.51.100.5")
        with far.entered():
            server = socket.create_server(("198.51.100.5", 80))
        with server, near.entered():
            with socket.create_connection(("198.51.100.5", 80)) as connection:
                connection.sendall(bytes(5000))
                with server.accept()[0] as accepted:
                    assert len(accepted.recv(5000, socket.MSG_WAITALL)) == 5000
            assert near.bytes_sent(link) > 5000

            block = router.add_rules("forward", "tcp dport 80 reject with tcp reset")
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("198.51.100.5", 80))
            router.remove_rules(block)
            socket.create_connection(("198.51.100.5", 80)).close()
    assert os.stat(OF_THREAD).st_ino == own


def test_a_server_of_the_host_answers_inside_only_once_borrowed():
    server = Hop("127.0.0.1", lambda request: Reply(200, {}, b"hello"))
    get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    try:
        with Lab() as lab:
            inside = lab.namespace()
            with inside.entered(), pytest.raises(OSError, match="refused"):
                get(server.url)
            inside.borrow(server.url)
            with inside.entered(), get(server.url) as reply:
                assert reply.read() == b"hello"
    finally:
        server.close()
