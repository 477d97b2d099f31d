"""An ordinary charm on `ops` that does next to nothing, so that coven's share shows."""

import ops


class Talker(ops.CharmBase):
    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        framework.observe(self.on.start, self.start)
        for endpoint in ("in", "out"):
            framework.observe(self.on[endpoint].relation_joined, self.tell)
            framework.observe(self.on[endpoint].relation_changed, self.listen)

    def start(self, _: ops.StartEvent) -> None:
        self.unit.status = ops.ActiveStatus()

    def tell(self, event: ops.RelationJoinedEvent) -> None:
        event.relation.data[self.unit]["name"] = self.unit.name

    def listen(self, event: ops.RelationChangedEvent) -> None:
        if event.unit:
            self.unit.status = ops.ActiveStatus(event.relation.data[event.unit].get("name", ""))


if __name__ == "__main__":
    ops.main(Talker)
