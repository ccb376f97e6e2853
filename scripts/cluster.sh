#!/usr/bin/env bash
# Usage: scripts/cluster.sh start [--nodes 3] [--base-port 7000] [--dir DIR]
#        scripts/cluster.sh status [--dir DIR]
#        scripts/cluster.sh stop [--dir DIR]
#
# Runs a Slotstream cluster on 127.0.0.1.
#
#   start    Builds the server if needed, starts the nodes and returns once they all serve.
#   status   Shows each node. Fails unless they all serve.
#   stop     Ends the nodes that start started. Their data stays for the next start.
#
#   --nodes N       How many nodes share the slots
#   --base-port P   The first node's port; the others count up from it
#   --dir DIR       Holds the slot map and each node's folder and log [.cluster in the checkout]
#
# Once DIR holds data, --nodes and --base-port default to what they were, and can't change.
# Set SLOTSTREAM_BIN to run that binary instead of building one.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/lib/common.sh"

readonly SLOTS=16384 MAX_NODES=100 MAX_PORT=55535 # a node's bus port is 10000 higher
readonly START_TIMEOUT_SECONDS=60 STOP_TIMEOUT_SECONDS=30 REPLY_TIMEOUT_SECONDS=2

# A node is recorded in DIR/PORT.pid as its pid and its start time. Pids are reused; the pair isn't.
start_time() {
    local stat fields
    if [[ -r /proc/self/stat ]]; then
        { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
        read -ra fields <<<"${stat##*) }"
        [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
    else
        LC_ALL=C TZ=UTC ps -o lstart= -p "$1"
    fi
}

# Prints the pid of the node on a port, if the process that was started is still running.
node_pid() {
    local pid started now
    read -r pid started <"$dir/$1.pid" && now=$(start_time "$pid") || return 1
    read -r now <<<"$now"
    [[ $now == "$started" ]] && echo "$pid"
}

recorded_ports() {
    local file
    for file in "$dir"/*.pid; do
        file=${file##*/}
        if [[ $file =~ ^[0-9]+\.pid$ ]]; then echo "${file%.pid}"; fi
    done | sort -n
}

running_ports() {
    local port
    for port in $(recorded_ports); do
        if node_pid "$port" >/dev/null; then echo "$port"; fi
    done
}

# ask PORT COMMAND NAME prints one value from a reply of "name:value" lines.
ask() (
    exec 3<>"/dev/tcp/127.0.0.1/$1" || exit
    printf '%s\r\nQUIT\r\n' "$2" >&3
    while IFS=$':\r' read -r -t "$REPLY_TIMEOUT_SECONDS" name value _ <&3; do
        if [[ $name == "$3" ]]; then echo "$value" && exit; fi
    done
    exit 1
) 2>/dev/null

is_taken() {
    (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Prints "ok" only if it is our own process that answers on the port, and it serves.
node_state() {
    local pid
    if ! pid=$(node_pid "$1"); then
        echo stopped
    elif [[ $(ask "$1" 'INFO server' process_id) != "$pid" ]]; then
        echo unresponsive
    elif [[ $(ask "$1" 'INFO persistence' loading) == 1 ]]; then
        echo loading
    else
        ask "$1" 'CLUSTER INFO' cluster_state || echo unresponsive
    fi
}

locate_binary() {
    binary=${SLOTSTREAM_BIN-}
    if [[ -z $binary ]]; then
        command -v cargo >/dev/null || fail "building needs cargo; install Rust, or set SLOTSTREAM_BIN"
        local target=${CARGO_TARGET_DIR:-$root/target}
        cargo build --release --manifest-path "$root/Cargo.toml" --target-dir "$target" \
            --package slotstream || fail "the build failed"
        binary=$target/release/slotstream
    fi
    command -v "$binary" >/dev/null || fail "cannot run $binary"
}

# Each range ends at its share of the slots, rounded, as with redis-cli --cluster create.
slot_map() {
    local index first=0 next
    echo "# Written by scripts/cluster.sh: each node's address, then its slots."
    for ((index = 0; index < nodes; index++)); do
        next=$(((2 * SLOTS * (index + 1) + nodes) / (2 * nodes)))
        echo "127.0.0.1:$((base_port + index)) $first-$((next - 1))"
        first=$next
    done
}

launch() {
    mkdir -p "$dir/$1"
    # Job control gives the node a process group of its own, out of reach of this terminal's signals.
    set -m
    "$binary" --port "$1" --bind 127.0.0.1 --dir "$dir/$1" --cluster-enabled yes \
        --cluster-slot-map "$dir/slots.conf" </dev/null >>"$dir/$1.log" 2>&1 &
    set +m
    echo "$! $(start_time $!)" >"$dir/$1.pid"
    disown
}

fail_with_log() {
    fail "the node on port $1 $2. The end of $dir/$1.log:"$'\n'"$(tail "$dir/$1.log")"
}

# Looks at every node in each pass, since one that has died may keep the others from serving.
await_nodes() {
    local port awaited deadline=$((SECONDS + START_TIMEOUT_SECONDS))
    while true; do
        awaited=''
        for port in $(recorded_ports); do
            case $(node_state "$port") in
            ok) ;;
            stopped) fail_with_log "$port" "ended at start" ;;
            loading) awaited=$port deadline=$((SECONDS + START_TIMEOUT_SECONDS)) ;;
            *) awaited=$port ;;
            esac
        done
        [[ -n $awaited ]] || return 0
        ((SECONDS <= deadline)) ||
            fail_with_log "$awaited" "is not serving after $START_TIMEOUT_SECONDS seconds"
        sleep 0.05
    done
}

