name: drone
summary: Gives the swarm's units something to be
description: Its hooks never run.
provides:
  db:
    interface: sql
requires:
  backend:
    interface: sql
