import json
from pathlib import Path

import ops


class Witness(ops.CharmBase):
    stored = ops.StoredState()  # type: ignore[no-untyped-call]

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        self.stored.set_default(installs=0)
        framework.observe(self.on.install, self.install)
        framework.observe(self.on["data"].storage_attached, self.store)
        framework.observe(self.on.leader_elected, self.lead)
        framework.observe(self.on.collect_unit_status, self.report)

    def install(self, _: ops.EventBase) -> None:
        self.stored.installs += 1
        self.unit.set_ports(8080)

    def store(self, event: ops.StorageAttachedEvent) -> None:
        (event.storage.location / "id").write_text(event.storage.full_id)

    def lead(self, _: ops.EventBase) -> None:
        [ring] = self.model.relations["ring"]
        ring.data[self.app]["shared"] = "\U0001f600\nno"
        self.app.status = ops.ActiveStatus("leading")

    def report(self, event: ops.CollectStatusEvent) -> None:
        binding, ring = self.model.get_binding("db"), self.model.get_relation("ring")
        assert binding is not None
        remote = []
        for relation in self.model.relations["db"]:
            sides: list[ops.Application | ops.Unit] = [relation.app, *relation.units]
            remote += [(side.name, relation.data[side].get("from")) for side in sides]
        report = {
            "address": str(binding.network.bind_address),
            "app-status": self.app.status.message if self.unit.is_leader() else None,
            "cloud": self.model.get_cloud_spec().type,
            "installs": self.stored.installs,
            "peers": dict(ring.data[self.app]) if ring else None,
            "planned": self.app.planned_units(),
            "ports": [port.port for port in self.unit.opened_ports()],
            "remote": remote,
            "storage": [(it.location / "id").read_text() for it in self.model.storages["data"]],
        }
        Path(str(self.config["report"])).write_text(json.dumps(report))
        event.add_status(ops.ActiveStatus())


if __name__ == "__main__":
    # Its own state then goes through `state-get` and `state-set`.
    ops.main(Witness, use_juju_for_storage=True)
