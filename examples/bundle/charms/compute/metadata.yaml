name: compute
summary: Stands for a compute node
description: Waits for an image service in its region.
series: [jammy, noble]
requires:
  image-service:
    interface: images
