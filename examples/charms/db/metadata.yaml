name: db
summary: A small SQLite database, served over HTTP
description: |
  Counts visits for the applications that it is related to, and tells each of them its URL.
  Each unit has a database of its own. It is an example of a charm on the `ops` library.
provides:
  database:
    interface: visits
