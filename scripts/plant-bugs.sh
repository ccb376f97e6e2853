#!/usr/bin/env bash
# Shows that the tests of ordering and durability can fail: plants one bug at a time in a copy of
# the checkout, and requires each test named for it to report an anomaly.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}/planted
copy=$CARGO_TARGET_DIR/source

rm -rf "$copy"
mkdir -p "$copy"
cp -R "$checkout"/{Cargo.toml,Cargo.lock,crates,benches,tests} "$copy"
cd "$copy"

run_test() {
  case $1 in
    simulation) cargo test --quiet --package slotstream-engine --lib simulation ;;
    sockets) cargo test --quiet --package slotstream --test node order:: ;;
    disk) cargo test --quiet --package slotstream-persistence --test disk crashes:: ;;
  esac
}

# plant DESCRIPTION FILE RIGHT WRONG TEST...
plant() {
  local description=$1 file=$2 right=$3 wrong=$4 source test output
  shift 4
  source=$(<"$file")
  if [[ $source != *"$right"* ]]; then
    echo "$file no longer has the line to change: $right" >&2
    exit 1
  fi
  printf '%s\n' "${source/"$right"/"$wrong"}" >"$file"
  for test in "$@"; do
    # Tests on real threads meet a race only by chance, so they get a few tries.
    for _ in 1 2 3; do
      output=$(run_test "$test" 2>&1) || break
    done
    if ! grep -q anomaly <<<"$output"; then
      printf '%s\nMISSED by %s: %s\n' "$output" "$test" "$description" >&2
      exit 1
    fi
    printf 'caught by %s: %s\n    %s\n' "$test" "$description" "$(grep -m1 anomaly <<<"$output")"
  done
  cp "$checkout/$file" "$file"
}

plant "a command runs in place ahead of its shard's queue" \
  crates/engine/src/front_end/dispatch/in_place.rs \
  'engine.hold(index)' 'engine.stations[index].take().inspect(|_| engine.hand_over(index))' \
  simulation

plant "a second shard is borrowed while the first has a queue" \
  crates/engine/src/front_end/dispatch/in_place.rs \
  'engine.stations[other].has_queue()' 'other == usize::MAX' \
  simulation

plant "each shard's part is published on its own" \
  crates/engine/src/front_end/round.rs \
  'engine.publish_together(batches.chain(marks));' \
  'batches.for_each(|(s, work)| { engine.publish_one(s, work); engine.borrow(s) });
   engine.publish_together(marks);' \
  simulation sockets

plant "a part starts before the others are queued" \
  crates/engine/src/engine.rs \
  'start: Start::After(gate.clone())' 'start: Start::At(self.stamp())' \
  simulation

plant "two threads publish at once" \
  crates/engine/src/engine.rs \
  'let _in_order = checkpoint::lock(&self.publish_lock);' '' \
  simulation

plant "a borrower leaves new work unannounced" \
  crates/engine/src/station.rs \
  'is_sooner || self.is_pending()' 'is_sooner' \
  simulation

plant "a read doesn't wait for the uncommitted write that it saw" \
  crates/keyspace/src/entry.rs \
  'keyspace.recorder.look_at(slot);' '' \
  simulation

plant "a group is written while some of its work is still running" \
  crates/engine/src/ledger.rs \
  'lane.pin.load(SeqCst) > group' 'lane.pin.load(SeqCst) >= group' \
  simulation

plant "two shards both serve one waiter" \
  crates/engine/src/waiters.rs \
  'if ticket.claim() {' 'if ticket.claim() | true {' \
  simulation

plant "a reply is released before the fsync" \
  crates/persistence/src/committer.rs \
  'let fsync = self.shared.policy().fsync;' \
  'self.shared.engine.ledger.commit(through); let fsync = self.shared.policy().fsync;' \
  disk

plant "the folder isn't synced after the manifest is renamed" \
  crates/storage/src/manifest.rs \
  'disk.rename(NEW_NAME, NAME).at(&path)?;' \
  'if disk.rename(NEW_NAME, NAME).at(&path).map(|()| true)? { return Ok(()); }' \
  disk
