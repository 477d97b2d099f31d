name: db
summary: Uses every hook tool that leaves a record
provides: {db: sql}
peers: {ring: ring}
storage: {data: {type: filesystem}}
resources: {schema: {type: file, filename: schema.sql}}
