#!/bin/sh
# Starts the controller now and at every boot. Its systemd unit comes on standard input.
set -eu
root=${COVEN_ROOT:-}
home=$root/var/lib/coven-controller

mkdir -p "$root/etc/systemd/system"
cat >"$root/etc/systemd/system/coven-controller.service"
if [ -z "$root" ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    exec systemctl --quiet enable --now coven-controller.service
fi

cat >"$home/start" <<'START'
home=${COVEN_ROOT:-}/var/lib/coven-controller
export COVEN_CACHE="$home/cache"
exec setsid -f "$home/bin/coven" serve "$home/state" </dev/null >>"$home/controller.log" 2>&1
START
rc=$root/etc/rc.local
[ -s "$rc" ] || echo '#!/bin/sh' >"$rc"
# At the top, since the file often ends with `exit 0`.
sed -i --follow-symlinks "1a sh \"\${COVEN_ROOT:-}/var/lib/coven-controller/start\"" "$rc"
chmod +x "$rc"
exec sh "$home/start"
