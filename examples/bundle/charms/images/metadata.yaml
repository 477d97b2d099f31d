name: images
summary: Stands for an image service
description: Once it has a database and an identity service, it offers itself to compute nodes.
series: [jammy, noble]
requires:
  shared-db:
    interface: shared-db
  identity-service:
    interface: identity
provides:
  image-service:
    interface: images
