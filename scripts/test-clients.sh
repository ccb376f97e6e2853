#!/usr/bin/env bash
# Usage: scripts/test-clients.sh [--server PROGRAM [--setting value ...]]
#
# Runs applications built on node-redis, ioredis, BullMQ, redis-py and Celery against a debug build
# with four shards and default settings. Needs Node.js 20.14 or later with npm, and Python 3.11 or
# later with venv. The libraries are installed into target/clients.
#
# --server runs the same tests against another program, which checks the tests themselves. It must
# take --port, --bind and --dir, and keep its data through a kill -9:
#
#   scripts/test-clients.sh --server target/peers/redis/bin/redis-server --appendonly yes
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

readonly SUITE_LIMIT_SECONDS=180 START_LIMIT_SECONDS=30 GRACE_SECONDS=5

target=${CARGO_TARGET_DIR:-$root/target}
[[ $target == /* ]] || target=$PWD/$target
tests=$root/tests/clients
libraries=$target/clients
server_pid='' suite_pid=''

# install_libraries FOLDER INSTALLER FILE...: copies the files that pin the libraries into a fresh
# folder and runs the installer there, unless that was done with the same files before.
install_libraries() {
    local folder=$libraries/$1 installer=$2 pins
    shift 2
    pins=$(cat "$@" | cksum)
    [[ -f $folder/pins && $(<"$folder/pins") == "$pins" ]] && return
    echo "Installing libraries into $folder"
    rm -rf "$folder"
    mkdir -p "$folder"
    cp "$@" "$folder"
    (cd "$folder" && "$installer") || fail "could not install the libraries"
    echo "$pins" >"$folder/pins"
}

install_for_node() {
    npm ci --ignore-scripts --no-audit --no-fund
}

install_for_python() {
    python3 -m venv . &&
        bin/python -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
}

listens() {
    (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Prints two ports. They lie above those of the Rust tests and below those of outgoing connections,
# so that neither is taken while its server restarts.
free_ports() {
    python3 - <<'PYTHON'
import random, socket

def is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True

ports = filter(is_free, random.sample(range(31_000, 32_768), 100))
print(next(ports), next(ports))
PYTHON
}

start_server() {
    mkdir "$scratch/data"
    "${server[@]}" --port "$SERVER_PORT" --bind 127.0.0.1 --dir "$scratch/data" \
        >"$scratch/log" 2>&1 &
    server_pid=$!
    local deadline=$((SECONDS + START_LIMIT_SECONDS))
    until listens "$SERVER_PORT"; do
        if ! kill -0 "$server_pid" 2>/dev/null || ((SECONDS > deadline)); then
            fail "the server did not start"
        fi
        sleep 0.05
    done
}

# `timeout` leads a process group, which holds the workers and servers that a suite starts.
end_suite() {
    [[ -z $suite_pid ]] || kill -KILL -- "-$suite_pid" 2>/dev/null || true
    suite_pid=''
}

run_suite() {
    local status=0
    # In the background, since bash runs no trap while it waits for a command in the foreground.
    timeout --verbose --kill-after "$GRACE_SECONDS" "$SUITE_LIMIT_SECONDS" "$@" &
    suite_pid=$!
    wait "$suite_pid" || status=$?
    end_suite
    return "$status"
}

clean_up() {
    local status=$?
    end_suite
    if [[ -n $server_pid ]]; then
        { kill -KILL "$server_pid" && wait "$server_pid"; } 2>/dev/null || true
        ((status == 0)) || { echo "The server's log:" && cat "$scratch/log"; } >&2
    fi
    rm -rf "$scratch"
}

case ${1-} in
'')
    cargo build --manifest-path "$root/Cargo.toml" --target-dir "$target" --package slotstream
    server=("$target/debug/slotstream" --shards 4)
    ;;
--server)
    server=("${@:2}")
    command -v "${2-}" >/dev/null || fail "--server needs a program that can be run, not '${2-}'"
    ;;
-h | --help) usage && exit ;;
*) fail "unknown option '$1'; see --help" ;;
esac

for program in node npm python3 timeout; do
    command -v "$program" >/dev/null || fail "this needs $program on the PATH"
done
install_libraries node install_for_node "$tests"/node/package{,-lock}.json
install_libraries python install_for_python "$tests/python/requirements.txt"

scratch=$(mktemp -d)
trap clean_up EXIT

# A test that kills a server starts its own: SERVER_COMMAND, a word on each line, on SPARE_PORT.
ports=$(free_ports)
export SERVER_PORT=${ports% *} SPARE_PORT=${ports#* }
SERVER_COMMAND=$(printf '%s\n' "${server[@]}")
export SERVER_COMMAND TMPDIR=$scratch
export NODE_PATH=$libraries/node/node_modules PYTHONDONTWRITEBYTECODE=1
start_server

# Tests empty the server, so they run one at a time.
failed=()
run_suite node --test --test-concurrency=1 --test-force-exit --test-reporter=spec \
    "$tests"/node/*.test.js || failed+=(Node.js)
run_suite "$libraries/python/bin/python" -m pytest --quiet --tb=short -p no:cacheprovider \
    "$tests/python" || failed+=(Python)
((${#failed[@]} == 0)) || fail "tests failed: ${failed[*]}"
