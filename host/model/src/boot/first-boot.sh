#!/bin/sh
# Fetches the agent from the first of the controller's addresses that answers, and starts it.
# `FirstBoot::script` puts the addresses in "$@" and sets these. `BootReport` reads what it says.
: "${enrolment:?}" "${ca_certificate?}" "${machine:?}" "${bearer:?}" "${url:?}" "${digests?}"
: "${report?}" "${unit:?}" "${keeper:?}"

set -fu
root=${COVEN_ROOT:-}
dir=$root/var/lib/coven
agent=$dir/coven-agent
per_boot=$root/var/lib/cloud/scripts/per-boot
reported='|'
verdicts=
trouble=
round=0

say() {
    line="coven-boot: $1"
    # In a subshell, since whoever read standard output may have gone.
    (printf '%s\n' "$line") 2>/dev/null
    if [ -z "$root" ]; then
        for console in /dev/console /dev/ttyS0; do
            [ -c "$console" ] && printf '%s\n' "$line" | timeout 2 tee "$console"
        done >/dev/null 2>&1
    fi
    case $reported in *"|$1|"*) return 0 ;; esac
    reported="$reported$1|"
    [ -z "$report" ] || timeout 10 sh -c "$report" coven-report "$line" >/dev/null 2>&1
    return 0
}

# Says what is wrong unless that was the last thing wrong, and fails.
complain() {
    [ "$trouble" = "$1" ] || say "$1"
    trouble=$1
    return 1
}

# Replaces the file $1 with the text $2, for its owner's eyes only.
save() {
    (umask 077 && printf '%s\n' "$2" >"$1.new") && mv -f "$1.new" "$1"
}

# Downloads the agent from the address $1, and prints the verdict on that address.
download() {
    # Only the verbose trace says why a connection failed. It holds the token, so stays in memory.
    trace=$(printf 'Authorization: Bearer %s\n' "$bearer" |
        LC_ALL=C curl -q -sSv --noproxy '*' --connect-to "::$1" --header @- \
            --cacert "$dir/ca.pem" --capath "$dir" \
            --connect-timeout 8 --speed-limit 1 --speed-time 30 \
            --write-out 'status=%{http_code};' --output "$agent.new" "$url$arch" 2>&1)
    case $?:$trace in
    0:*'status=200;'* | 23:*) echo reached ;;
    0:*) status=${trace##*status=} && echo "rejected with status ${status%%;*}" ;;
    6:*) echo 'DNS lookup failed' ;;
    7:*'onnection refused'*) echo refused ;;
    7:*'timed out'* | 28:*) echo 'timed out' ;;
    7:*) echo 'no route' ;;
    60:*'not yet valid'* | 60:*'has expired'*) echo 'clock is wrong' ;;
    35:*'reset by peer'* | 35:*SSL_ERROR_SYSCALL* | 35:*'unexpected eof'*) echo 'cut off' ;;
    35:* | 51:* | 60:* | 77:*) echo 'TLS failed' ;;
    *) echo 'cut off' ;;
    esac
}

# Installs the agent from the first address that serves the right one.
fetch() {
    command -v curl >/dev/null || complain 'agent not fetched: curl is not installed' || return
    before=$verdicts
    verdicts='|'
    # `coven add-relay` may write this file at any time.
    relays=$(cat "$dir/relays" 2>/dev/null)
    for address in $relays "$@"; do
        verdict=$(download "$address")
        verdicts="$verdicts$address $verdict|"
        case $before in *"|$address $verdict|"*) ;; *) say "$address $verdict" ;; esac
        [ "$verdict" = reached ] || continue
        if [ "$(sha256sum <"$agent.new")" = "$digest  -" ]; then
            chmod 755 "$agent.new" && mv -f "$agent.new" "$agent" && return
        fi
        complain 'agent not fetched: the download has the wrong digest, or did not fit on the disk'
    done
    rm -f "$agent.new"
    return 1
}

under_systemd() {
    printf '%s' "$unit" >/etc/systemd/system/coven-agent.service &&
        systemctl daemon-reload &&
        systemctl --quiet enable coven-agent.service &&
        systemctl restart coven-agent.service
}

under_keeper() {
    rc=$root/etc/rc.local
    save "$dir/keep-agent" "$keeper" && mkdir -p "$root/etc" || return
    [ -s "$rc" ] || echo '#!/bin/sh' >"$rc"
    # At the top, since the file often ends with `exit 0`.
    sed -i --follow-symlinks -e '\|/var/lib/coven/keep-agent|d' \
        -e "1a sh \"\${COVEN_ROOT:-}/var/lib/coven/keep-agent\" $machine" "$rc" &&
        chmod +x "$rc" &&
        sh "$dir/keep-agent" "$machine"
}

start() {
    # From 126 up, the status is the system's word that the binary cannot run here.
    why=$("$agent" --version 2>&1)
    status=$?
    if [ "$status" -lt 126 ]; then
        how=under_keeper
        [ -z "$root" ] && [ -d /run/systemd/system ] && how=under_systemd
        why=$("$how" 2>&1) && return
    fi
    complain "agent not started: $(printf '%s\n' "${why:-status $status}" | tail -n 1)"
}

attempt() {
    if [ "$fetched" = no ]; then
        fetch "$@" || return
        fetched=yes
        say 'agent fetched'
    fi
    start || return
    rm -f "$per_boot/coven"
    say 'agent started'
}

pause() {
    round=$((round + 1))
    set -- 0.2 0.4 0.8 1.5 3 6 10
    [ "$round" -le $# ] || round=$#
    shift $((round - 1))
    sleep "$1"
}

main() {
    umask 022
    say began
    arch=$(uname -m)
    digest=
    for entry in $digests; do
        [ "${entry%=*}" = "$arch" ] && digest=${entry#*=}
    done
    [ -n "$digest" ] || complain "agent not fetched: the controller has no agent for $arch" || return
    why=$({
        mkdir -p "$dir" && save "$dir/ca.pem" "$ca_certificate" &&
            save "$dir/enrolment.json" "$enrolment"
    } 2>&1) || complain "agent not fetched: $why" || return
    # cloud-init runs this once. Should the machine restart before it succeeds, it must run again.
    [ -d "$per_boot" ] && [ -f "$dir/first-boot" ] && ln -sf "$dir/first-boot" "$per_boot/coven"

    fetched=no
    deadline=$(($(date +%s) + ${COVEN_BOOT_PATIENCE:-60}))
    while [ "$(date +%s)" -lt "$deadline" ]; do
        attempt "$@" && return
        pause
    done
    [ -z "${COVEN_BOOT_GIVE_UP:-}" ] || return
    (
        trap : HUP
        until attempt "$@"; do pause; done
    ) &
}

main "$@" </dev/null
