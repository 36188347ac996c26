"""The client's steps in the cluster scenario, which cluster.go describes. The argument is its name."""

import collections
import sys
import time

from redis.cluster import RedisCluster

from checks import HOST, PORT, check, retry, version

WRITES_PER_STAGE = 40
name = sys.argv[1]
cluster = RedisCluster(host=HOST, port=PORT, decode_responses=True)
written = []


def writes_continue_through_a_reshard_and_a_failover():
    made = collections.Counter()
    while made["end"] < WRITES_PER_STAGE:
        stage, key = retry(lambda: cluster.get("stage")), f"{name}{len(written)}"
        retry(lambda: cluster.set(key, key))
        written.append(key)
        made[stage] += 1
        if made[stage] == WRITES_PER_STAGE:
            retry(lambda: cluster.set(f"reached:{name}", stage))
        elif made[stage] > WRITES_PER_STAGE:
            time.sleep(0.05)


def no_acknowledged_write_is_lost():
    retry(lambda: cluster.mget_nonatomic(written) == written)


def a_scan_finds_each_key_once():
    retry(lambda: sorted(cluster.scan_iter(f"{name}*", count=1000)) == sorted(written))


version("redis")
check(writes_continue_through_a_reshard_and_a_failover)
check(no_acknowledged_write_is_lost)
check(a_scan_finds_each_key_once)
