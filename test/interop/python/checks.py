"""Runs named checks, and reports them in the lines that the runner reads."""

import importlib.metadata
import os
import time

from redis.exceptions import RedisClusterException, RedisError

HOST = "127.0.0.1"
PORT = int(os.environ["INTEROP_PORT"])
TIMEOUT = 60  # seconds; only a broken server comes near it


def version(distribution):
    print("version", importlib.metadata.version(distribution), flush=True)


def check(function, *args, label=""):
    print("check", label, function.__name__.replace("_", " "), flush=True)
    function(*args)


def equal(got, expected):
    assert got == expected, f"got {got!r}, expected {expected!r}"


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def retry(condition):
    """Retries after a failure, as an application would."""

    def attempt():
        try:
            return condition()
        except (RedisError, RedisClusterException) as failure:
            print(repr(failure))

    return wait_until(attempt)
