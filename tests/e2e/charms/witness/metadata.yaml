name: witness
summary: Reports what the ops library tells it
description: Writes a report after each hook.
requires:
  db:
    interface: sql
storage:
  data:
    type: filesystem
peers:
  ring:
    interface: ring
