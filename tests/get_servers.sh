#!/bin/sh
# Install the real servers that the tests start, from conda-forge, Debian or Homebrew.
# Redis is required. Tests of the others are skipped where they cannot be had, except in CI.
set -u

have() { command -v "$1" >/dev/null; }

from_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return
    if [ -d .tools/conda ]; then verb=install; else verb=create; fi
    "$conda" $verb --yes --quiet --prefix "$PWD/.tools/conda" --override-channels -c conda-forge "$1"
}

from_debian() {
    have apt-get || return
    if [ "$(id -u)" = 0 ]; then root=env; else root=sudo; fi
    $root apt-get update -qq &&
        $root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"
}

from_brew() { have brew && brew install "$1"; }

have redis-server || from_debian redis-server || from_conda redis-server || from_brew redis
have valkey-server || from_conda valkey-server || from_brew valkey
have weed || from_conda seaweedfs || from_brew seaweedfs
have promtool || from_debian prometheus || from_brew prometheus

have redis-server || { echo "error: install redis-server; the tests need a real one" >&2; exit 1; }
