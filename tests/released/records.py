"""Reads every record of a running controller, and compares two such readings."""

import http.client
import io
import json
import re
import struct
from collections.abc import Iterator
from typing import Any

from harness import REPOSITORY
from harness.api import Api

# By `OWNER TABLE/KEY`, where the owner is `registry` or a model's UUID.
Records = dict[str, Any]

# A controller drops these by their age.
EXPIRING = {"probes", "receipts", "uploads"}


def read(api: Api) -> Records:
    """Out of the stream of a backup, so they are as the controller understood them."""
    with api.send("POST", "/v1/create-backup") as tls:
        reply = http.client.HTTPResponse(tls)
        reply.begin()
        stream = io.BytesIO(reply.read())
    assert reply.status == 200, stream.getvalue()
    records = {}
    while (item := json.loads(stream.read(*struct.unpack(">I", stream.read(4))))) != "end":
        ((kind, fields),) = item.items()
        content = stream.read(fields.get("size", 0))
        if kind == "record":
            records[f"{fields['model'] or 'registry'} {fields['key']}"] = json.loads(content)
    return records


def table(key: str) -> str:
    return key.split(" ", 1)[1].partition("/")[0]


def unused_tables(records: Records) -> set[str]:
    """Of those that the source declares, as `OWNER TABLE`."""
    declared = set()
    for owner, file in (("model", "state/mod.rs"), ("registry", "registry/mod.rs")):
        source = (REPOSITORY / "host/model/src" / file).read_text()
        fields = source.partition("\nrecords! {")[2].partition("\n}")[0]
        declared |= {f"{owner} {name}" for name in re.findall(r"pub (\w+):", fields)}
    assert len(declared) > 50
    filled = (key for key, value in records.items() if value is not None or "/" in key)
    return declared - {
        f"{'registry' if key.startswith('registry ') else 'model'} {table(key)}" for key in filled
    }


def losses(old: Any, new: Any, at: str = "") -> Iterator[str]:
    """Whatever `old` has and `new` lacks, or has otherwise. `new` may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from losses(value, new[key], f"{at}.{key}")
            else:
                yield f"{at}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{at}[{index}]")
    elif old != new:
        yield f"{at} was {old!r}, and is {new!r}"


def assert_whole(old: Records, new: Records, *may_change: str) -> None:
    """Each pattern in `may_change` matches the place of something that is expected to."""
    lasting = {key: value for key, value in old.items() if table(key) not in EXPIRING}
    expected = re.compile("|".join((r"\.\S+ revision\.", *may_change)))
    lost = [loss for loss in losses(lasting, new) if not expected.search(loss)]
    assert not lost, "\n".join(lost)


# What a controller goes on with by itself: the retries of the site's unfinished work, and logins.
UNDER_WAY = (r" machines/\S+\.(attempt|setback)", r"\.last-login")
