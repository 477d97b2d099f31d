clouds:
  lab: &lab
    type: openstack
    auth-types: [userpass, access-key]
    endpoint: https://keystone.example:5000/v3
    regions: {one: {endpoint: "https://one.example"}, two: {}}
    config: {network: 007, use-default-secgroup: yes}
  copy: {<<: *lab, description: "é \t \u0007"}
