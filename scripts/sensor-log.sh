#!/usr/bin/env bash
# Usage: scripts/sensor-log.sh [--port 7000]
#
# A sensor log: each sensor has a stream of its own, so the sensors spread over the cluster. The
# streams are capped, queried by time and followed live. Fails if an answer is wrong.
#
# Needs a running cluster (scripts/cluster.sh start) and redis-cli: $REDIS_CLI, the one on the PATH
# or the one from scripts/install-peers.sh. Replaces the keys example:sensor:*.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname "${BASH_SOURCE[0]}")/lib/example.sh" # `redis` is `redis-cli -c`

readonly SENSORS=(attic cellar kitchen roof) READINGS=30 KEPT=20
readonly ATTIC=example:sensor:attic START_MS=$((($(date +%s) - READINGS) * 1000))

# The time of a reading, in milliseconds. There is one a second.
time_of() {
    echo $((START_MS + $1 * 1000))
}

temperature_of() {
    echo "$((18 + $1 / 10)).$(($1 % 10))"
}

# record KEY NUMBER adds a reading. Its time becomes its ID, and the oldest reading makes room.
record() {
    redis XADD "$1" MAXLEN "$KEPT" "$(time_of "$2")-*" celsius "$(temperature_of "$2")" >/dev/null
}

# Prints the temperatures in a reply on one line.
temperatures() {
    awk 'previous == "celsius" { printf "%s%s", gap, $0; gap = " " } { previous = $0 }'
}

echo "Logging $READINGS readings a sensor, and keeping the last $KEPT"
for sensor in "${SENSORS[@]}"; do
    key=example:sensor:$sensor
    redis DEL "$key" >/dev/null
    for ((reading = 1; reading <= READINGS; reading++)); do record "$key" "$reading"; done
    check "$key holds $KEPT readings" "$KEPT" "$(redis XLEN "$key")"
done

echo
echo "Asking for the attic's readings of seconds 21 to 25"
found=$(redis XRANGE "$ATTIC" "$(time_of 21)" "$(time_of 25)" | temperatures)
check "they are $found" "20.1 20.2 20.3 20.4 20.5" "$found"

echo
echo "Waiting for the attic's next reading"
(sleep 0.5 && record "$ATTIC" $((READINGS + 1))) &
# Reading on from the last ID seen, rather than from `$`, can't miss an entry.
found=$(redis XREAD BLOCK 10000 STREAMS "$ATTIC" "$(time_of "$READINGS")" | temperatures)
wait $!
check "it is $found" "$(temperature_of $((READINGS + 1)))" "$found"
