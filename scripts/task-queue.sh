#!/usr/bin/env bash
# Usage: scripts/task-queue.sh [--port 7000]
#
# A task queue: a producer adds tasks to a stream, and three workers share them as a consumer
# group. One worker dies with a task in hand, and another claims it. Fails unless every task is
# completed exactly once.
#
# Needs a running cluster (scripts/cluster.sh start) and redis-cli: $REDIS_CLI, the one on the PATH
# or the one from scripts/install-peers.sh. Replaces the keys example:tasks and example:completed.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/lib/example.sh" # `redis` is `redis-cli -c`

readonly QUEUE=example:tasks COMPLETED=example:completed GROUP=workers
readonly TASKS=12 ABANDONED_AFTER_MS=2000 TIMEOUT_SECONDS=30

produce() {
    for ((photo = 1; photo <= TASKS; photo++)); do
        id=$(redis XADD "$QUEUE" '*' resize "photo-$photo.jpg")
        echo "producer  adds     photo-$photo.jpg as $id"
    done
}

# take WORKER BLOCK_MS waits for a new task and prints "ID FILE". The task is then pending: it
# belongs to this worker until it is acknowledged or claimed.
take() {
    redis XREADGROUP GROUP "$GROUP" "$1" COUNT 1 BLOCK "$2" STREAMS "$QUEUE" '>' | id_and_file
}

# claim WORKER takes over a task that has been pending for too long, and prints "ID FILE".
claim() {
    redis XAUTOCLAIM "$QUEUE" "$GROUP" "$1" "$ABANDONED_AFTER_MS" 0 COUNT 1 | id_and_file
}

# Both replies have the entry's ID on their second line, and its value on the fourth.
id_and_file() {
    awk 'NR == 2 { id = $0 } NR == 4 { print id, $0 }'
}

finish() {
    local worker=$1 id=${2% *} file=${2#* }
    redis XADD "$COMPLETED" '*' file "$file" >/dev/null # the work itself
    redis XACK "$QUEUE" "$GROUP" "$id" >/dev/null
    echo "$worker  finishes $file"
}

work() {
    local worker=$1 task
    while (($(redis XLEN "$COMPLETED") < TASKS && SECONDS < TIMEOUT_SECONDS)); do
        task=$(take "$worker" 200)
        if [[ -z $task ]]; then
            task=$(claim "$worker")
            [[ -n $task ]] || continue
            echo "$worker  claims   ${task#* }, which was abandoned"
        fi
        finish "$worker" "$task"
    done
}

take_and_die() {
    local task
    task=$(take "$1" $((TIMEOUT_SECONDS * 1000)))
    [[ -n $task ]] || fail "$1 got no task"
    echo "$1  dies     with ${task#* } in hand"
}

redis DEL "$QUEUE" >/dev/null
redis DEL "$COMPLETED" >/dev/null
redis XGROUP CREATE "$QUEUE" "$GROUP" '$' MKSTREAM >/dev/null

# The doomed worker has a head start, so that it is sure to get a task.
produce &
producer=$!
take_and_die worker-1
work worker-2 &
second=$!
work worker-3 &
third=$!
for job in "$producer" "$second" "$third"; do wait "$job"; done

echo
check "every task was completed exactly once" \
    "$(seq -f 'photo-%g.jpg' "$TASKS" | sort)" "$(redis XRANGE "$COMPLETED" - + | grep jpg | sort)"
check "no task is pending" 0 "$(redis XPENDING "$QUEUE" "$GROUP" | sed -n 1p)"