end_nodes() {
    local port pid deadline=$((SECONDS + STOP_TIMEOUT_SECONDS))
    for port in $(recorded_ports); do
        if pid=$(node_pid "$port"); then kill "$pid" || true; fi
    done
    for port in $(recorded_ports); do
        while pid=$(node_pid "$port"); do
            if ((SECONDS > deadline)); then
                echo "The node on port $port is still running; killing it." >&2
                kill -KILL "$pid" || fail "cannot end process $pid"
            fi
            sleep 0.05
        done
        rm -f "$dir/$port.pid"
    done
}

refuse_second_start() {
    [[ -z $(running_ports) ]] || fail "a cluster is already running in $dir; stop it first"
}

# A node's keys belong to its slots, and its folder to its port, so another layout would strand them.
choose_layout() {
    local ports=()
    if [[ -f $dir/slots.conf && -n $(find "$dir/" -maxdepth 2 -name manifest) ]]; then
        read -ra ports <<<"$(sed -n 's/^127\.0\.0\.1:\([0-9]*\) .*/\1/p' "$dir/slots.conf" | xargs)"
    fi
    if ((${#ports[@]} == 0)); then
        nodes=${nodes:-3} base_port=${base_port:-7000}
    elif [[ ${nodes:=${#ports[@]}}:${base_port:=${ports[0]}} != "${#ports[@]}:${ports[0]}" ]]; then
        fail "$dir holds the data of a cluster with --nodes ${#ports[@]} --base-port ${ports[0]}," \
            "whose keys another layout would strand; choose another --dir, or delete this one"
    fi
}

start() {
    local port ports=()
    refuse_second_start
    choose_layout
    require_number --nodes "$nodes" 1 "$MAX_NODES"
    require_number --base-port "$base_port" 1 $((MAX_PORT - nodes + 1))
    for ((port = base_port; port < base_port + nodes; port++)); do
        if is_taken "$port"; then fail "port $port is in use; choose others with --base-port"; fi
        ports+=("$port")
    done
    locate_binary

    mkdir -p "$dir"
    # Two starts at once would overwrite each other's records.
    mkdir "$dir/starting" 2>/dev/null ||
        fail "another start is under way; if not, remove $dir/starting"
    trap 'rmdir "$dir/starting"' EXIT
    refuse_second_start
    end_nodes # only forgets those that ended by themselves

    trap 'end_nodes; rmdir "$dir/starting"' EXIT
    slot_map >"$dir/slots.conf"
    for port in "${ports[@]}"; do launch "$port"; done
    await_nodes
    status
    trap 'rmdir "$dir/starting"' EXIT
    echo "The cluster serves. Try: redis-cli -c -p $base_port"
}

status() {
    local port state slots all_serve=true
    [[ -n $(recorded_ports) ]] || fail "no cluster is running in $dir"
    for port in $(recorded_ports); do
        state=$(node_state "$port")
        [[ $state == ok ]] || all_serve=false
        slots=$(sed -n "s/^127\.0\.0\.1:$port //p" "$dir/slots.conf")
        printf '127.0.0.1:%s  slots %-11s  pid %s  %s\n' \
            "$port" "$slots" "$(node_pid "$port" || echo -)" "$state"
    done
    $all_serve || fail "not every node serves; the logs are in $dir"
}

stop() {
    local running
    running=$(running_ports)
    end_nodes
    if [[ -n $running ]]; then
        echo "The cluster has stopped."
    else
        echo "No cluster was running in $dir."
    fi
}

action='' nodes='' base_port='' dir=$root/.cluster
while (($# > 0)); do
    case $action:$1 in
    *:-h | *:--help) usage && exit ;;
    :start | :status | :stop) action=$1 && shift && continue ;;
    start:--nodes) nodes=${2-} ;;
    start:--base-port) base_port=${2-} ;;
    ?*:--dir) dir=${2-} ;;
    *) fail "unexpected '$1'; see --help" ;;
    esac
    [[ -n ${2-} ]] || fail "$1 needs a value"
    shift 2
done
[[ $dir == /* ]] || dir=$PWD/$dir

case $action in
start) start ;;
status) status ;;
stop) stop ;;
*) usage >&2 && exit 2 ;;
esac
