#!/usr/bin/env bash
# Usage: scripts/test-peers.sh
#
# Runs the tests that need a real Redis and its tools, then a smoke run of the benchmark. Installs
# Redis and Valkey first if they are missing; see scripts/install-peers.sh.
#
# Set DIFFERENTIAL_SEEDS=100..200 to compare with Redis on other seeds.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

case ${1-} in
'') ;;
-h | --help) usage && exit ;;
*) fail "unknown option '$1'; see --help" ;;
esac

"$root/scripts/install-peers.sh"
# Tests run in another folder, where a relative path would lead nowhere.
SLOTSTREAM_PEERS=$(cd "$peers" && pwd)
export SLOTSTREAM_PEERS

cd "$root"
cargo test --package slotstream --features peer-tests --test peers
# A smoke run's figures mean nothing, so the debug build that the tests made will do.
cargo run --package slotstream-bench -- --quick
