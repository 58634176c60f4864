#!/usr/bin/env bash
# Installs the programs that the test suites and benchmarks need. Does nothing when they are present.
#
#   scripts/install-tools.sh                     install
#   scripts/install-tools.sh --path tools        print the folder that holds kubectl, helm, kustomize, etcd and kube-*
#   scripts/install-tools.sh --path node24       print the folder that holds Node 24
#   scripts/install-tools.sh --path actionlint   print the folder that holds actionlint and shellcheck
#
# --path installs too. Progress goes to stderr, so PATH="$(scripts/install-tools.sh --path tools):$PATH" works.
set -euo pipefail

cache="${XDG_CACHE_HOME:-$HOME/.cache}/blackstart"
kubernetes=1.34.3
debian_packages=(
  buildah busybox-static conntrack containerd containernetworking-plugins haproxy iproute2 iptables nginx-light
  openssl prometheus runc util-linux
)

fail() {
  echo "install-tools: $*" >&2
  exit 1
}

install_debian_packages() {
  command -v dpkg-query >/dev/null || fail "this is not Debian. Run it on Debian 12, in a virtual machine if need be."
  local package missing=()
  for package in "${debian_packages[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || fail "installing ${missing[*]} needs root. Run this again as root."
  (
    # Debian starts a server as soon as it is installed, unless this hook refuses.
    hook=/usr/sbin/policy-rc.d
    if [[ -e $hook ]]; then
      mv "$hook" "$hook.blackstart"
      trap 'mv "$hook.blackstart" "$hook"' EXIT
    else
      trap 'rm "$hook"' EXIT
    fi
    printf '#!/bin/sh\nexit 101\n' >"$hook"
    chmod +x "$hook"
    apt-get update -qq &&
      DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
  ) || fail "apt could not install ${missing[*]}. Its output above says why."
}

# install_conda_packages FOLDER NAME[=VERSION]...
install_conda_packages() {
  local prefix="$cache/$1" spec complete=true
  shift
  for spec; do
    compgen -G "$prefix/conda-meta/${spec/=/-}[-.]*json" >/dev/null || complete=false
  done
  $complete && return
  command -v micromamba >/dev/null ||
    fail "micromamba is needed to install $* from conda-forge. Put it on the PATH and run this again."
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" ||
    fail "micromamba could not install $*. Its output above says why."
}

case "$*" in
  '' | '--path tools' | '--path node24' | '--path actionlint') ;;
  *) fail "unknown arguments '$*'. Give none, '--path tools', '--path node24' or '--path actionlint'." ;;
esac
[[ $(uname -s) == Linux ]] || fail "these programs need Linux, not $(uname -s). Use a Debian 12 virtual machine."

{
  install_debian_packages
  install_conda_packages tools kubernetes-{server,node,client}="$kubernetes" etcd kubernetes-helm kustomize
  install_conda_packages node24 nodejs=24
  install_conda_packages actionlint actionlint shellcheck
} >&2

if (($#)); then echo "$cache/$2/bin"; fi
