//! What happens to a key, or to its group, while a reader waits for it.

use std::time::{Duration, Instant};

use super::{READ_ALL, TAKE_ANY, delivery, on_each_subject};

const REMOVALS: [&str; 7] = [
    "DEL c",
    "UNLINK x c y",
    "PEXPIRE c 20",
    "EXPIRE c -1",
    "FLUSHDB",
    "FLUSHALL ASYNC",
    "RENAME c elsewhere",
];

#[test]
fn removing_a_key_fails_its_workers_and_leaves_plain_readers_waiting() {
    on_each_subject(|stage| {
        for removal in REMOVALS {
            stage.reset();
            let mut reader = stage.block(READ_ALL);
            let workers = [TAKE_ANY, TAKE_ANY].map(|take| stage.block(take));
            stage.main.call(removal);
            workers
                .into_iter()
                .for_each(|mut worker| worker.check_next("(error) NOGROUP No such key …"));
            stage.add("c", 1);
            reader.check_next(&delivery("c", &[1]));
        }
    });
}

#[test]
fn retyping_a_key_fails_its_workers_and_leaves_plain_readers_waiting() {
    on_each_subject(|stage| {
        for retyping in ["SET c text", "MSET x 1 c 2", "RENAME text c"] {
            stage.reset();
            stage.check("SET text 1", "OK");
            let (mut reader, mut worker) = (stage.block(READ_ALL), stage.block(TAKE_ANY));
            stage.check(retyping, "OK");
            worker.check_next("(error) WRONGTYPE …");
            stage.check("DEL c", "1");
            stage.add("c", 1);
            reader.check_next(&delivery("c", &[1]));
        }
    });
}

#[test]
fn a_reader_woken_while_another_of_its_keys_is_a_string_fails() {
    on_each_subject(|stage| {
        let mut reader = stage.block(READ_ALL);
        stage.check("SET c text", "OK");
        stage.add("a", 1);
        reader.check_next("(error) WRONGTYPE …");
    });
}

#[test]
fn a_stream_renamed_onto_a_key_is_shared_out_by_count() {
    on_each_subject(|stage| {
        (1..=5).for_each(|id| stage.add("a", id));
        let mut reader = stage.block("XREAD COUNT 4 BLOCK 0 STREAMS b c $ $");
        let [mut first, mut second, mut third] = ["COUNT 2", "COUNT 1", ""]
            .map(|count| stage.block(&format!("XREADGROUP GROUP g w {count} BLOCK 0 STREAMS b >")));
        stage.check("RENAME a b", "OK");
        reader.check_next(&delivery("b", &[1, 2, 3, 4]));
        first.check_next(&delivery("b", &[1, 2]));
        second.check_next(&delivery("b", &[3]));
        third.check_next(&delivery("b", &[4, 5]));
    });
}

#[test]
fn a_stream_without_the_group_renamed_onto_a_key_fails_its_workers() {
    on_each_subject(|stage| {
        stage.add("plain", 1);
        let mut worker = stage.block(TAKE_ANY);
        stage.check("RENAME plain d", "OK");
        worker.check_next("(error) NOGROUP …");
    });
}

#[test]
fn destroying_a_group_fails_only_its_own_workers() {
    on_each_subject(|stage| {
        stage.check("XGROUP CREATE b other $", "OK");
        let mut bystander = stage.block("XREADGROUP GROUP other w BLOCK 0 STREAMS b >");
        let mut worker = stage.block(TAKE_ANY);
        stage.check("XGROUP DESTROY b g", "1");
        worker.check_next("(error) NOGROUP …");
        stage.add("b", 1);
        bystander.check_next(&delivery("b", &[1]));
    });
}

#[test]
fn a_waiting_worker_follows_its_groups_position() {
    on_each_subject(|stage| {
        let mut worker = stage.block("XREADGROUP GROUP g w BLOCK 0 STREAMS a b > >");
        stage.check("XGROUP SETID a g 5", "OK");
        stage.check("XGROUP DELCONSUMER a g w", "0");
        stage.add("a", 5);
        stage.add("a", 6);
        worker.check_next(&delivery("a", &[6]));
        stage.check("XPENDING a g", r#"[1, "6-0", "6-0", [["w", "1"]]]"#);

        let mut worker = stage.block(TAKE_ANY);
        stage.check("XGROUP SETID a g 0", "OK");
        stage.add("a", 7);
        worker.check_next(&delivery("a", &[5]));
    });
}

#[test]
fn an_entry_trimmed_as_it_is_added_wakes_nobody() {
    on_each_subject(|stage| {
        let waiting = [READ_ALL, TAKE_ANY].map(|read| stage.block(read));
        stage.check("XADD a MAXLEN 0 1-0 f v", "\"1-0\"");
        stage.add("a", 2);
        waiting.into_iter().for_each(|mut client| client.check_next(&delivery("a", &[2])));
    });
}

const CLAIMED: &str = r#"[["c", [["1-0", ["f", "v"], …]]]]"#;

#[test]
fn a_claiming_worker_wakes_once_an_entry_has_been_idle() {
    on_each_subject(|stage| {
        stage.add("c", 1);
        let started = Instant::now();
        stage.check(TAKE_ANY, &delivery("c", &[1]));
        stage.check("XREADGROUP GROUP g heir BLOCK 0 CLAIM 80 STREAMS a c > >", CLAIMED);
        assert!(started.elapsed() >= Duration::from_millis(79));
        stage.check("XPENDING c g", r#"[1, "1-0", "1-0", [["heir", "1"]]]"#);
    });
}

#[test]
fn a_claiming_worker_wakes_for_an_entry_delivered_after_it_blocked() {
    on_each_subject(|stage| {
        let mut worker = stage.block(TAKE_ANY);
        let mut heir = stage.block("XREADGROUP GROUP g heir BLOCK 0 CLAIM 50 STREAMS a c > >");
        stage.add("c", 1);
        worker.check_next(&delivery("c", &[1]));
        heir.check_next(CLAIMED);
    });
}

#[test]
fn a_claiming_worker_wakes_when_an_entry_is_given_back() {
    on_each_subject(|stage| {
        stage.add("c", 1);
        stage.check(TAKE_ANY, &delivery("c", &[1]));
        let _plain_worker = stage.block(TAKE_ANY);
        let mut heir = stage.block("XREADGROUP GROUP g heir BLOCK 0 CLAIM 3600000 STREAMS a c > >");
        stage.check("XNACK c g FAIL IDS 1 1-0", "1");
        heir.check_next(CLAIMED);
        stage.await_blocked(1);
    });
}
