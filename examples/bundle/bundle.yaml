# The outline of a small cloud, written as bundles were before Juju 2. Its charms pass settings
# to each other and install nothing.
#
#     coven deploy ./examples/bundle
series: jammy
variables:
  region: &region RegionOne
machines:
  0: {}
  1: {}
  2: {}
  3: {}
services:
  database:
    charm: ./charms/database
    num_units: 1
    to: [0]
    options:
      schema-version: 1.10
    annotations:
      gui-x: 0
      gui-y: 250
  identity:
    charm: ./charms/identity
    num_units: 1
    to: [1]
    expose: true
    options:
      region: *region
  images:
    charm: ./charms/images
    num_units: 1
    to: [2]
  compute:
    charm: ./charms/compute
    num_units: 1
    to: [3]
    options:
      region: *region
relations:
  - ["identity:shared-db", "database:shared-db"]
  - ["images:shared-db", "database:shared-db"]
  - [images, identity]
  - [compute, images]
