#!/bin/sh
# Keeps the agent running on a machine without systemd. Usage: keep-agent MACHINE
set -u
dir=${COVEN_ROOT:-}/var/lib/coven
logs=${COVEN_ROOT:-}/var/log/juju

if [ "${2:-}" != detached ]; then
    umask 022
    mkdir -p "$logs" && cd "$dir" || exit
    (umask 077 && : >>"$logs/machine-$1.log") || exit
    exec </dev/null >>"$logs/machine-$1.log" 2>&1
    # With `&`, every hook and workload would ignore SIGINT, so that is the second choice.
    setsid -f sh "$dir/keep-agent" "$1" detached && exit
    nohup sh "$dir/keep-agent" "$1" detached &
    exit
fi

exec 9>"$dir/keep-agent.lock"
if command -v flock >/dev/null; then
    flock -n 9 || exit 0
fi

set -- 0.2 0.5 1 2 5
while [ -x "$dir/coven-agent" ]; do
    began=$(date +%s)
    # The agent exits with 0 when its machine has been removed.
    "$dir/coven-agent" run 9>&- && exit
    echo "the agent exited with status $?, and will be started again"
    [ $(($(date +%s) - began)) -lt 10 ] || set -- 0.2 0.5 1 2 5
    sleep "$1" 9>&-
    [ $# -eq 1 ] || shift
done
