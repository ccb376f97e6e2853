"""Celery with a real worker process, in its default prefork pool."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
import redis
from celery import chain, chord, group
from celery.exceptions import ChordError, TaskRevokedError

from support import URL, WAIT_LIMIT_SECONDS, wait_until
from tasks import add, app, clock, divide, flaky, total

WORKER = "tester@localhost"


@pytest.fixture(scope="module")
def broker():
    with redis.from_url(URL) as client:
        client.flushall()
        yield client


@pytest.fixture(scope="module", autouse=True)
def worker(broker):
    command = f"-m celery --quiet --app tasks worker --concurrency 2 --hostname {WORKER}"
    process = subprocess.Popen([sys.executable, *command.split()], cwd=Path(__file__).parent)
    try:
        assert outcome(add.delay(0, 0)) == 0
        yield
        app.control.shutdown()
        assert process.wait(WAIT_LIMIT_SECONDS) == 0
    finally:
        process.kill()


def outcome(result):
    return result.get(timeout=WAIT_LIMIT_SECONDS)


def test_a_result_is_stored_until_it_is_forgotten():
    result = add.delay(2, 3)
    assert outcome(result) == 5
    key = app.backend.get_key_for_task(result.id)
    assert app.backend.client.ttl(key) > 0
    result.forget()
    assert not app.backend.client.exists(key)


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        outcome(divide.delay(1, 0))


def test_a_countdown_holds_a_task_back():
    sent = time.time()
    assert outcome(clock.apply_async(countdown=0.5)) >= sent + 0.5


def test_a_task_is_retried_up_to_its_limit():
    assert outcome(flaky.delay(failures=2)) == 2
    with pytest.raises(ConnectionError, match="still down"):
        outcome(flaky.delay(failures=3))


def test_a_chain_passes_results_on():
    assert outcome(chain(add.s(1, 2), add.s(30), divide.s(3))()) == 11


def test_a_group_keeps_its_order():
    assert outcome(group(add.s(n, n) for n in range(50))()) == list(range(0, 100, 2))


def test_a_chord_waits_for_all_its_parts():
    assert outcome(chord(add.s(n, 1) for n in range(20))(total.s())) == 210
    with pytest.raises((ChordError, ZeroDivisionError), match="division by zero"):
        outcome(chord([add.s(1, 1), divide.s(1, 0)])(total.s()))


def test_waiting_tasks_are_taken_by_priority():
    # Each priority is a list of its own, and the worker blocks on them all in one BRPOP.
    results = {
        rank: add.apply_async((rank, 0), queue="later", priority=rank) for rank in (9, 0, 6, 3)
    }
    with app.connection() as connection, connection.SimpleQueue("later") as queue:
        messages = [queue.get(timeout=WAIT_LIMIT_SECONDS) for _ in results]
        assert [message.headers["id"] for message in messages] == [
            results[rank].id for rank in (0, 3, 6, 9)
        ]
        for message in messages:
            message.requeue()
    app.control.add_consumer("later")
    assert all(outcome(result) == rank for rank, result in results.items())


def test_the_worker_answers_remote_control():
    assert app.control.ping([WORKER], timeout=WAIT_LIMIT_SECONDS) == [{WORKER: {"ok": "pong"}}]


def test_a_revoked_task_does_not_run():
    app.control.revoke("unwanted", destination=[WORKER], reply=True, timeout=WAIT_LIMIT_SECONDS)
    with pytest.raises(TaskRevokedError):
        outcome(add.apply_async((1, 1), task_id="unwanted"))


def test_finished_tasks_are_acknowledged(broker):
    assert outcome(add.delay(1, 1)) == 2
    wait_until("nothing is left", lambda: not broker.exists("celery", "unacked", "unacked_index"))
