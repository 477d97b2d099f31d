name: web
summary: A web page that counts its visitors in a database
description: |
  Learns the database's URL over a relation. It is an example of a charm in shell.
requires:
  database:
    interface: visits
    limit: 1
