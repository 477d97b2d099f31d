#!/usr/bin/env python3
import json
import sys
from pathlib import Path

from charmhelpers.core import hookenv, unitdata

hooks = hookenv.Hooks()


def remember(key: str, value: object) -> None:
    store = unitdata.kv()
    store.set(key, [*store.get(key, []), value])
    store.flush()


def install() -> None:
    hookenv.log("installing", hookenv.INFO)
    hookenv.open_port(8080)
    hookenv.application_version_set("1.10")


def configure() -> None:
    config = hookenv.config()
    if config.changed("word"):
        remember("words", [config.previous("word"), config["word"]])
    if hookenv.is_leader():
        hookenv.leader_set(word=config["word"])
    hookenv.status_set("active", "ready")


def introduce() -> None:
    hookenv.relation_set(name=hookenv.local_unit(), notes="no\n007", gone=None)


def report() -> None:
    if hookenv.hook_name() == "db-relation-departed":
        remember("departed", hookenv.departing_unit())
    hookenv.cache.clear()
    seen = {
        "address": hookenv.network_get("db")["ingress-addresses"][0],
        "primary": hookenv.network_get_primary_address("cluster"),
        "private": hookenv.unit_private_ip(),
        "versions": [hookenv.has_juju_version(version) for version in ("2.4.0", "3.6", "4.0")],
        "leader": hookenv.leader_get(),
        "expected": list(hookenv.expected_peer_units()),
        "peers": [[it.get("name"), it.get("notes")] for it in hookenv.relations_of_type("cluster")],
        "urls": [it.get("url") for it in hookenv.relations_of_type("db")],
        "unknown": hookenv.relation_get(rid="db:99", unit="db/0"),
        "words": unitdata.kv().get("words"),
        "departed": unitdata.kv().get("departed"),
    }
    name = hookenv.local_unit().replace("/", "-")
    Path(hookenv.config("reports"), name).write_text(json.dumps(seen))


hooks.register("install", install)
hooks.register("config-changed", configure)
hooks.register("leader-elected", configure)
hooks.register("cluster-relation-joined", introduce)
try:
    hooks.execute(sys.argv)
except hookenv.UnregisteredHookError:
    hookenv.log(f"{hookenv.hook_name()} only updates the report", hookenv.DEBUG)
report()
