"""What a `Client`, whose home is empty, needs in order to compile a plugin."""

import os
import subprocess
from pathlib import Path

from harness.client import REPOSITORY
from harness.waiting import PATIENCE

# A first build compiles every dependency.
BUILD_PATIENCE = PATIENCE * 5


def environment() -> dict[str, str]:
    """Cargo's own home stays empty and it may not use the network, so it can fetch no crate."""
    rustc = subprocess.check_output([REPOSITORY / "scripts/wasm-rustc"], text=True)
    return {
        "CARGO_NET_OFFLINE": "true",
        "COVEN_WASM_RUSTC": rustc.strip(),
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    }
