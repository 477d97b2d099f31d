# Two applications in containers on different hosts, as OpenStack is laid out on MAAS.
# docs/containers.md says which clouds let such containers reach each other.
#
#     coven deploy ./examples/containers
default-base: ubuntu@24.04
machines:
  "0": {}
  "1": {}
applications:
  database:
    charm: ../bundle/charms/database
    num_units: 1
    to: ["lxd:0"]
    options:
      schema-version: "2"
  identity:
    charm: ../bundle/charms/identity
    num_units: 1
    to: ["lxd:1"]
relations:
  - ["identity:shared-db", "database:shared-db"]
