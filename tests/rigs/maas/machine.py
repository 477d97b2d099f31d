"""One machine in MAAS: its hardware, its state and its events."""

import enum
import itertools
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

LEVELS = ["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]
_event_ids = itertools.count(1)
_system_ids = itertools.count(0xA00000)


class Status(enum.IntEnum):
    READY = 4
    DEPLOYED = 6
    BROKEN = 8
    DEPLOYING = 9
    ALLOCATED = 10
    FAILED_DEPLOYMENT = 11
    RELEASING = 12
    DISK_ERASING = 14

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").capitalize()


@dataclass
class Machine:
    hostname: str
    address: str
    zone: str = "default"
    pool: str = "default"
    tags: tuple[str, ...] = ()
    arch: str = "amd64"
    cores: int = 4
    memory_mib: int = 8192
    disk_gb: int = 120
    fault: str | None = None
    """What the installer will say as it fails."""

    system_id: str = field(default_factory=lambda: f"{next(_system_ids):x}")
    status: Status = Status.READY
    owner: str | None = None
    agent_name: str = ""
    annotations: dict[str, str] = field(default_factory=dict)
    series: str = ""
    user_data: bytes = b""
    token: str = ""
    powered: bool = False
    error: str = ""
    installation_log: str | None = None
    events: list[Json] = field(default_factory=list)

    def note(self, kind: str, description: str = "", level: str = "INFO") -> None:
        event = {"id": next(_event_ids), "node": self.system_id, "hostname": self.hostname}
        created = time.strftime("%a, %d %b. %Y %H:%M:%S", time.gmtime())
        event |= {"username": self.owner or "unknown", "level": level, "created": created}
        self.events.append(event | {"type": kind, "description": description})

    def _request(self, kind: str, user: str, comment: str) -> None:
        self.note(kind, f"({user}) - {comment}" if comment else f"({user})", "DEBUG")

    def acquire(self, user: str, agent_name: str, comment: str) -> None:
        self.status, self.owner, self.agent_name = Status.ALLOCATED, user, agent_name
        self.token = secrets.token_hex(9)
        self._request("User acquiring node", user, comment)

    def deploy(self, series: str, user_data: bytes) -> None:
        self.status, self.series, self.user_data = Status.DEPLOYING, series, user_data
        self.powered, self.installation_log = True, ""
        self.note("Deploying")
        self.note("Performing PXE boot")

    def finish_installing(self) -> None:
        self.installation_log = f"curtin: Installation started.\n{self.fault or 'Finished.'}\n"
        if self.fault:
            self.note("Node installation failure", "'curtin' curtin command install", "ERROR")
            self.fail()
        else:
            self.status = Status.DEPLOYED
            self.note("Deployed")

    def fail(self) -> None:
        self.error = "Installation failed (refer to the installation log for more information)."
        self.note("Marking node failed", self.error, "ERROR")
        self.status = Status.FAILED_DEPLOYMENT

    def release(self, user: str, comment: str) -> None:
        self._request("User releasing node", user, comment)
        self.status, self.agent_name = Status.RELEASING, ""
        self.note("Releasing")

    def finish_releasing(self) -> None:
        self.status, self.owner, self.annotations = Status.READY, None, {}
        self.powered, self.series, self.user_data, self.token = False, "", b"", ""
        self.installation_log = None
        self.note("Released")

    def view(self) -> Json:
        """As the API shows it: without `agent_name` or the user-data."""
        shown = next((e for e in reversed(self.events) if e["level"] != "DEBUG"), None)
        message = shown and " - ".join(filter(None, [shown["type"], shown["description"]]))
        addressed = self.status not in (Status.READY, Status.ALLOCATED)
        return {
            "system_id": self.system_id,
            "hostname": self.hostname,
            "fqdn": f"{self.hostname}.maas",
            "owner": self.owner,
            "status": int(self.status),
            "status_name": self.status.label,
            "status_message": message,
            "error_description": self.error,
            "power_state": "on" if self.powered else "off",
            "architecture": f"{self.arch}/generic",
            "cpu_count": self.cores,
            "memory": self.memory_mib,
            "storage": self.disk_gb * 1000.0,
            "boot_disk": {"name": "sda", "size": self.disk_gb * 10**9},
            "ip_addresses": [self.address] if addressed else [],
            "zone": {"name": self.zone, "description": ""},
            "pool": {"name": self.pool, "description": ""},
            "tag_names": self.tags,
            "osystem": "ubuntu" if self.series else "",
            "distro_series": self.series,
            "locked": False,
            "node_type": 0,
            "owner_data": self.annotations,
            "workload_annotations": self.annotations,
            "resource_uri": f"/MAAS/api/2.0/machines/{self.system_id}/",
        }
