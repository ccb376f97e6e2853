#!/usr/bin/env bash
# Installs the peers if needed, builds Slotstream and the benchmark, and runs it. See --help.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
manifest=(--manifest-path "$root/Cargo.toml")

# Asking for help or for the list needs neither the peers nor the server.
needs_servers=true
for argument in "$@"; do
    case $argument in -h | --help | --list) needs_servers=false ;; esac
done

if $needs_servers; then
    "$root/scripts/install-peers.sh" >&2
    cargo build --release "${manifest[@]}" --package slotstream
fi
exec cargo run --release "${manifest[@]}" --package slotstream-bench -- "$@"
