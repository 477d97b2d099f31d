"""How MAAS reads a request: its OAuth header and its form."""

import email.parser
import email.policy
import re
from urllib.parse import parse_qs, unquote

from rigs.rig import Reply, Request
from rigs.web import json_reply

Form = dict[str, list[str]]


class MaasError(Exception):
    """A form's errors are JSON, by field. All others are plain text."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field

    def reply(self) -> Reply:
        if self.field:
            return json_reply({self.field: [str(self)]}, self.status)
        return Reply(self.status, {"Content-Type": "text/plain; charset=utf-8"}, str(self).encode())


def oauth_of(request: Request) -> dict[str, str]:
    header = request.headers.get("authorization", "")
    pairs = re.findall(r'oauth_(\w+)="([^"]*)"', header) if header.startswith("OAuth ") else []
    return {name: unquote(value) for name, value in pairs}


def form_of(request: Request) -> Form:
    kind = request.headers.get("content-type", "")
    if kind.startswith("application/x-www-form-urlencoded"):
        return parse_qs(request.body.decode(), keep_blank_values=True)
    form: Form = {}
    if kind.startswith("multipart/form-data"):
        text = f"Content-Type: {kind}\r\n\r\n".encode() + request.body
        for part in (
            email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(text).iter_parts()
        ):
            name = part.get_param("name", header="content-disposition")
            content = part.get_payload(decode=True)
            assert isinstance(content, bytes)
            form.setdefault(str(name), []).append(content.decode())
    return form


def last(form: Form, name: str, default: str = "") -> str:
    return form.get(name, [default])[-1]
