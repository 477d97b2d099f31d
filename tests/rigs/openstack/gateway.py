"""One address for all the services, each under a path, as most real clouds have."""

from collections.abc import Mapping

from rigs.hop import Hop, forward
from rigs.rig import Reply, Request

PATHS = {"identity": "keystone", "image": "glance", "network": "neutron", "compute": "nova"}


class Gateway:
    """The catalog and links name whatever address the client used, so a proxy sees every call."""

    def __init__(self, host: str, urls: Mapping[str, str]) -> None:
        self._urls = urls
        self._issued: set[str] = set()
        self._expired: set[str] = set()
        self.hop = Hop(host, self._answer)

    def expire_tokens(self) -> None:
        """At once. The services would go on trusting a revoked token until their caches expire."""
        self._expired |= self._issued

    def _answer(self, request: Request) -> Reply:
        path, _, rest = request.target[1:].partition("/")
        if path not in PATHS:
            return Reply(404)
        headers = dict(request.headers)
        origin = f"http://{headers.pop('host')}"
        if headers.get("x-auth-token") in self._expired:
            headers["x-auth-token"] = "expired"
        onward = Request(request.method, f"/{rest}", headers, request.body)
        reply = forward(self._urls[PATHS[path]], onward)
        if token := reply.headers.get("X-Subject-Token"):
            self._issued.add(token)
        body = reply.body
        for path, service in PATHS.items():
            for end in '/"':
                inner, outer = f"{self._urls[service]}{end}", f"{origin}/{path}{end}"
                body = body.replace(inner.encode(), outer.encode())
        return Reply(reply.status, reply.headers, body)
