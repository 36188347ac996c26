"""Celery with the server as both broker and result backend. The worker is this module too."""

import subprocess
import sys
import time

from celery import Celery, chain, chord

from checks import HOST, TIMEOUT, PORT, check, equal, version, wait_until

app = Celery("tasks", broker=f"redis://{HOST}:{PORT}/0", backend=f"redis://{HOST}:{PORT}/1")


@app.task(name="add", acks_late=True)
def add(a, b):
    return a + b


@app.task(name="total")
def total(numbers):
    return sum(numbers)


@app.task(name="now")
def now():
    return time.time()


@app.task(name="always_retry", bind=True, max_retries=2)
def always_retry(self):
    raise self.retry(exc=KeyError(self.request.retries), countdown=0)


def result():
    equal(add.delay(2, 3).get(TIMEOUT), 5)


def chains_and_chords():
    equal(chain(add.s(1, 2), add.s(4))().get(TIMEOUT), 7)
    equal(chord(add.s(i, i) for i in range(20))(total.s()).get(TIMEOUT), 380)


def countdown():
    sent = time.time()
    assert now.apply_async(countdown=0.3).get(TIMEOUT) >= sent + 0.3


def retries_then_failure():
    equal(repr(always_retry.delay().get(TIMEOUT, propagate=False)), "KeyError(2)")


def remote_control():
    wait_until(lambda: app.control.ping(limit=1))


if __name__ == "__main__":
    version("celery")
    worker = subprocess.Popen([sys.executable, "-m", "celery", "-A", "celery_tasks", "worker", "--pool", "threads"])
    try:
        for step in result, chains_and_chords, countdown, retries_then_failure, remote_control:
            check(step)
    finally:
        worker.kill()
