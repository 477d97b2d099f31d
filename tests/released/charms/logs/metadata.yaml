name: logs
summary: A subordinate
subordinate: true
requires: {host: {interface: juju-info, scope: container}}
