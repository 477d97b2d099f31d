name: identity
summary: Stands for an identity service
description: Once it has a database, it tells other services their region.
series: [jammy, noble]
requires:
  shared-db:
    interface: shared-db
provides:
  identity-service:
    interface: identity
