"""Lets charmhelpers find `jujud` on a machine whose root is the directory $COVEN_ROOT.

It looks with `glob`, at a fixed path. Python imports this module as it starts.
"""

import glob
import os
from typing import Any

_glob = glob.glob


def _glob_under_root(pathname: Any, *args: Any, **options: Any) -> Any:
    if isinstance(pathname, str) and pathname.startswith("/var/lib/juju/"):
        pathname = glob.escape(os.environ.get("COVEN_ROOT", "")) + pathname
    return _glob(pathname, *args, **options)


glob.glob = _glob_under_root
