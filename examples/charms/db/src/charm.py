"""Keeps the database running, and tells related applications where it is."""

import database
import ops


class DatabaseCharm(ops.CharmBase):
    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        # `start` runs again after a reboot, and `update-status` revives a server that crashed.
        for event in (
            self.on.config_changed,
            self.on.start,
            self.on.update_status,
            self.on["database"].relation_joined,
        ):
            framework.observe(event, self.reconcile)
        framework.observe(self.on.stop, self.stop)
        # A unit that is removed before `start` gets no `stop`.
        framework.observe(self.on.remove, self.stop)

    def reconcile(self, _: ops.EventBase) -> None:
        binding = self.model.get_binding("database")
        assert binding is not None
        address = str(binding.network.bind_address)
        try:
            port = database.ensure_running(self.unit.name, address, int(self.config["port"]))
        except database.StartError as error:
            self.unit.set_ports()
            self.unit.status = ops.BlockedStatus(f"cannot listen on {address}: {error}")
            return
        host = str(binding.network.ingress_address)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        for relation in self.model.relations["database"]:
            relation.data[self.unit]["url"] = url
        self.unit.set_ports(port)
        self.unit.set_workload_version(database.VERSION)
        self.unit.status = ops.ActiveStatus(f"serving on port {port}")

    def stop(self, _: ops.EventBase) -> None:
        database.stop()
        self.unit.set_ports()


if __name__ == "__main__":
    ops.main(DatabaseCharm)
