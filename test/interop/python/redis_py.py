import asyncio
from concurrent.futures import ThreadPoolExecutor

import redis
import redis.asyncio
from redis.cache import CacheConfig

from checks import HOST, TIMEOUT, PORT, check, equal, version, wait_until

SERVER = {"host": HOST, "port": PORT, "socket_timeout": TIMEOUT}


def data_types(r):
    r.set("binary", b"\0\xff\r\n", ex=3600)
    equal(r.get("binary"), b"\0\xff\r\n")
    r.hset("hash", mapping={"a": 1})
    equal(r.hgetall("hash"), {b"a": b"1"})
    r.zadd("ranks", {"x": 1.5})
    equal(r.zscore("ranks", "x"), 1.5)
    r.xgroup_create("log", "readers", mkstream=True)
    r.xadd("log", {"f": "v"})
    r.xreadgroup("readers", "one", {"log": ">"})
    equal(r.xpending("log", "readers")["pending"], 1)
    equal(sorted(r.scan_iter(count=1)), [b"binary", b"hash", b"log", b"ranks"])


def replies_that_the_client_parses(r):
    equal(r.info("keyspace")["db0"]["keys"], 4)
    equal(r.client_info()["db"], 0)
    assert r.client_id() in [int(client["id"]) for client in r.client_list()]
    equal(r.config_get("maxmemory"), {"maxmemory": "0"})
    equal(r.acl_getuser("default")["enabled"], True)
    equal(r.command()["get"]["arity"], 2)
    equal(r.memory_stats()["keys.count"], 4)


def pipeline(r):
    pipe = r.pipeline(transaction=False).lpop("hash")
    for _ in range(2000):
        pipe.incr("piped")
    replies = pipe.execute(raise_on_error=False)
    assert "WRONGTYPE" in str(replies[0])
    equal(replies[-1], 2000)


def optimistic_transactions_from_a_pool(r):
    def add_one(pipe):
        value = int(pipe.get("balance") or 0)
        pipe.multi()
        pipe.set("balance", value + 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: r.transaction(add_one, "balance"), range(60)))
    equal(r.get("balance"), b"60")


def publish_and_subscribe(r):
    with r.pubsub() as subscriber:
        subscriber.psubscribe("sport.*")
        equal(subscriber.get_message(timeout=TIMEOUT)["type"], "psubscribe")
        r.publish("sport.chess", "mate")
        equal(subscriber.get_message(timeout=TIMEOUT)["data"], b"mate")


def lock(r):
    with r.lock("report", timeout=3600) as held:
        equal(r.lock("report").acquire(blocking=False), False)
        held.extend(3600)
        assert r.ttl("report") > 3600
    equal(r.exists("report"), 0)


def client_side_caching(writer):
    cached = redis.Redis(**SERVER, protocol=3, cache_config=CacheConfig())
    writer.set("price", 1)
    equal(cached.get("price"), b"1")
    equal(cached.get_cache().size, 1)
    writer.set("price", 2)
    wait_until(lambda: cached.get("price") == b"2")


def blocking_pop_with_asyncio():
    async def exchange():
        async with redis.asyncio.Redis(**SERVER) as r:
            popped, _ = await asyncio.gather(r.blpop("jobs"), r.rpush("jobs", "one"))
            equal(tuple(popped), (b"jobs", b"one"))

    asyncio.run(exchange())


version("redis")
for protocol in 2, 3:
    client = redis.Redis(**SERVER, protocol=protocol)
    client.flushall()
    for step in (
        data_types,
        replies_that_the_client_parses,
        pipeline,
        optimistic_transactions_from_a_pool,
        publish_and_subscribe,
        lock,
    ):
        check(step, client, label=f"RESP{protocol}")
check(client_side_caching, client)
check(blocking_pop_with_asyncio)
