#!/bin/sh
# Removes the relay from this machine. It stops by itself once its files have gone.
set -eu
root=${COVEN_ROOT:-}
units=$root/etc/systemd/system

if [ -e "$units/coven-relay.service" ]; then
    rm -f "$units/coven-relay.service" "$units/multi-user.target.wants/coven-relay.service"
    systemctl daemon-reload || true
fi
if grep -qs /var/lib/coven-relay/start "$root/etc/rc.local"; then
    sed -i --follow-symlinks '\|/var/lib/coven-relay/start|d' "$root/etc/rc.local"
fi
rm -rf "$root/var/lib/coven-relay"
