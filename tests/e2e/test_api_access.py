"""What the API makes of requests that the CLI would not send."""

import json
import uuid

import pytest

from harness.api import Api


@pytest.fixture
def as_admin(model):
    api = Api(model.controller, model.controller.account()["token"])

    def call(name, body, **headers):
        return api.request("POST", f"/v1/models/{model.uuid}/{name}", body, **headers)

    return call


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


def test_a_large_request_that_is_refused_at_once_still_gets_its_refusal(shared_controller):
    status, refusal = Api(shared_controller, "wrong").request(
        "POST", "/v1/add-model", "x" * 12_000_000
    )
    assert (status, refusal["kind"]) == (401, "unauthenticated")


def test_an_unknown_field_is_refused_at_any_depth(model):
    api = Api(model.controller, model.controller.account()["token"])
    request = {"from": {"last": 1}, "filter": {"inculde": ["db"]}}
    status, refusal = api.request("POST", f"/v1/models/{model.uuid}/read-log", request)
    assert (status, "unknown field `filter.inculde`" in refusal["message"]) == (400, True)
