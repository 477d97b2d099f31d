name: database
summary: Stands for a database
description: Tells its clients where it is, and counts its peers.
series: [jammy, noble]
provides:
  shared-db:
    interface: shared-db
peers:
  cluster:
    interface: database-cluster
