#!/usr/bin/env bash
# PID 1 of a test node, in namespaces of its own. Usage: node-init.sh DISK LOGS [KUBELET FLAGS...]
set -euo pipefail
disk=$1 logs=$2
shift 2

hostname "${disk##*/}"
hierarchies=$(awk '$3 ~ /^cgroup/ { print $3, $4, $2 }' /proc/mounts)
mount -t tmpfs tmpfs /run
mount --bind "$disk" /var/lib
mount --bind "$logs" /var/log

# Mounted again, these show the node's own interfaces, and its own cgroup as the root.
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r type options path; do
  mkdir -p "$path"
  mount -t "$type" -o "$options" "$type" "$path"
done <<<"$hierarchies"

# The kubelet sets these, and they are global to the machine. It gets copies.
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
  [[ -e /proc/sys/$setting ]] || continue
  cat "/proc/sys/$setting" >"/run/${setting##*/}"
  mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
done
mount --make-rshared /

containerd --config /var/lib/containerd.toml &>/var/log/containerd.log &
until [[ -S /run/containerd/containerd.sock ]]; do
  kill -0 $!
  sleep 0.05
done
# A kubelet whose Node is kept out for about 25 s exits with 255, and counts on systemd to start it again.
# Any other failure, such as for a wrong flag, ends the node.
while true; do
  kubelet "$@" &
  wait $! || (($? == 255))
  sleep 1
done
