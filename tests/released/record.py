"""Writes this version's directory: `make record-release`. It is run once, for each release."""

import io
import json
import lzma
import re
import shutil
import tarfile
from collections.abc import Iterable
from pathlib import Path

from harness import REPOSITORY, Client, Controller
from harness.api import Api
from harness.variants import variant
from released import AGENT, PASSPHRASE, Release, interface, records, site
from rigs.ha.cluster import Cluster, Servers

# They hold paths and process ids of the computer that recorded them, or can be made again.
LEFT_OUT = re.compile(
    r"(?<!audit)\.log$|/(logs|run|cache|tools|state\.replaced-[^/]*)(/|$)|\.sock$|/pid$"
)


def pack(archive: Path, root: Path, paths: Iterable[Path]) -> None:
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(each for top in paths for each in (top, *top.rglob("*"))):
            name = str(path.relative_to(root))
            if LEFT_OUT.search(name) or path.is_symlink() or not (path.is_file() or path.is_dir()):
                continue
            entry = tarfile.TarInfo(name)
            entry.mode, entry.mtime = path.stat().st_mode, int(path.stat().st_mtime)
            if path.is_dir():
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
                continue
            content = AGENT.encode() if path.name == "coven-agent" else path.read_bytes()
            assert bytes(REPOSITORY) not in content, f"{name} names this checkout"
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))


def save_records(path: Path, controller: Controller) -> records.Records:
    found = records.read(Api(controller, controller.account()["token"]))
    path.write_bytes(lzma.compress(json.dumps(found, indent=1).encode()))
    return found


def record_site(release: Release, coven: Client) -> Controller:
    plugin = variant(coven.home, "1.0.0", extra="constraints=['mem']")
    # The places of its panics name the mirror that its crates came from.
    mirror = rb"(?<=registry/src/)[\w.-]+"
    plugin.write_bytes(re.sub(mirror, lambda found: b"_" * len(found[0]), plugin.read_bytes()))
    shutil.copy(plugin, release / "plugin.wasm")
    controller = site.build(coven, plugin)
    (coven.home / "passphrase").write_text(PASSPHRASE)
    backup = ("--filename", release / "site.backup", "--passphrase-file", "passphrase")
    coven.run("create-backup", *backup)
    unused = records.unused_tables(save_records(release / "records.json.xz", controller))
    assert unused == {"registry nodes"}, f"site.py must make a record in each of {unused}"
    controller.stop()
    home = controller.directory
    pack(release / "client.tar.xz", coven.data, (it for it in coven.data.iterdir() if it.is_file()))
    pack(release / "controller.tar.xz", coven.data, set(home.iterdir()) - {home / "dev"})
    pack(release / "machines.tar.xz", coven.data, [home / "dev/machines"])
    return controller


def record_cluster(release: Release, controller: Controller) -> None:
    """The same controller, once it has moved to etcd and S3."""
    coven = controller.client
    controller.start()
    with Servers(coven.root / "servers") as servers:
        Cluster(controller).enable(servers)
        found = save_records(release / "cluster-records.json.xz", controller)
        assert not records.unused_tables(found)
        controller.stop()
        dump = coven.data / "servers"
        (dump / "s3").mkdir(parents=True)
        (dump / "etcd.json").write_text(
            servers.etcd.ctl("get", "--prefix", "/coven/", "-w", "json")
        )
        for key in servers.s3.objects():
            (dump / "s3" / key).parent.mkdir(parents=True, exist_ok=True)
            servers.s3.client().download_file("blobs", key, str(dump / "s3" / key))
    shutil.rmtree(controller.directory / "state/blobs")
    pack(release / "cluster.tar.xz", coven.data, [dump, controller.directory / "state"])


def main() -> None:
    coven = Client()
    try:
        release = Release(Path(__file__).with_name(coven.run("--version").stdout.split()[-1]))
        release.directory.mkdir()
        shutil.copy(REPOSITORY / "wit/provider.wit", release.directory)
        (release / "interface.txt").write_text("\n".join(sorted(interface.of(coven))) + "\n")
        record_cluster(release, record_site(release, coven))
    finally:
        coven.close(check=False)


if __name__ == "__main__":
    main()
