"""Microsoft Entra's token endpoint, Resource Manager and a console's blob, on one port."""

import json
import re
import secrets
import threading
import uuid
from urllib.parse import parse_qs, urlencode

from rigs.azure.compute import LOCATION, Compute, skus
from rigs.azure.network import Network
from rigs.azure.store import (
    GROUP,
    INTERFACE,
    MACHINE,
    NETWORK,
    PUBLIC_IP,
    SECURITY_GROUP,
    ArmError,
    Json,
    Store,
    set_state,
    state_of,
)
from rigs.rig import Addresses, Reply, Request
from rigs.web import Exchange, json_reply, path_of, query_of

SKUS = "Microsoft.Compute/skus"
TAGS = "/providers/Microsoft.Resources/tags/default"
VERSIONS = {
    GROUP: "2025-04-01",
    SKUS: "2021-07-01",
    MACHINE: "2024-11-01",
    **dict.fromkeys((INTERFACE, PUBLIC_IP, NETWORK, SECURITY_GROUP), "2024-07-01"),
}
ROUTE = re.compile(
    r"/subscriptions/(?P<subscription>[^/]+)(?:/resourcegroups(?:/(?P<group>[^/]+))?)?"
    r"(?:/providers/(?P<kind>[^/]+/[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<action>[^/]+))?)?)?",
    re.IGNORECASE,
)
PAGE = 3
"""Far less than Azure's, so that small tests page."""


def parameter(request: Request, name: str) -> str | None:
    return next(iter(query_of(request).get(name, [])), None)


def origin(request: Request) -> str:
    return f"http://{request.headers['host']}"


def page(request: Request, items: list[Json]) -> Reply:
    def mark(item: Json) -> str:
        return str(item.get("id", item["name"])).lower()

    after = parameter(request, "$skiptoken") or ""
    items = sorted((item for item in items if mark(item) > after), key=mark)
    listing: Json = {"value": items[:PAGE]}
    if items[PAGE:]:
        query = urlencode(query_of(request) | {"$skiptoken": [mark(items[PAGE - 1])]}, True)
        listing["nextLink"] = f"{origin(request)}{path_of(request)}?{query}"
    return json_reply(listing)


def shouting(machine: Json) -> Json:
    """A subscription's listing of machines has their groups' names in upper case."""
    parts = machine["id"].split("/")
    return machine | {"id": "/".join([*parts[:4], parts[4].upper(), *parts[5:]])}


def check_version(request: Request, kind: str) -> None:
    version = parameter(request, "api-version")
    if version is None:
        message = "The api-version query parameter (?api-version=) is required for all requests."
        raise ArmError(400, "MissingApiVersionParameter", message)
    if version != VERSIONS[kind]:
        message = f"No registered resource provider found for API version '{version}' and '{kind}'."
        raise ArmError(400, "NoRegisteredProviderFound", message)


def described(request: Request, id: str, kind: str) -> Json:
    """The resource in a PUT."""
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise ArmError(415, "UnsupportedMediaType", "Only 'application/json' is supported.")
    body: Json = json.loads(request.body)
    if "location" not in body:
        raise ArmError(400, "LocationRequired", "The location property is required.")
    if body["location"] != LOCATION:
        message = f"The provided location '{body['location']}' is not available."
        raise ArmError(400, "LocationNotAvailableForResourceType", message)
    name = id.rpartition("/")[2]
    if len(name) > {MACHINE: 64, GROUP: 90}.get(kind, 80) or not re.fullmatch(r"[\w.-]*\w", name):
        raise ArmError(400, "InvalidResourceName", f"Resource name {name} is invalid.")
    if any(re.search(r"[<>%&\\?/]", tag) for tag in body.get("tags", {})):
        raise ArmError(400, "InvalidTagNameCharacters", "A tag name has a reserved character.")
    return {"properties": {}} | body | {"id": id, "name": name, "type": kind}


