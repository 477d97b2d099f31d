"""A simulated MAAS, with version 2.0 of its API.

Slow work takes no time: a machine that is Deploying or Releasing in one reply has finished by the
next request, unless the simulator is `paused`.
"""

import base64
import json
import re
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from rigs.maas.constraints import NOT_CONSTRAINTS, matching
from rigs.maas.machine import LEVELS, Json, Machine, Status
from rigs.maas.wire import Form, MaasError, form_of, last, oauth_of
from rigs.rig import Reply, Request
from rigs.web import Exchange, Listener, converse, json_reply, path_of, query_of

API = "/MAAS/api/2.0/"
STATUS = "/MAAS/metadata/status/"
SERIES = ("focal", "jammy", "noble")
OAUTH_FIELDS = ("consumer_key", "token", "signature", "signature_method", "timestamp", "nonce")


@dataclass(frozen=True)
class Call:
    user: str
    form: Form
    """The query of a GET, or the body of a POST."""


@dataclass(frozen=True)
class Resource:
    name: str
    path: str
    actions: dict[tuple[str, str], Callable[..., object]]
    """By method and `op`."""


class Maas:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.machines: dict[str, Machine] = {}
        self.zones = ["default"]
        self.pools = ["default"]
        self.keys: dict[str, str] = {}
        """Users, by API key."""
        self.paused = False
        self.exchanges: list[Exchange] = []
        """All that came over a connection."""
        self.url = ""
        self._nonces: set[tuple[str, str]] = set()
        self._listener: Listener | None = None
        self._resources = [
            Resource("Version", "version/", {("GET", ""): self._version}),
            Resource("Users", "users/", {("GET", "whoami"): self._whoami}),
            Resource("Zones", "zones/", {("GET", ""): self._zones}),
            Resource("ResourcePools", "resourcepools/", {("GET", ""): self._pools}),
            Resource("Events", "events/", {("GET", "query"): self._events}),
            Resource(
                "Machines",
                "machines/",
                {("GET", ""): self._list, ("POST", "allocate"): self._allocate},
            ),
            Resource(
                "Machine",
                "machines/{system_id}/",
                {
                    ("GET", ""): self._read,
                    ("POST", "deploy"): self._deploy,
                    ("POST", "release"): self._release,
                    ("POST", "power_off"): self._power_off,
                    ("POST", "set_owner_data"): self._annotate,
                    ("POST", "set_workload_annotations"): self._annotate,
                },
            ),
            Resource(
                "NodeScriptResult",
                "nodes/{system_id}/results/current-installation/",
                {("GET", "download"): self._installation_log},
            ),
        ]

    def listen(self, host: str) -> None:
        self._listener = Listener((host, 0), lambda connection: converse(connection, self._record))
        self.url = "http://{}:{}".format(*self._listener.address)

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def add(self, machine: Machine) -> Machine:
        with self.lock:
            self.machines[machine.system_id] = machine
            self.zones = list(dict.fromkeys([*self.zones, machine.zone]))
            self.pools = list(dict.fromkeys([*self.pools, machine.pool]))
        return machine

    def issue_key(self, user: str) -> str:
        key = ":".join(secrets.token_hex(size) for size in (9, 9, 16))
        self.keys[key] = user
        return key

    def _record(self, request: Request) -> Reply:
        reply = self.handle(request)
        self.exchanges.append(Exchange(request, reply))
        return reply

    def handle(self, request: Request) -> Reply:
        try:
            with self.lock:
                self._advance()
                return self._dispatch(request)
        except MaasError as error:
            return error.reply()

    def _advance(self) -> None:
        for machine in () if self.paused else self.machines.values():
            if machine.status == Status.DEPLOYING:
                machine.finish_installing()
            elif machine.status == Status.RELEASING:
                machine.finish_releasing()

    def _dispatch(self, request: Request) -> Reply:
        path, query = path_of(request), query_of(request)
        if path == API + "describe/":
            return json_reply(self._describe())
        if path.startswith(STATUS) and request.method == "POST":
            return self._report(request)
        for resource in self._resources:
            pattern = re.escape(API) + resource.path.format(system_id="([^/]+)")
            if match := re.fullmatch(pattern, path):
                user = "" if resource.name == "Version" else self._authenticate(request)
                form = query if request.method == "GET" else form_of(request)
                op = last(query, "op") or last(form, "op")
                if (action := resource.actions.get((request.method, op))) is None:
                    raise MaasError(400, f"Unrecognised signature: method={request.method} op={op}")
                machines = [self._machine(system_id) for system_id in match.groups()]
                result = action(Call(user, form), *machines)
                return result if isinstance(result, Reply) else json_reply(result)
        raise MaasError(404, "Unknown API endpoint: " + path)

    def _authenticate(self, request: Request) -> str:
        oauth = oauth_of(request)
        if not oauth:
            raise MaasError(401, "Forbidden")
        if missing := [name for name in OAUTH_FIELDS if name not in oauth]:
            raise MaasError(400, f"Bad Request: oauth_{missing[0]} is missing")
        consumer_secret, _, secret = oauth["signature"].partition("&")
        user = self.keys.get(f"{oauth['consumer_key']}:{oauth['token']}:{secret}")
        if not user or consumer_secret or oauth["signature_method"] != "PLAINTEXT":
            raise MaasError(401, "Authorization Error: Invalid API key.")
        if time.time() - int(oauth["timestamp"]) > 300:
            raise MaasError(401, "Authorization Error: 'Expired timestamp'")
        if (nonce := (oauth["token"], oauth["nonce"])) in self._nonces:
            raise MaasError(401, f"Authorization Error: 'Nonce already used: {oauth['nonce']}'")
        self._nonces.add(nonce)
        return user

    def _describe(self) -> Json:
        def handler(resource: Resource) -> Json:
            actions = [
                {"name": op or "read", "doc": "", "method": method}
                | {"op": op or None, "restful": not op}
                for method, op in resource.actions
            ]
            described = {"name": f"{resource.name}Handler", "doc": "", "actions": actions}
            place = {"path": API + resource.path, "uri": self.url + API + resource.path}
            return described | place | {"params": re.findall(r"{(\w+)}", resource.path)}

        resources = [
            {"name": f"{resource.name}Handler", "anon": None, "auth": None}
            | {"anon" if resource.name == "Version" else "auth": handler(resource)}
            for resource in self._resources
        ]
        return {"doc": "MAAS API", "hash": "0", "resources": resources}

    def _machine(self, system_id: str) -> Machine:
        if system_id not in self.machines:
            raise MaasError(404, "No Machine matches the given query.")
        return self.machines[system_id]

    def _version(self, call: Call) -> Json:
        return {"version": "3.4.0", "subversion": "", "capabilities": ["authenticate-api"]}

    def _whoami(self, call: Call) -> Json:
        return {"username": call.user, "email": "", "is_superuser": False, "is_local": True}

    def _zones(self, call: Call) -> list[Json]:
        return [{"id": n, "name": name, "description": ""} for n, name in enumerate(self.zones, 1)]

    def _pools(self, call: Call) -> list[Json]:
        return [{"id": n, "name": name, "description": ""} for n, name in enumerate(self.pools)]

    def _select(self, call: Call) -> list[Machine]:
        filters = {"id": "system_id"} | {k: k for k in ("hostname", "zone", "pool", "agent_name")}
        wanted = {filters[name]: call.form[name] for name in filters.keys() & call.form.keys()}
        return [
            machine
            for machine in self.machines.values()
            if machine.owner in (None, call.user)
            and all(getattr(machine, name) in values for name, values in wanted.items())
        ]

    def _list(self, call: Call) -> list[Json]:
        return [machine.view() for machine in self._select(call)]

    def _read(self, call: Call, machine: Machine) -> Json:
        return machine.view()

    def _allocate(self, call: Call) -> Json:
        found = matching(call.form, self.machines.values(), self.zones, self.pools)
        machine = next((machine for machine in found if machine.status == Status.READY), None)
        if not machine:
            asked = [(k, v) for k, v in call.form.items() if k not in NOT_CONSTRAINTS]
            if not asked:
                raise MaasError(409, "No machine available.")
            given = [(name, values) for name, values in call.form.items() if name != "op"]
            resolved = " ".join(f"{name}={','.join(values)}" for name, values in asked)
            message = (
                f'No available machine matches constraints: {given} (resolved to "{resolved}")'
            )
            raise MaasError(409, message)
        if last(call.form, "dry_run").lower() != "true":
            machine.acquire(call.user, last(call.form, "agent_name"), last(call.form, "comment"))
        return machine.view()

    def _may_edit(self, call: Call, machine: Machine) -> None:
        if machine.owner not in (None, call.user):
            raise MaasError(403, "Forbidden")

    def _annotate(self, call: Call, machine: Machine) -> Json:
        self._may_edit(call, machine)
        if machine.owner != call.user:
            raise MaasError(409, "Cannot set workload annotation: it hasn't been acquired.")
        given = {name: values[-1] for name, values in call.form.items() if name != "op"}
        if not all(re.fullmatch(r"[\w.-]+", name) for name in given):
            raise MaasError(400, "Invalid character in key name")
        machine.annotations = {k: v for k, v in (machine.annotations | given).items() if v}
        return machine.view()

    def _deploy(self, call: Call, machine: Machine) -> Json:
        self._may_edit(call, machine)
        if machine.status not in (Status.READY, Status.ALLOCATED):
            message = f"Can't deploy a machine that is in the '{machine.status.label}' state"
            raise MaasError(409, message)
        series = last(call.form, "distro_series", "noble").removeprefix("ubuntu/")
        if series not in SERIES:
            choices = ", ".join(f"'ubuntu/{name}'" for name in SERIES)
            message = f"'{series}' is not a valid distro_series.  It should be one of: {choices}."
            raise MaasError(400, message, "distro_series")
        try:
            user_data = base64.b64decode(last(call.form, "user_data"))
        except ValueError as error:
            raise MaasError(500, str(error)) from error
        if machine.status == Status.READY:
            machine.acquire(call.user, last(call.form, "agent_name"), last(call.form, "comment"))
        machine.deploy(series, user_data)
        return machine.view()

    def _release(self, call: Call, machine: Machine) -> Json:
        self._may_edit(call, machine)
        if machine.status == Status.DISK_ERASING:
            message = f"Machine cannot be released in its current state ('{machine.status.label}')."
            raise MaasError(409, message)
        if machine.status not in (Status.READY, Status.RELEASING):
            machine.release(call.user, last(call.form, "comment"))
        return machine.view()

    def _power_off(self, call: Call, machine: Machine) -> Json:
        self._may_edit(call, machine)
        machine.powered = False
        machine.note("Powering off")
        return machine.view()

    def _events(self, call: Call) -> Json:
        level, limit = last(call.form, "level", "INFO"), int(last(call.form, "limit", "100"))
        if level not in LEVELS:
            raise MaasError(400, f"Unrecognised log level: {level}")
        if limit > 1000:
            raise MaasError(400, f"Requested number of events {limit} is greater than limit: 1000")
        wanted = LEVELS[LEVELS.index(level) :]
        events = [e for m in self._select(call) for e in m.events if e["level"] in wanted]
        events = sorted(events, key=lambda event: -event["id"])[: max(limit, 1)]
        return {"count": len(events), "events": events, "next_uri": None, "prev_uri": None}

    def _installation_log(self, call: Call, machine: Machine) -> Reply:
        if machine.installation_log is None:
            raise MaasError(404, "Not Found")
        return Reply(200, {"Content-Type": "application/binary"}, machine.installation_log.encode())

    def _report(self, request: Request) -> Reply:
        """A message from cloud-init, or from anything else that has a machine's token."""
        token = oauth_of(request).get("token")
        if not token:
            return Reply(401)
        try:
            message = json.loads(request.body.decode("ascii"))
        except ValueError as error:
            raise MaasError(400, "Status payload is not valid ASCII JSON") from error
        required = ("event_type", "origin", "name", "description")
        if missing := [name for name in required if name not in message]:
            raise MaasError(400, f"Missing parameter(s) {', '.join(missing)} in status message.")
        for machine in self.machines.values():
            if machine.token == token:
                self._keep(machine, message)
        return Reply(204)

    def _keep(self, machine: Machine, message: Json) -> None:
        failed = message.get("result") == "FAIL"
        installing = machine.status == Status.DEPLOYING
        text = f"'{message['origin']}' {message['description']}"
        if failed:
            kind = "Node installation failure" if installing else "Node post-installation failure"
            machine.note(kind, text, "ERROR")
        elif message["event_type"] == "start":
            machine.note("Node installation" if installing else "Node status event", text, "DEBUG")
        final = message["event_type"] == "finish" and "/" not in message["name"]
        if failed and final and installing:
            machine.fail()
