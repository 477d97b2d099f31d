"""Makes plugins without compiling, by rewriting the manifest of the built-in `dev`."""

import hashlib
import subprocess
from pathlib import Path

from harness.client import REPOSITORY, Client
from harness.controller import Controller

DEV = REPOSITORY / "target/plugins/dev.wasm"
MANIFEST = (REPOSITORY / "plugins/dev/plugin.toml").read_bytes()


def variant(
    directory: Path, version: str, *, name: str = "acme", extra: str = "", auth: str = ""
) -> Path:
    """Writes NAME-VERSION.wasm. `extra` adds top-level keys, and `auth` replaces the auth type.

    The manifest keeps its length, so no section's size changes.
    """
    manifest = (
        f"name='{name}'\nversion='{version}'\ncloud-type='{name}'\n{extra}\n[[auth]]\n"
        + (auth or "type='empty'")
        + "\n"
    ).encode()
    component = DEV.read_bytes()
    assert component.count(MANIFEST) == 1, f"{DEV} is out of date"
    assert len(manifest) <= len(MANIFEST)
    path = directory / f"{name}-{version}.wasm"
    path.write_bytes(component.replace(MANIFEST, manifest.ljust(len(MANIFEST))))
    return path


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Key:
    """A new SSH key in a user's home."""

    def __init__(self, client: Client, name: str, passphrase: str = "") -> None:
        self.client = client
        self.private, self.public = client.home / name, client.home / f"{name}.pub"
        make = ["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-C", name, "-f"]
        subprocess.run([*make, self.private], check=True)
        listed = subprocess.check_output(["ssh-keygen", "-lf", self.public], text=True)
        self.fingerprint = listed.split()[1]

    def sign(self, plugin: Path) -> Path:
        self.client.run("plugin", "sign", plugin, "--key", self.private)
        return plugin


def cloud(socket: Path, kind: str = "acme") -> str:
    """Defines the cloud `lab`, at a dev cloud's socket."""
    return f"clouds: {{lab: {{type: {kind}, endpoint: 'unix://{socket}'}}}}"


def add_lab(controller: Controller, kind: str = "acme") -> None:
    """Adds the controller's own dev cloud again, as the cloud `lab` of another type."""
    definition = cloud(controller.dev_socket, kind)
    controller.client.run("add-cloud", "lab", "-f", "-", "-c", controller.name, stdin=definition)
