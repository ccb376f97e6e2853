# shellcheck shell=bash
# What the examples share: their options, `redis` and `check`. Source it; don't run it.

# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

port=7000
while (($# > 0)); do
    case $1 in
    --port) port=${2-} && require_number --port "$port" 1 65535 && shift 2 ;;
    -h | --help) usage && exit ;;
    *) fail "unknown option '$1'; see --help" ;;
    esac
done

redis_cli=${REDIS_CLI:-$(command -v redis-cli || echo "$peers/redis/bin/redis-cli")}
command -v "$redis_cli" >/dev/null ||
    fail "found no redis-cli: install it, set REDIS_CLI, or run scripts/install-peers.sh"

# Runs a command on whichever node owns its key, and prints the reply one value to a line.
redis() {
    local reply
    reply=$("$redis_cli" -c -e --raw -h 127.0.0.1 -p "$port" "$@" 2>&1) || fail "$1 failed: $reply"
    [[ -z $reply ]] || printf '%s\n' "$reply"
}

# check WHAT EXPECTED ACTUAL
check() {
    [[ $3 == "$2" ]] || fail "$1: expected '$2' but got '$3'"
    echo "ok: $1"
}

# Ends the background jobs of an example that fails or is interrupted.
end_jobs() {
    local pid
    for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
}
trap end_jobs EXIT

answer=$(redis PING 2>&1) || fail "${answer#*failed: }. scripts/cluster.sh start runs a cluster."
