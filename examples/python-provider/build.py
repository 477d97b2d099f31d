"""Builds the provider as a plugin. Usage: python build.py OUTPUT.wasm"""

import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent


def with_length(data: bytes) -> bytes:
    """WebAssembly puts a length in front, seven bits to a byte."""
    length, prefix = len(data), bytearray()
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + data


def build(output: Path) -> None:
    tool = Path(sysconfig.get_path("scripts"), "componentize-py")
    world = ["--wit-path", str(HERE / "wit"), "--world", "provider"]
    app = ["provider", "--python-path", str(HERE), "--output", str(output)]
    subprocess.run([str(tool), "--quiet", *world, "componentize", *app], check=True)

    # A custom section is a zero, then its name and contents. It may follow all the others.
    section = with_length(b"coven-manifest") + (HERE / "plugin.toml").read_bytes()
    with output.open("ab") as component:
        component.write(b"\0" + with_length(section))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build(Path(sys.argv[1]))
