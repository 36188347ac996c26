"""The client's steps of a failover, which failover.go describes. The arguments are the sentinels."""

import sys

from redis.sentinel import Sentinel

from checks import check, retry, version

primary = Sentinel([address.split(":") for address in sys.argv[1:]]).master_for("mymaster")


def before_the_failover():
    retry(lambda: primary.set("kept", "safe") and primary.strlen("kept") == 4)
    retry(lambda: primary.set("ready", "yes"))


def after_the_failover():
    retry(lambda: primary.get("moved") and primary.incr("after"))
    retry(lambda: primary.get("kept") == b"safe")


version("redis")
check(before_the_failover)
check(after_the_failover)
