#!/bin/sh
# Starts the relay now and at every boot.
set -eu
root=${COVEN_ROOT:-}
home=$root/var/lib/coven-relay

"$home/coven-agent" relay --check
if [ -z "$root" ] && [ -d /run/systemd/system ]; then
    cat >/etc/systemd/system/coven-relay.service <<'UNIT'
[Unit]
Description=coven relay
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=/var/lib/coven-relay/coven-agent relay
Restart=always
RestartSec=2
# The relay exits with 0 when it has been uninstalled.
RestartPreventExitStatus=0
NoNewPrivileges=yes
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
UNIT
    systemctl daemon-reload
    systemctl --quiet enable coven-relay.service
    exec systemctl restart coven-relay.service
fi

cat >"$home/start" <<'START'
cd "${COVEN_ROOT:-}/var/lib/coven-relay" || exit
exec setsid -f sh -c 'while [ -e relay.json ]; do ./coven-agent relay && exit; sleep 1; done' \
    </dev/null >>relay.log 2>&1
START
rc=$root/etc/rc.local
mkdir -p "$root/etc"
[ -s "$rc" ] || echo '#!/bin/sh' >"$rc"
# At the top, since the file often ends with `exit 0`.
sed -i --follow-symlinks "1a sh \"\${COVEN_ROOT:-}/var/lib/coven-relay/start\"" "$rc"
chmod +x "$rc"
exec sh "$home/start"
