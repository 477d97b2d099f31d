"""moto's EC2, with signatures and IAM policy checked, and some refusals of AWS's that it lacks.

Usage: server.py NETWORK PUBLIC_NETWORK ACCESS_KEY SECRET_KEY LISTENING_FD

In the working directory, `full/ZONE` makes a zone full, and `console/ID` is an instance's console.
moto only echoes `ClientToken`, and that stays so: not every EC2-like cloud honours it.
"""

import base64
import ipaddress
import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flask
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.responses import ActionResult
from moto.core.types import Base64EncodedString
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models import ec2_backends, elastic_network_interfaces
from moto.ec2.responses import EC2Response
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

from rigs.ec2.account import PAGE_SIZE, REGION, USER_DATA_LIMIT, ZONES
from rigs.rig import Addresses


def before(action: str) -> Callable[[Callable[[Any], Any]], None]:
    """Runs a function ahead of an action. If it returns a result, that is the answer."""

    def install(check: Callable[[Any], Any]) -> None:
        original = getattr(EC2Response, action)
        setattr(EC2Response, action, lambda self: check(self) or original(self))

    return install


@before("run_instances")
def refuse_as_aws_does(call: Any) -> None:
    if len(base64.b64decode(call._get_param("UserData", ""))) > USER_DATA_LIMIT:
        words = f"User data is limited to {USER_DATA_LIMIT} bytes"
        raise EC2ClientError("InvalidParameterValue", words)
    if subnet := call._get_param("SubnetId"):
        zone = call.ec2_backend.get_subnet(subnet).availability_zone
        if Path("full", zone).exists():
            kind = call._get_param("InstanceType")
            words = f"There is not enough {kind} capacity in {zone}."
            raise EC2ClientError("InsufficientInstanceCapacity", words)


@before("describe_instances")
def page_early(call: Any) -> None:
    if not call._get_param("InstanceIds"):
        original = call._get_param
        call._get_param = lambda name, *rest: (
            PAGE_SIZE if name == "MaxResults" else original(name, *rest)
        )


@before("delete_security_group")
def keep_a_group_in_use(call: Any) -> None:
    group = call._get_param("GroupId")
    for instance in call.ec2_backend.all_instances():
        if instance.state != "terminated" and group in [g.id for g in instance.security_groups]:
            raise EC2ClientError("DependencyViolation", f"resource {group} has a dependent object")


@before("get_console_output")
def read_console(call: Any) -> ActionResult:
    instance = call.ec2_backend.get_instance(call._get_param("InstanceId"))
    result = {"InstanceId": instance.id}
    if (console := Path("console", instance.id)).exists():
        result["Output"] = Base64EncodedString.from_raw_string(console.read_text()[-65536:])
    return ActionResult(result)


def make_network(network: str, public: str) -> None:
    """Replaces moto's addresses, the public ones of which belong to real hosts."""
    elastic_network_interfaces.random_public_ip = Addresses(public).take  # type: ignore[attr-defined]
    backend = ec2_backends[DEFAULT_ACCOUNT_ID][REGION]
    for resources in backend.vpcs, backend.subnets, backend.groups:
        resources.clear()
    backend.default_vpc = backend.create_vpc(network, is_default=True)
    for zone, subnet in zip(ZONES, ipaddress.ip_network(network).subnets(2), strict=False):
        backend.create_subnet(backend.default_vpc.id, str(subnet), availability_zone=zone)


def make_user(access_key: str, secret_key: str) -> None:
    backend = iam_backends[DEFAULT_ACCOUNT_ID]["global"]
    backend.create_user(REGION, "coven")
    statement = {"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    backend.put_user_policy("coven", "coven", json.dumps(policy))
    key = backend.create_access_key("coven")
    key.access_key_id, key.secret_access_key = access_key, secret_key


def keep_raw_body() -> None:
    """Or moto checks the signature against the form as boto3 would have escaped it."""
    flask.request.get_data(cache=True)


def exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    network, public, access_key, secret_key, listener = sys.argv[1:]
    threading.Thread(target=exit_with_parent, daemon=True).start()
    make_network(network, public)
    make_user(access_key, secret_key)
    app = create_backend_app("ec2")
    app.before_request(keep_raw_body)
    turn = threading.Lock()  # moto is not thread-safe.

    def serve(environ: Any, start_response: Any) -> list[bytes]:
        with turn:
            return list(app(environ, start_response))

    make_server("127.0.0.1", 0, serve, threaded=True, fd=int(listener)).serve_forever()


if __name__ == "__main__":
    main()
