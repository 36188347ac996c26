import module java.base;
import io.lettuce.core.*;
import io.lettuce.core.api.sync.RedisCommands;
import io.lettuce.core.protocol.ProtocolVersion;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.support.ConnectionPoolSupport;
import io.lettuce.core.support.caching.*;
import org.apache.commons.pool2.impl.GenericObjectPoolConfig;

public class LettuceChecks extends Checks {
    void main() {
        suite("lettuce-core", () -> {
            checkProtocol(ProtocolVersion.RESP2);
            checkProtocol(ProtocolVersion.RESP3);
        });
    }

    static void checkProtocol(ProtocolVersion protocol) throws Exception {
        var client = RedisClient.create(RedisURI.create(HOST, PORT));
        client.setOptions(ClientOptions.builder().protocolVersion(protocol).build());
        var redis = client.connect().sync();
        redis.flushall();
        check(protocol + " data types", () -> types(redis));
        check(protocol + " pool", () -> pool(client, redis));
        check(protocol + " pipeline", () -> pipeline(client));
        check(protocol + " transaction", () -> transaction(client.connect().sync(), redis));
        check(protocol + " pub/sub", () -> pubsub(client, redis));
        if (protocol == ProtocolVersion.RESP3) {
            check("RESP3 client-side caching", () -> caching(client, redis));
        } else {
            check("RESP2 invalidations, redirected", () -> redirectedTracking(client, redis));
        }
        client.shutdown();
    }

    static void types(RedisCommands<String, String> redis) throws Exception {
        redis.hset("hash", Map.of("a", "1", "b", "é"));
        equal(redis.hgetall("hash"), Map.of("a", "1", "b", "é"));
        redis.zadd("ranks", 1.5, "x");
        equal(redis.zrangeWithScores("ranks", 0, -1), List.of(ScoredValue.just(1.5, "x")));
        redis.geoadd("shops", 13.361389, 38.115556, "Palermo");
        equal(redis.geosearch("shops", GeoSearch.fromCoordinates(13, 38), GeoSearch.byRadius(100, GeoArgs.Unit.km)).size(), 1);
        equal(ScanIterator.scan(redis, ScanArgs.Builder.limit(1)).stream().distinct().count(), 3L);
        var set = io.lettuce.core.models.command.CommandDetailParser.parse(redis.commandInfo("set")).getFirst();
        equal(set.getArity(), -3);
        assertThrows("WRONGTYPE", () -> redis.incr("hash"));
    }

    static void pool(RedisClient client, RedisCommands<String, String> redis) throws Exception {
        try (var pool = ConnectionPoolSupport.createGenericObjectPool(() -> client.connect(), new GenericObjectPoolConfig<>())) {
            runConcurrently(16, 25, () -> {
                try (var borrowed = pool.borrowObject()) {
                    borrowed.sync().incr("shared");
                }
            });
        }
        equal(redis.get("shared"), "400");
    }

    static void pipeline(RedisClient client) throws Exception {
        try (var connection = client.connect()) {
            connection.setAutoFlushCommands(false);
            RedisFuture<Long> last = null;
            for (int i = 0; i < 2000; i++) {
                last = connection.async().incr("piped");
            }
            connection.flushCommands();
            equal(awaitResult(last), 2000L);
        }
    }

    static void transaction(RedisCommands<String, String> redis, RedisCommands<String, String> other) {
        redis.multi();
        redis.set("balance", "10");
        redis.incr("balance");
        equal(redis.exec().stream().toList(), List.of("OK", 11L));

        redis.watch("balance");
        other.set("balance", "20");
        redis.multi();
        redis.incr("balance");
        assertTrue(redis.exec().wasDiscarded(), "a watched key that changed discards the transaction");
        equal(redis.get("balance"), "20");
    }

    static void pubsub(RedisClient client, RedisCommands<String, String> redis) throws Exception {
        var received = new LinkedBlockingQueue<String>();
        try (var subscriber = client.connectPubSub()) {
            subscriber.addListener(new RedisPubSubAdapter<>() {
                @Override public void message(String channel, String text) { received.add(text); }
                @Override public void message(String pattern, String channel, String text) { received.add(channel + " " + text); }
                @Override public void smessage(String channel, String text) { received.add("shard " + text); }
            });
            subscriber.sync().subscribe("news");
            subscriber.sync().psubscribe("sport.*");
            subscriber.sync().ssubscribe("orders");
            redis.publish("news", "hello");
            redis.publish("sport.chess", "mate");
            redis.spublish("orders", "one");
            equal(List.of(next(received), next(received), next(received)), List.of("hello", "sport.chess mate", "shard one"));

            equal(redis.clientKill(KillArgs.Builder.typePubsub()), 1L);
            await("the subscriber is back", () -> redis.publish("news", "again") == 1);
            equal(next(received), "again");
        }
    }

    static void caching(RedisClient client, RedisCommands<String, String> writer) throws Exception {
        Map<String, String> local = new ConcurrentHashMap<>();
        try (var cache = ClientSideCaching.enable(CacheAccessor.forMap(local), client.connect(), TrackingArgs.Builder.enabled())) {
            writer.set("price", "1");
            equal(cache.get("price"), "1");
            equal(local, Map.of("price", "1"));
            writer.set("price", "2");
            await("a write invalidates", local::isEmpty);
            equal(cache.get("price"), "2");
        }
    }

    static void redirectedTracking(RedisClient client, RedisCommands<String, String> writer) throws Exception {
        var received = new LinkedBlockingQueue<String>();
        try (var subscriber = client.connectPubSub(); var reader = client.connect()) {
            subscriber.addListener(new RedisPubSubAdapter<>() {
                @Override public void message(String channel, String key) { received.add(key); }
            });
            reader.sync().clientTracking(TrackingArgs.Builder.enabled().redirect(subscriber.sync().clientId()));
            subscriber.sync().subscribe("__redis__:invalidate");
            reader.sync().get("price");
            writer.set("price", "1");
            equal(next(received), "price");
        }
    }
}