class Azure:
    def __init__(self, addresses: Addresses) -> None:
        self.tenant, self.subscription, self.client = (str(uuid.uuid4()) for _ in range(3))
        self.secret = f"8Q~{secrets.token_urlsafe(24)}+&="
        self.tokens: set[str] = set()
        self.store = Store()
        self.compute = Compute(self.store)
        self.network = Network(self.store, addresses)
        self.exchanges: list[Exchange] = []
        """Those with Resource Manager."""
        self.lock = threading.RLock()
        self._signature = secrets.token_hex(16)

    def group_id(self, name: str) -> str:
        return f"/subscriptions/{self.subscription}/resourceGroups/{name}"

    def handle(self, request: Request) -> Reply:
        with self.lock:
            self.store.settle()
            path = path_of(request)
            if request.method == "POST" and path.endswith("/oauth2/v2.0/token"):
                return self._log_in(request)
            if path.startswith("/bootdiagnostics/"):
                return self._console(request)
            try:
                self._authenticate(request)
                reply = self._route(request)
            except ArmError as error:
                reply = error.reply()
            except (KeyError, TypeError, ValueError) as error:
                reply = ArmError(400, "InvalidRequestContent", repr(error)).reply()
            if path.startswith("/subscriptions/"):
                self.exchanges.append(Exchange(request, reply))
            return reply

    def _log_in(self, request: Request) -> Reply:
        form = {name: values[0] for name, values in parse_qs(request.body.decode()).items()}
        form["tenant"] = path_of(request).split("/")[1]
        scope = f"{origin(request)}/.default"
        for name, right, status, error, words in (
            ("tenant", self.tenant, 400, "invalid_request", "90002: Tenant not found."),
            (
                "grant_type",
                "client_credentials",
                400,
                "unsupported_grant_type",
                "70003: Bad grant.",
            ),
            ("client_id", self.client, 400, "unauthorized_client", "700016: No such application."),
            (
                "client_secret",
                self.secret,
                401,
                "invalid_client",
                "7000215: Invalid client secret.",
            ),
            ("scope", scope, 400, "invalid_scope", "70011: The scope is not valid."),
        ):
            if form.get(name) != right:
                return json_reply({"error": error, "error_description": f"AADSTS{words}"}, status)
        self.tokens.add(token := secrets.token_urlsafe(48))
        return json_reply({"token_type": "Bearer", "expires_in": 3599, "access_token": token})

    def _authenticate(self, request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme != "Bearer":
            raise ArmError(401, "AuthenticationFailed", "The 'Authorization' header is missing.")
        if token not in self.tokens:
            raise ArmError(401, "ExpiredAuthenticationToken", "The access token has expired.")

    def _console(self, request: Request) -> Reply:
        if parameter(request, "sig") != self._signature:
            return Reply(403, body=b"<Error><Code>AuthenticationFailed</Code></Error>")
        text = self.compute.guests[path_of(request).split("/")[2]].console.encode()
        if not text:
            return Reply(404, body=b"<Error><Code>BlobNotFound</Code></Error>")
        return Reply(200, body=text + bytes(-len(text) % 512))

    def _route(self, request: Request) -> Reply:
        path = path_of(request)
        if request.method == "PATCH" and path.endswith(TAGS):
            return self._merge_tags(request, self._existing(path.removesuffix(TAGS)))
        route = ROUTE.fullmatch(path)
        kinds = {kind.lower(): kind for kind in VERSIONS}
        kind = kinds.get((route["kind"] or GROUP).lower()) if route else None
        if route is None or kind is None:
            raise ArmError(404, "InvalidResourceType", f"No resource type was found for {path}.")
        if route["subscription"] != self.subscription:
            message = f"The subscription '{route['subscription']}' could not be found."
            raise ArmError(404, "SubscriptionNotFound", message)
        check_version(request, kind)

        scope = self.group_id(route["group"]) if route["group"] else ""
        group = self.store.get(scope)
        if scope and request.method == "PUT" and group and state_of(group) == "Deleting":
            message = f"The resource group '{route['group']}' is in deprovisioning state."
            raise ArmError(409, "ResourceGroupBeingDeleted", message)
        if scope and not group and (request.method, kind) != ("PUT", GROUP):
            message = f"Resource group '{route['group']}' could not be found."
            raise ArmError(404, "ResourceGroupNotFound", message)
        if scope and kind == GROUP:
            return self._group(request, scope)
        if scope and route["name"]:
            id = f"{scope}/providers/{kind}/{route['name']}"
            return self._resource(request, id, kind, route["action"])
        if request.method != "GET":
            raise ArmError(405, "MethodNotAllowed", f"{request.method} is not allowed here.")
        return page(request, self._list(request, kind, scope))

    def _existing(self, id: str) -> Json:
        if resource := self.store.get(id):
            return resource
        raise ArmError(404, "ResourceNotFound", f"The Resource '{id}' was not found.")

    def _list(self, request: Request, kind: str, scope: str) -> list[Json]:
        if kind == SKUS:
            here = parameter(request, "$filter") in (None, f"location eq '{LOCATION}'")
            return skus() if here else []
        items = self.store.all(kind, scope)
        if kind == MACHINE and parameter(request, "$expand"):
            raise ArmError(400, "BadRequest", "Expand Instance View needs a scale set's filter.")
        if kind != MACHINE or scope:
            return items
        if parameter(request, "statusOnly") == "true":
            items = [self.compute.status_only(each) for each in items]
        return [shouting(each) for each in items]

    def _group(self, request: Request, id: str) -> Reply:
        def finish() -> None:
            for each in self.store.all(under=id):
                self.store.remove(each["id"])
            self.store.remove(id)

        if request.method == "PUT":
            status = 200 if self.store.get(id) else 201
            set_state(group := described(request, id, GROUP), "Succeeded")
            self.store.add(group)
            return json_reply(group, status)
        if request.method == "DELETE":
            set_state(self._existing(id), "Deleting")
            self.store.later(finish)
            return Reply(202)
        return json_reply(self._existing(id))

    def _resource(self, request: Request, id: str, kind: str, action: str | None) -> Reply:
        provider = self.compute if kind == MACHINE else self.network
        old = self.store.get(id)
        match request.method, action:
            case "GET", None if kind == MACHINE and parameter(request, "$expand") == "instanceView":
                return json_reply(self.compute.with_view(self._existing(id)))
            case "GET", None:
                return json_reply(self._existing(id))
            case "PUT", None:
                if request.headers.get("if-match") not in (None, (old or {}).get("etag")):
                    raise ArmError(412, "PreconditionFailed", "Precondition failed.")
                made = provider.put(described(request, id, kind), old)
                return json_reply(made, 200 if old else 201)
            case "DELETE", None:
                if old:
                    provider.delete(old)
                return Reply(202 if old else 204)
            case "POST", "retrieveBootDiagnosticsData" if kind == MACHINE:
                properties = self._existing(id)["properties"]
                if (
                    not properties.get("diagnosticsProfile", {})
                    .get("bootDiagnostics", {})
                    .get("enabled")
                ):
                    raise ArmError(409, "OperationNotAllowed", "Boot diagnostics is not enabled.")
                blob = f"{origin(request)}/bootdiagnostics/{properties['vmId']}/serialconsole.log"
                return json_reply({"serialConsoleLogBlobUri": f"{blob}?sig={self._signature}"})
        raise ArmError(405, "MethodNotAllowed", f"{request.method} is not allowed here.")

    def _merge_tags(self, request: Request, resource: Json) -> Reply:
        check_version(request, GROUP)
        body = json.loads(request.body)
        if body["operation"] != "Merge":
            raise ArmError(501, "NotImplemented", "The simulator only merges tags.")
        resource.setdefault("tags", {}).update(body["properties"]["tags"])
        return json_reply({"name": "default", "properties": {"tags": resource["tags"]}})
