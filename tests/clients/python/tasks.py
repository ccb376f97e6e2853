"""A Celery application that has the server as both its broker and its result backend."""

import time

from celery import Celery

from support import URL

app = Celery("tasks", broker=f"{URL}/0", backend=f"{URL}/1")


@app.task
def add(left, right):
    return left + right


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def divide(left, right):
    return left / right


@app.task
def clock():
    return time.time()


@app.task(bind=True, max_retries=2)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(exc=ConnectionError("still down"), countdown=0.1)
    return self.request.retries
