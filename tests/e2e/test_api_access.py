"""The API refuses whoever it does not know. The client here is Python's own."""

import http.client
import json
import re
import socket
import ssl
import uuid
from contextlib import closing

import pytest

from harness import PATIENCE, REPOSITORY


def request(controller, method, path, body=None, **headers):
    context = ssl.create_default_context(cadata=controller.account()["ca-certificate"])
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    host, port = controller.address.split(":")
    with closing(http.client.HTTPConnection(host)) as connection:
        plain = socket.create_connection((host, int(port)), PATIENCE)
        connection.sock = context.wrap_socket(plain, server_hostname="coven-controller")
        # One write, so that a server which refuses on the headers alone cannot cut it short.
        lines = [f"{method} {path} HTTP/1.1", "host: coven-controller"]
        lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
        lines += [f"content-length: {len(body or '')}", "", body or ""]
        connection.sock.sendall("\r\n".join(lines).encode())
        reply = http.client.HTTPResponse(connection.sock)
        reply.begin()
        return reply.status, json.loads(reply.read() or "null")


@pytest.fixture
def as_admin(model):
    token = model.controller.account()["token"]

    def call(name, body, **headers):
        path = f"/v1/models/{model.uuid}/{name}"
        authorization = f"Bearer {token}"
        return request(model.controller, "POST", path, body, authorization=authorization, **headers)

    return call


def every_route(model):
    for source in (REPOSITORY / "host/api/src/calls").glob("*.rs"):
        for kind, table in re.findall(r"calls! \{ (\w+):(.*?)\n\}", source.read_text(), re.S):
            prefix = "/v1" if kind == "Call" else f"/v1/models/{model.uuid}"
            for name in re.findall(r'"([a-z-]+)"', table):
                yield "POST", f"{prefix}/{name}"
    yield "PUT", f"/v1/blobs/{'0' * 64}"
    yield "GET", f"/v1/blobs/{'0' * 64}"
    yield "GET", "/v1/agent/connect"


def test_only_the_ping_needs_no_token(model):
    routes = list(every_route(model))
    assert ("POST", "/v1/add-model") in routes
    assert ("POST", f"/v1/models/{model.uuid}/destroy-model") in routes
    for headers in [{}, {"authorization": "Bearer wrong"}]:
        statuses = {
            path: request(model.controller, method, path, **headers)[0] for method, path in routes
        }
        assert statuses == dict.fromkeys(statuses, 401)
    assert request(model.controller, "GET", "/v1/ping") == (204, None)


def test_a_change_sent_twice_under_one_id_is_made_once(model, charm, as_admin):
    model.run("deploy", charm(), "-n", 0)
    body, key = json.dumps({"application": "app", "count": 1}), uuid.uuid4()
    replies = [as_admin("add-units", body, idempotency_key=key) for _ in range(2)]
    assert replies == [(200, ["app/0"])] * 2
    assert list(model.status()["applications"]["app"]["units"]) == ["app/0"]


def test_a_malformed_request_is_refused(model, as_admin):
    for body in ["", "{", '{"force": 1}', '{"farce": true}', "[" * 1000]:
        status, refusal = as_admin("destroy-model", body)
        assert (status, refusal["kind"]) == (400, "invalid"), body
    assert model.json("show-model")[model.name]["life"] == "alive"
