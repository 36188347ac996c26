import module java.base;
import redis.clients.jedis.*;
import redis.clients.jedis.csc.*;
import redis.clients.jedis.params.*;
import redis.clients.jedis.resps.Tuple;

public class JedisChecks extends Checks {
    static final HostAndPort SERVER = new HostAndPort(HOST, PORT);

    void main() {
        suite("jedis", () -> {
            checkProtocol(RedisProtocol.RESP2);
            checkProtocol(RedisProtocol.RESP3);
            check("client-side caching, which Jedis has in RESP3 only", JedisChecks::caching);
        });
    }

    static JedisClientConfig config(RedisProtocol protocol) {
        return DefaultJedisClientConfig.builder().protocol(protocol).timeoutMillis(TIMEOUT * 1000).build();
    }

    static void checkProtocol(RedisProtocol protocol) throws Exception {
        try (var pool = RedisClient.builder().hostAndPort(SERVER).clientConfig(config(protocol)).build();
                var single = new Jedis(SERVER, config(protocol))) {
            pool.flushAll();
            check(protocol + " data types", () -> types(pool));
            check(protocol + " pool", () -> {
                runConcurrently(16, 50, () -> pool.incr("shared"));
                equal(pool.get("shared"), "800");
            });
            check(protocol + " pipeline", () -> pipeline(pool));
            check(protocol + " transaction", () -> transaction(single, pool));
            check(protocol + " pub/sub", () -> pubsub(pool));
            check(protocol + " blocking pop", () -> {
                var waiter = background(() -> equal(pool.blpop(0, "jobs"), List.of("jobs", "one")));
                await("the pop blocks", () -> single.info("clients").contains("blocked_clients:1"));
                pool.rpush("jobs", "one");
                awaitResult(waiter);
            });
        }
    }

    static void types(RedisClient redis) throws Exception {
        redis.set(BINARY, BINARY, SetParams.setParams().nx().ex(3600));
        equal(redis.get(BINARY), BINARY);
        redis.hset("hash", Map.of("a", "1", "b", "2"));
        equal(redis.hgetAll("hash"), Map.of("a", "1", "b", "2"));
        equal(redis.hexpire("hash", 3600, "a", "absent"), List.of(1L, -2L));
        redis.zadd("ranks", Map.of("x", 1.5, "y", Double.POSITIVE_INFINITY));
        equal(redis.zrangeWithScores("ranks", 0, -1), List.of(new Tuple("x", 1.5), new Tuple("y", Double.POSITIVE_INFINITY)));
        redis.xadd("log", XAddParams.xAddParams(), Map.of("f", "v"));
        equal(redis.xinfoStream("log").getFirstEntry().getFields(), Map.of("f", "v"));
        equal(redis.evalsha(redis.scriptLoad("return {KEYS[1], 7}"), 1, "k"), List.of("k", 7L));
        assertThrows("WRONGTYPE", () -> redis.incr("hash"));
    }

    static void pipeline(RedisClient redis) throws Exception {
        try (var pipeline = redis.pipelined()) {
            var wrong = pipeline.lpop("hash");
            Response<Long> last = null;
            for (int i = 0; i < 5000; i++) {
                last = pipeline.incr("piped");
            }
            pipeline.sync();
            equal(last.get(), 5000L);
            assertThrows("WRONGTYPE", wrong::get);
        }
    }

    static void transaction(Jedis redis, RedisClient other) {
        redis.watch("balance");
        var kept = redis.multi();
        kept.set("balance", "10");
        kept.incr("balance");
        equal(kept.exec(), List.of("OK", 11L));

        redis.watch("balance");
        other.set("balance", "20");
        var lost = redis.multi();
        lost.incr("balance");
        equal(lost.exec(), null);
        equal(redis.get("balance"), "20");
    }

    static void pubsub(RedisClient redis) throws Exception {
        var received = new LinkedBlockingQueue<String>();
        var listener = new JedisPubSub() {
            @Override public void onSubscribe(String channel, int count) { psubscribe("sport.*"); }
            @Override public void onPSubscribe(String pattern, int count) { received.add("ready"); }
            @Override public void onMessage(String channel, String text) { received.add(text); }
            @Override public void onPMessage(String pattern, String channel, String text) {
                received.add(channel + " " + text);
                punsubscribe();
                unsubscribe();
            }
        };
        var subscriber = background(() -> redis.subscribe(listener, "news"));
        equal(next(received), "ready");
        equal(redis.publish("news", "hello"), 1L);
        equal(next(received), "hello");
        redis.publish("sport.chess", "mate");
        equal(next(received), "sport.chess mate");
        awaitResult(subscriber);
    }

    static void caching() throws Exception {
        Cache cache = CacheFactory.getCache(CacheConfig.builder().maxSize(100).build());
        var config = config(RedisProtocol.RESP3);
        try (var cached = RedisClient.builder().hostAndPort(SERVER).clientConfig(config).cache(cache).build();
                var writer = new Jedis(SERVER, config)) {
            writer.set("price", "1");
            equal(cached.get("price"), "1");
            equal(cached.get("price"), "1");
            equal(cache.getStats().getHitCount(), 1L);
            writer.set("price", "2");
            await("a write invalidates", () -> cached.get("price").equals("2"));
            writer.flushAll();
            await("a flush invalidates", () -> cached.get("price") == null);
        }
    }
}
