"""What earlier releases stored in etcd and S3 still opens."""

import json
import lzma

import pytest

from harness import Model, eventually
from released import RELEASES, records
from rigs.ha.cluster import Cluster, Servers


@pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.directory.name)
def test_a_cluster_opens_whole(release, unchecked, tmp_path):
    site = release.install(unchecked, "cluster.tar.xz")
    dump = unchecked.data / "servers"
    with Servers(tmp_path) as servers:
        for pair in json.loads((dump / "etcd.json").read_text())["kvs"]:
            servers.etcd.put(pair["key"], pair["value"])
        for file in filter(lambda it: it.is_file(), (dump / "s3").rglob("*")):
            servers.s3.client().upload_file(str(file), "blobs", str(file.relative_to(dump / "s3")))
        file = site.directory / "state/cluster.json"
        membership = json.loads(file.read_text())
        membership["etcd"]["endpoints"] = servers.etcd.urls
        membership["blobs"]["endpoint"] = f"http://{servers.s3.address}"
        file.write_text(json.dumps(membership))

        site.start()
        shop = Model(site, "shop")
        eventually(lambda: shop.attempt("config", "web", "title").stdout == "Shop\n")
        old = json.loads(lzma.decompress((release / "cluster-records.json.xz").read_bytes()))
        records.assert_whole(old, records.read(Cluster(site).api(0)), *records.UNDER_WAY)
        shop.run("config", "web", "title=New")
        site.stop()
