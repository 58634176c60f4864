#!/usr/bin/env bash
# Runs a command where no packet can leave, and no process or mount can outlive it. For run.sh, which prepares the rest.
set -euo pipefail

# Inside the cache, because a node's disk is made of hard links to cached files.
BLACKSTART_RUN=$(mktemp -d "$BLACKSTART_CACHE/runs/blackstart-XXXXXX")
export BLACKSTART_RUN

clean_up() {
  local status=$? sandbox
  sandbox=$(jobs -pr)
  [[ -z $sandbox ]] || kill -KILL "$sandbox"
  # After an interrupt, a cgroup stays busy until the kernel has ended its processes.
  for _ in {1..50}; do
    find /sys/fs/cgroup -depth -type d -path "*/${BLACKSTART_RUN##*/}*" -delete 2>/dev/null && break
    sleep 0.1
  done
  rm -rf "$BLACKSTART_RUN/state"
  if ((status != 0)) && [[ -d $BLACKSTART_RUN/logs ]]; then
    echo "test:cluster: logs of every component and pod are in $BLACKSTART_RUN/logs" >&2
  else
    rm -rf "$BLACKSTART_RUN"
  fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# The shell stays as PID 1, to reap orphans. Under autogroup scheduling, a session gets as much processor time as a node's
# cgroup, so without its own a control plane would share that with every other sandbox's.
setpriv --pdeathsig KILL unshare --net --mount --pid --fork --mount-proc --kill-child \
  setsid bash -c 'mount -t tmpfs tmpfs /run && ip link set lo up && "$@"; exit' sealed "$@" <&0 &
wait $!
