default-base: ubuntu@24.04
variables: {title: &title hello}
machines:
  "0": {constraints: mem=2G, annotations: {rack: a}}
  1: {series: noble}
applications:
  db:
    charm: postgresql
    channel: 14/stable
    num_units: 2
    to: ["0", "lxd:1"]
    options: {title: *title, port: 5432, ratio: 0.5}
    bindings: {"": alpha}
  web:
    charm: ch:web
    num_units: 3
    to: [db/0, "lxd:db/1", new]
    constraints: cores=1
    expose: true
    trust: true
    annotations: {gui-x: 1}
relations:
  - [web:backend, db:db]
---
applications:
  db:
    offers: {pg: {endpoints: [db]}}
    exposed-endpoints: {db: {expose-to-cidrs: [10.0.0.0/8]}}
    options: {port: null}
