"""A built-in plugin's memory never holds the credential that its requests are signed with."""

import base64
import os

import pytest

from clouds.plugin_memory import memories


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to read the controller's memory")
def test_no_secret_is_in_the_memory_of_a_plugin_at_work(cloud):
    model, pid = cloud.add_model(), cloud.controller.pid
    secrets = [secret.encode() for secret in cloud.rig.secrets()]
    forms = [*secrets, *(base64.b64encode(secret).rstrip(b"=") for secret in secrets)]
    mark, marked, leaked = model.uuid.encode(), [], set()

    def look(request, send):
        """The plugin is waiting for this request's reply, with all that it has seen so far."""
        tokens = [
            request.headers[name].encode() for name in ("x-auth-token",) if name in request.headers
        ]
        for memory in memories(pid):
            marked.append(mark in memory)
            leaked.update(form for form in (*forms, *tokens) if form in memory)
        return send(request)

    cloud.proxy.inject(lambda request: True, look, None)
    model.run("add-machine")
    model.converge(1)
    model.destroy()

    # What the plugin is told can be found this way, so a secret would be too.
    assert any(marked)
    assert leaked == set()
