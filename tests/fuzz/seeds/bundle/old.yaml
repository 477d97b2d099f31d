series: jammy
saas: {far: {url: "lab:admin/prod.db"}}
services:
  a: &a {charm: "cs:a-3", num_units: 1, to: zone=zone-a, storage: {data: 1G}, resources: {blob: 3}}
  b: {<<: *a, charm: b, revision: 7, to: [a], options: {title: "include-file://x"}}
relations: [[a, [b, far]]]
