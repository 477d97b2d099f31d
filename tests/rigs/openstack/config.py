"""The services' configuration files."""

import base64
import configparser
import secrets
from collections.abc import Mapping
from pathlib import Path

ADMIN_PASSWORD = "admin-secret"
REGION = "RegionOne"
PAGE_SIZE = 5
"""Of Nova's listings: so small that a client which does not page fails."""
_FOR_EVER = 10**6

Sections = Mapping[str, Mapping[str, object]]


def write(run: Path, share: Path, urls: Mapping[str, str]) -> None:
    def database(name: str) -> dict[str, object]:
        return {"connection": f"sqlite:///{run}/{name}.db", "sqlite_synchronous": False}

    admin = {
        "auth_type": "password",
        "auth_url": f"{urls['keystone']}/v3",
        "username": "admin",
        "password": ADMIN_PASSWORD,
        "project_name": "admin",
        "user_domain_id": "default",
        "project_domain_id": "default",
    }
    shared: Sections = {
        "DEFAULT": {
            "host": "rig",
            "use_stderr": True,
            "transport_url": "fake:/",
            "state_path": run,
        },
        "oslo_concurrency": {"lock_path": run},
        "keystone_authtoken": {
            **admin,
            "www_authenticate_uri": admin["auth_url"],
            "interface": "public",
        },
    }
    keys = {"key_repository": run / "keys"}
    files: dict[str, Sections] = {
        "keystone": {
            "database": database("keystone"),
            "cache": {"enabled": True, "backend": "dogpile.cache.memory"},
            "identity": {"password_hash_rounds": 4},
            "token": {"expiration": 86400},
            "fernet_tokens": keys,
            "fernet_receipts": keys,
            "credential": keys,
        },
        "placement": {"placement_database": database("placement")},
        "glance-api": {
            "database": database("glance"),
            "paste_deploy": {"flavor": "keystone"},
            "glance_store": {"filesystem_store_datadir": run / "images"},
        },
        "neutron": {
            "DEFAULT": {
                "api_paste_config": share / "neutron-common/api-paste.ini",
                "core_plugin": "ml2",
                "service_plugins": "router",
                "dhcp_agent_notification": False,
                "notify_nova_on_port_status_changes": False,
                "router_auto_schedule": False,
                "network_auto_schedule": False,
            },
            "database": database("neutron"),
            "nova": admin,
            "ml2": {
                "type_drivers": "local",
                "tenant_network_types": "local",
                "mechanism_drivers": "logger",
                "extension_drivers": "port_security",
            },
        },
        "nova": {
            "DEFAULT": {
                "compute_driver": "fake.FakeDriver",
                # With no heartbeats, an idle Nova writes nothing.
                "report_interval": 0,
                "service_down_time": _FOR_EVER,
                "rpc_response_timeout": 300,
            },
            "api": {"max_limit": PAGE_SIZE},
            "database": database("nova"),
            "api_database": database("nova_api"),
            "wsgi": {"api_paste_config": share / "nova-common/api-paste.ini"},
            "quota": {"instances": 50, "cores": 200, "ram": 512000},
            "notifications": {"notification_format": "unversioned"},
            # Nova starts before the catalog is written.
            "placement": {**admin, "endpoint_override": urls["placement"]},
            "neutron": {**admin, "endpoint_override": urls["neutron"]},
            "glance": {"endpoint_override": urls["glance"]},
        },
    }
    for name, own in files.items():
        # To OpenStack, DEFAULT is a section like any other.
        parser = configparser.ConfigParser(default_section="-", interpolation=None)
        parser.read_dict(shared)
        parser.read_dict(own)
        with (run / f"{name}.conf").open("w") as file:
            parser.write(file)

    for name in "glance-api-paste.ini", "schema-image.json":
        (run / name).symlink_to(share / "glance-common" / name)
    (run / "keys").mkdir(mode=0o700)
    key = base64.urlsafe_b64encode(secrets.token_bytes(32))
    for name in "0", "1":
        (run / "keys" / name).write_bytes(key)
