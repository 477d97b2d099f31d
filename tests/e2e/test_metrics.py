"""What a controller tells Prometheus, as Prometheus's own parser reads it."""

import http.client

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness import eventually
from harness.variants import cloud


def scrape(api):
    with api.send("GET", "/metrics") as tls, http.client.HTTPResponse(tls) as reply:
        reply.begin()
        assert reply.getheader("content-type").startswith("application/openmetrics-text")
        families = text_string_to_metric_families(reply.read().decode())
    samples = [sample for family in families for sample in family.samples]
    return {(each.name, *sorted(each.labels.values())): each.value for each in samples}


def test_plugin_calls_are_counted_by_cloud_and_outcome(coven, controller, users, charm, tmp_path):
    model = controller.add_model()
    model.run("deploy", charm(), "-n", 2)
    model.wait()
    coven.run(
        "add-cloud", "dead", "-f", "-", stdin=cloud(tmp_path / "none", "dev").replace("lab", "dead")
    )
    coven.attempt("check-cloud", "dead")
    api = users.api(users.add("prometheus"))
    api.request("GET", "/no/such/route")

    found = eventually(lambda: scrape(api))
    assert found["coven_plugin_calls_total", "dev", "ok", "start"] == 2
    assert found["coven_plugin_calls_total", "check", "dead", "unreachable"] >= 1
    assert found["coven_plugin_call_seconds_count", "dev", "start"] == 2
    assert found["coven_requests_total", "/v1/models/{model}/deploy", "200"] == 1
    assert found["coven_requests_total", "422", "unknown"] == 1
    assert found["coven_commit_seconds_count", "ok"] > 5
    gauges = ("models", "machines", "units", "agents_connected")
    assert [found[(f"coven_{name}",)] for name in gauges] == [1, 2, 2, 2]
