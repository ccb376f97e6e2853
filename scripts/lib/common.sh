# shellcheck shell=bash
# What all the scripts share. Source it; don't run it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # for the scripts that source this one
peers=${SLOTSTREAM_PEERS:-$root/target/peers}

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the comment at the top of the running script.
usage() {
    sed -n -e '1d' -e '/^#/!q' -e 's/^# \{0,1\}//p' "$0"
}

# require_number OPTION VALUE MIN MAX
require_number() {
    if ! [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || (($2 < $3 || $2 > $4)); then
        fail "$1 needs a number from $3 to $4, not '$2'"
    fi
}
