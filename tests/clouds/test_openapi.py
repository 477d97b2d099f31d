"""The controller against its own OpenAPI document, by schemathesis.

Its requests may name any host, so all runs in a namespace that has no network. It has no machine
either, on which a command could run.
"""

import copy
import os
import warnings

import hypothesis.configuration
import requests
import schemathesis
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from clouds.netns import ClientIn, Lab
from harness import PATIENCE, REPOSITORY, Model
from harness.api import Api
from released import RELEASES

hypothesis.configuration.set_hypothesis_home_dir(REPOSITORY / "target/hypothesis")

EXAMPLES = int(os.environ.get("COVEN_EXAMPLES", 3))

CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]

# Random names would find nothing, and so get no reply but a refusal.
NAMES = {
    "AppName": ["db"],
    "CloudName": ["lab"],
    "CredentialName": ["ops"],
    "ActionName": ["dump"],
    "EndpointRef": ["web:db", "db:db"],
    "Entity": ["db/0"],
    "LoginTarget": ["0"],
    "MachineId": ["0"],
    "OfferUrl": ["admin/shop.sql"],
    "OperationId": [1],
    "TaskId": [2],
    "UnitName": ["db/0"],
    "UnitRef": ["db/0"],
    "UserName": ["alice"],
    "Constraints": ["", "mem=2G"],
    "Base": ["ubuntu@24.04"],
    "Arch": ["amd64"],
    "Placement": ["0"],
}


def order(operation):
    """What reads comes first, and what takes things away last."""
    name = operation.path.rpartition("/")[2]
    reads = name.startswith(("show", "list", "read", "status")) or operation.method == "get"
    return name == "logout", name == "destroy-model", name.startswith("remove"), not reads


def with_known_names(document, model):
    narrowed = copy.deepcopy(document)
    for name, values in {**NAMES, "ModelUuid": [model.uuid]}.items():
        assert name in narrowed["components"]["schemas"]
        narrowed["components"]["schemas"][name] = {"enum": values}
    return narrowed


def test_every_operation_keeps_to_the_document():
    with Lab() as lab:
        namespace = lab.namespace()
        coven = ClientIn(namespace)
        try:
            site = RELEASES[-1].install(coven, "controller.tar.xz")
            site.start()
            with namespace.entered():
                succeeded = exercise(site)
            assert "panicked" not in site.log()
        finally:
            coven.close(check=False)
    assert len(succeeded) > 80
    assert {"status", "show-units", "list-secrets", "show-bundle", "configure"} <= succeeded


def exercise(site):
    token = site.account()["token"]
    document = Api(site, token).request("GET", "/v1/openapi.json")[1]
    published = schemathesis.openapi.from_dict(document)
    published.validate()
    narrowed = schemathesis.openapi.from_dict(with_known_names(document, Model(site, "shop")))
    session, succeeded = requests.Session(), set()
    session.trust_env = False
    warnings.filterwarnings("ignore", "Unverified HTTPS request")
    how = {"base_url": f"https://{site.address}", "session": session, "verify": False}
    how |= {"headers": {"Authorization": f"Bearer {token}"}, "timeout": PATIENCE}

    def send(case):
        response = case.call(**how)
        case.operation = published[case.operation.path][case.operation.method]
        case.validate_response(response, checks=CHECKS)
        if response.status_code < 300:
            succeeded.add(case.operation.path.rpartition("/")[2])

    settings = hypothesis.settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    for operation in sorted((it.ok() for it in narrowed.get_all_operations()), key=order):
        modes = [GenerationMode.NEGATIVE] if list(operation.body) else []
        for mode in (*modes, GenerationMode.POSITIVE):
            settings(hypothesis.given(operation.as_strategy(generation_mode=mode))(send))()
    return succeeded
