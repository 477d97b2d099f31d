applications:
  db:
    charm: ./db
    num_units: 1
    trust: true
    resources: {schema: ./schema.sql}
    storage: {data: 1G}
    annotations: {gui-x: 10}
  web:
    charm: ./web
    num_units: 1
    expose: true
    constraints: mem=1G
    options: {title: Shop, ratio: 0.5}
  logs:
    charm: ./logs
relations:
  - [web, db]
  - [logs, web]
---
applications:
  db:
    offers:
      sql: {endpoints: [db], acl: {alice: consume}}
