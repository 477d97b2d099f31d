"""EC2, as moto simulates it, seen through boto3."""

import base64
import json
import os
import secrets
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from rigs.ec2 import account
from rigs.firewall import Firewall, Ingress
from rigs.rig import Addresses, Instance, Reply, Request
from rigs.service import Service

TESTS = Path(__file__).parents[2]
LIVE = ["pending", "running", "stopping", "stopped"]


class Ec2Rig:
    name = "ec2"
    user_data_limit: int | None = account.USER_DATA_LIMIT

    def __init__(
        self,
        directory: Path,
        host: str = "127.0.0.1",
        network: str | None = None,
        public: str | None = None,
    ):
        self._directory = directory
        self._host = host
        self._network = Addresses(network).network
        self._public = Addresses(public).network
        self._access_key = "AKIA" + secrets.token_hex(8).upper()
        self._secret_key = secrets.token_hex(20)
        self._user_data: dict[str, bytes] = {}
        self._service: Service | None = None

    def start(self) -> None:
        for folder in "full", "console":
            (self._directory / folder).mkdir(parents=True)
        images = self._directory / "images.json"
        images.write_text(json.dumps(account.IMAGES))
        self._service = Service(self._directory / "moto.log", self._host)
        keys = [self._access_key, self._secret_key]
        self._service.start(
            [sys.executable, "-m", "rigs.ec2.server", str(self._network), str(self._public), *keys],
            {
                "PYTHONPATH": str(TESTS),
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "AWS_EC2_METADATA_DISABLED": "true",
                "INITIAL_NO_AUTH_ACTION_COUNT": "0",
                "MOTO_AMIS_PATH": str(images),
                "MOTO_ENABLE_AMI_VALIDATION": "true",
                "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION": "true",
            },
        )
        self.ec2 = self.client(self._secret_key)
        try:
            self.ec2.describe_availability_zones()
        except (BotoCoreError, ClientError) as error:
            raise RuntimeError(f"moto did not start\n{self._service.tail()}") from error

    def client(self, secret_key: str) -> Any:
        """A boto3 client that takes nothing from the user's files, nor from a metadata service."""
        session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
        session.set_config_variable("config_file", os.devnull)
        session.set_config_variable("credentials_file", os.devnull)
        session.set_credentials(self._access_key, secret_key)
        config = Config(
            defaults_mode="legacy", proxies={}, read_timeout=300, retries={"max_attempts": 0}
        )
        return boto3.Session(botocore_session=session).client(
            "ec2", account.REGION, endpoint_url=self.url, config=config
        )

    def close(self) -> None:
        if self._service:
            self._service.close()

    @property
    def url(self) -> str:
        assert self._service, "the rig has not started"
        return self._service.url

    def proxy_tls(self) -> None:
        return None

    def cloud(self, url: str) -> dict[str, Any]:
        regions = {account.REGION: {"endpoint": url}}
        return {"type": "ec2", "auth-types": ["access-key"], "regions": regions}

    def credential(self) -> dict[str, Any]:
        keys = {"access-key": self._access_key, "secret-key": self._secret_key}
        return {"auth-type": "access-key", **keys}

    def secrets(self) -> list[str]:
        return [self._secret_key]

    def zones(self) -> list[str]:
        return account.ZONES

    def describe(self, model: str) -> list[dict[str, Any]]:
        """The model's instances, in EC2's own terms."""
        filters = [*_marked(model), {"Name": "instance-state-name", "Values": LIVE}]
        while True:
            pages = self.ec2.get_paginator("describe_instances").paginate(Filters=filters)
            try:
                return list(pages.search("Reservations[].Instances[]"))
            except ClientError as error:
                # moto loses its place when the last instance of a page is terminated.
                if error.response["ResponseMetadata"]["HTTPStatusCode"] != 500:
                    raise

    def instances(self, model: str) -> list[Instance]:
        return [
            Instance(
                id=found["InstanceId"],
                key=next(tag["Value"] for tag in found["Tags"] if tag["Key"] == "coven-key"),
                addresses=tuple(
                    found[kind] for kind in ("PrivateIpAddress", "PublicIpAddress") if kind in found
                ),
                zone=found["Placement"]["AvailabilityZone"],
                user_data=self._user_data_of(found["InstanceId"]),
                bootable=found["State"]["Name"] == "running",
            )
            for found in self.describe(model)
        ]

    def _user_data_of(self, instance: str) -> bytes:
        if instance not in self._user_data:
            reply = self.ec2.describe_instance_attribute(InstanceId=instance, Attribute="userData")
            self._user_data[instance] = base64.b64decode(reply["UserData"]["Value"])
        return self._user_data[instance]

    def first_boot_files(self, instance: str) -> dict[str, str]:
        return {}

    def feed_console(self, instance: str, output: str) -> None:
        with (self._directory / "console" / instance).open("a") as console:
            console.write(output)

    def delete(self, instance: str) -> None:
        self.ec2.terminate_instances(InstanceIds=[instance])

    def stop(self, instance: str) -> None:
        self.ec2.stop_instances(InstanceIds=[instance])

    def add_bystander(self) -> str:
        subnet = self.ec2.describe_subnets()["Subnets"][-1]["SubnetId"]
        made = self.ec2.run_instances(
            ImageId=account.NOBLE, InstanceType="t3.small", MinCount=1, MaxCount=1, SubnetId=subnet
        )
        return str(made["Instances"][0]["InstanceId"])

    def is_running(self, instance: str) -> bool:
        found = self.ec2.describe_instances(InstanceIds=[instance])["Reservations"][0]
        return bool(found["Instances"][0]["State"]["Name"] == "running")

    def leftovers(self, model: str) -> list[str]:
        groups = self.ec2.describe_security_groups()["SecurityGroups"]
        volumes = self.ec2.describe_volumes(Filters=_marked(model))["Volumes"]
        return [
            *(f"instance {found['InstanceId']}" for found in self.describe(model)),
            *(f"group {group['GroupName']}" for group in groups if model in group["GroupName"]),
            *(f"volume {volume['VolumeId']}" for volume in volumes),
        ]

    def firewall(self, model: str) -> Firewall:
        groups = self.ec2.describe_security_groups()["SecurityGroups"]
        return Firewall(
            rules={
                group["GroupId"]: [rule for each in group["IpPermissions"] for rule in _rules(each)]
                for group in groups
            },
            members={
                found["InstanceId"]: {group["GroupId"] for group in found["SecurityGroups"]}
                for found in self.describe(model)
            },
        )

    def fill_zone(self, zone: str, full: bool = True) -> None:
        mark = self._directory / "full" / zone
        if full:
            mark.touch()
        else:
            mark.unlink(missing_ok=True)

    def expire_tokens(self) -> bool:
        return False

    def is_create(self, request: Request) -> bool:
        return _form(request).get("Action") == ["RunInstances"]

    def is_listing(self, request: Request) -> bool:
        return _form(request).get("Action") == ["DescribeInstances"]

    def throttled(self) -> Reply:
        error = "<Code>RequestLimitExceeded</Code><Message>Request limit exceeded.</Message>"
        body = f"<Response><Errors><Error>{error}</Error></Errors></Response>"
        return Reply(503, {"Content-Type": "text/xml"}, body.encode())


def _form(request: Request) -> dict[str, list[str]]:
    return parse_qs(request.body.decode())


def _marked(model: str) -> list[dict[str, Any]]:
    return [{"Name": "tag:coven-model", "Values": [model]}]


def _rules(permission: dict[str, Any]) -> list[Ingress]:
    protocol = None if permission["IpProtocol"] == "-1" else permission["IpProtocol"]
    ports = range(65536)
    if protocol in ("tcp", "udp"):
        ports = range(permission["FromPort"], permission["ToPort"] + 1)
    return [
        *(Ingress(protocol, ports, network=each["CidrIp"]) for each in permission["IpRanges"]),
        *(Ingress(protocol, ports, network=each["CidrIpv6"]) for each in permission["Ipv6Ranges"]),
        *(
            Ingress(protocol, ports, group=each["GroupId"])
            for each in permission["UserIdGroupPairs"]
        ),
    ]
