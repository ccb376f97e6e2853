#!/usr/bin/env bash
# Usage: scripts/install-peers.sh
#
# Installs the Redis and Valkey that the tests and the benchmark compare Slotstream with, into
# $SLOTSTREAM_PEERS or else target/peers. Does nothing if they are there.
#
# They come from conda-forge, so this needs micromamba, mamba or conda.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

readonly REDIS_VERSION=8.8.0 VALKEY_VERSION=9.1.0

case ${1-} in
'') ;;
-h | --help) usage && exit ;;
*) fail "unknown option '$1'; see --help" ;;
esac

# install_peer NAME VERSION. Each gets a folder of its own, since both provide a redis-server.
install_peer() {
    local prefix=$peers/$1 program=$1-server version=$2 found installer
    if found=$("$prefix/bin/$program" --version 2>/dev/null); then
        [[ $found == *"v=$version "* ]] ||
            fail "$prefix holds another version than $version; remove it and run this again"
        return
    fi
    installer=$(type -P micromamba || type -P mamba || type -P conda) ||
        fail "installing $program needs micromamba, mamba or conda on the PATH"
    echo "Installing $program $version into $prefix"
    "$installer" create --yes --quiet --prefix "$prefix" \
        --override-channels --channel conda-forge "$program=$version" ||
        fail "could not install $program; if $prefix is left over, remove it and try again"
    "$prefix/bin/$program" --version
}

# An installer takes a relative prefix for the name of an environment.
[[ $peers == /* ]] || peers=$PWD/$peers
install_peer redis "$REDIS_VERSION"
install_peer valkey "$VALKEY_VERSION"
