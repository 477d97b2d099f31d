#!/bin/sh
# Stops the controller of this machine, and removes it.
set -eu
root=${COVEN_ROOT:-}
home=$root/var/lib/coven-controller

if [ -z "$root" ] && [ -d /run/systemd/system ]; then
    systemctl --quiet disable --now coven-controller.service || true
fi
# The file names a process only while that holds its lock.
if [ -e "$home/state/pid" ] && ! flock --shared --nonblock "$home/state/pid" true; then
    kill -KILL "$(cat "$home/state/pid")"
    flock --shared "$home/state/pid" true
fi
if grep -qs /var/lib/coven-controller/start "$root/etc/rc.local"; then
    sed -i --follow-symlinks '\|/var/lib/coven-controller/start|d' "$root/etc/rc.local"
fi
rm -f "$root/etc/systemd/system/coven-controller.service"
rm -rf "$root/var/lib/coven-controller"
