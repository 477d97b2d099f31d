"""The text of a `clouds.yaml` and a `credentials.yaml`, to give to `-f -`."""

from typing import Any

import yaml

# On a busy machine any endpoint can seem slow, so a snapshot leaves such warnings out.
TIMING = {r"! WARNING (the round trip|\S+ did not answer).*\n!   Next: .*\n": ""}


def clouds(**entries: dict[str, Any]) -> str:
    return yaml.safe_dump({"clouds": entries}, sort_keys=False)


def credentials(cloud: str, entries: dict[str, Any]) -> str:
    return yaml.safe_dump({"credentials": {cloud: entries}})
