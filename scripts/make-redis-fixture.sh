#!/usr/bin/env bash
# Has a Redis or Valkey server write the files of one folder under tests/fixtures/redis.
set -euo pipefail

if (($# < 3)); then
    echo "Usage: $0 NAME SERVER CLI [MORE-COMMANDS]" >&2
    exit 2
fi
fixtures=$(cd "$(dirname "$0")/../tests/fixtures/redis" && pwd)
folder=$fixtures/$1
client=$3
scratch=$(mktemp -d)
cli() { "$client" -s "$scratch/socket" "$@"; }

mkdir "$folder"
"$2" --port 0 --unixsocket "$scratch/socket" --dir "$folder" --appendonly yes >"$scratch/log" &
server=$!
trap 'kill "$server"; wait "$server"; rm -r "$scratch"' EXIT
for _ in {1..100}; do
    [[ $(cli PING 2>&1) == PONG ]] && break
    sleep 0.1
done

# The first commands end up in the rewritten base, and the others in the increment.
cli <"$fixtures/first.txt" >/dev/null
cli BGREWRITEAOF >/dev/null
while [[ $(cli INFO persistence) == *aof_rewrite_in_progress:1* ]]; do sleep 0.1; done
cat "$fixtures/second.txt" "${@:4}" | cli >/dev/null
cli SAVE >/dev/null
