import module java.base;
import app.Shop;
import module java.net.http;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.stream.*;
import org.springframework.data.redis.core.*;
import org.springframework.data.redis.core.script.RedisScript;
import org.springframework.data.redis.serializer.*;
import org.springframework.data.redis.stream.StreamMessageListenerContainer;
import org.springframework.integration.redis.util.RedisLockRegistry;

public class SpringChecks extends Checks {
    static ApplicationContext first, second;
    static StringRedisTemplate strings;

    void main() {
        suite("spring-boot", () -> {
            first = start();
            second = start();
            strings = first.getBean(StringRedisTemplate.class);
            check("StringRedisTemplate", SpringChecks::stringTemplate);
            check("RedisTemplate with JSON, binary and serialized values", SpringChecks::templates);
            check("@Cacheable", SpringChecks::cacheable);
            check("Lua script", SpringChecks::script);
            check("stream listener in a consumer group", SpringChecks::streamListener);
            check("session shared by two applications, and its expiry", SpringChecks::session);
            for (var type : RedisLockRegistry.RedisLockType.values()) {
                check("RedisLockRegistry, " + type, () -> lockRegistry(type));
            }
        });
    }

    static ApplicationContext start() {
        return SpringApplication.run(Shop.class,
                "--spring.data.redis.host=" + HOST, "--spring.data.redis.port=" + PORT,
                "--spring.cache.redis.time-to-live=1h", "--spring.session.data.redis.repository-type=indexed",
                "--server.address=" + HOST, "--server.port=0", "--spring.main.banner-mode=off", "--logging.level.root=warn");
    }

    static RedisConnectionFactory connections(ApplicationContext application) {
        return application.getBean(RedisConnectionFactory.class);
    }

    static void stringTemplate() {
        equal(strings.opsForValue().setIfAbsent("code", "1234", Duration.ofHours(1)), true);
        equal(strings.opsForValue().setIfAbsent("code", "5678", Duration.ofHours(1)), false);
        assertTrue(strings.getExpire("code") > 0, "the key has a TTL");
        strings.opsForZSet().incrementScore("likes", "post", 2.5);
        equal(strings.opsForZSet().reverseRangeWithScores("likes", 0, 0).iterator().next().getScore(), 2.5);
        List<Object> replies = strings.executePipelined((RedisCallback<?>) connection -> {
            connection.stringCommands().incr("visits".getBytes());
            connection.stringCommands().get("code".getBytes());
            return null;
        });
        equal(replies, List.of(1L, "1234"));
    }

    static <T> void roundTrip(RedisSerializer<T> serializer, T value) {
        var template = new RedisTemplate<String, T>();
        template.setConnectionFactory(connections(first));
        template.setDefaultSerializer(serializer);
        template.setKeySerializer(RedisSerializer.string());
        template.setHashKeySerializer(RedisSerializer.string());
        template.afterPropertiesSet();
        template.opsForValue().set("value", value);
        equal(template.opsForValue().get("value"), value);
        template.opsForHash().put("fields", "f", value);
        equal(template.opsForHash().get("fields", "f"), value);
    }

    static void templates() {
        roundTrip(new JacksonJsonRedisSerializer<>(Shop.Item.class), new Shop.Item("thé vert 茶", 450));
        roundTrip(RedisSerializer.byteArray(), BINARY);
        roundTrip(RedisSerializer.java(), List.of(1, "two"));
    }

    static void cacheable() throws Exception {
        Shop here = first.getBean(Shop.class), there = second.getBean(Shop.class);
        equal(here.price("tea"), "tea at load 1");
        await("the value is stored", () -> strings.getExpire("prices::tea") > 0);
        equal(here.price("tea"), "tea at load 1");
        there.reprice();
        await("the cache is cleared", () -> !strings.hasKey("prices::tea"));
        equal(here.price("tea"), "tea at load 2");
    }

    static void script() {
        var buy = RedisScript.of("""
                if tonumber(redis.call('get', KEYS[1])) <= 0 then return 1 end
                if redis.call('sadd', KEYS[2], ARGV[1]) == 0 then return 2 end
                redis.call('decr', KEYS[1])
                return 0""", Long.class);
        strings.opsForValue().set("stock", "2");
        var outcomes = List.of("ada", "ada", "bob", "cy").stream().map(user -> strings.execute(buy, List.of("stock", "buyers"), user));
        equal(outcomes.toList(), List.of(0L, 2L, 0L, 1L));
    }

    static void streamListener() throws Exception {
        var streams = strings.<String, String>opsForStream();
        streams.createGroup("orders", "packers");
        var received = new LinkedBlockingQueue<MapRecord<String, String, String>>();
        var container = StreamMessageListenerContainer.create(connections(second));
        container.receive(Consumer.from("packers", "one"), StreamOffset.create("orders", ReadOffset.lastConsumed()), received::add);
        container.start();
        RecordId id = streams.add("orders", Map.of("item", "tea"));
        var order = next(received);
        equal(order.getValue(), Map.of("item", "tea"));
        equal(streams.pending("orders", "packers").getPendingMessagesPerConsumer(), Map.of("one", 1L));
        equal(streams.acknowledge("orders", "packers", id), 1L);
        equal(streams.groups("orders").get(0).pendingCount(), 0L);
        container.stop();
    }

    static String get(HttpClient browser, ApplicationContext application, String path) throws Exception {
        var uri = URI.create("http://" + HOST + ":" + application.getEnvironment().getProperty("local.server.port") + path);
        return browser.send(HttpRequest.newBuilder(uri).build(), HttpResponse.BodyHandlers.ofString()).body();
    }

    static void session() throws Exception {
        var browser = HttpClient.newBuilder().cookieHandler(new CookieManager()).build();
        equal(get(browser, first, "/login"), "welcome");
        equal(get(browser, second, "/user"), "ada");
        get(browser, second, "/hurry");
        equal(next(first.getBean(Shop.class).expiredUsers()), "ada");
        equal(next(second.getBean(Shop.class).expiredUsers()), "ada");
        equal(get(browser, first, "/user"), "null");
    }

    static void lockRegistry(RedisLockRegistry.RedisLockType type) throws Exception {
        var locks = List.of(first, second).stream().map(application -> {
            var registry = new RedisLockRegistry(connections(application), "locks-" + type, Duration.ofHours(1));
            registry.setRedisLockType(type);
            return registry.obtain("report");
        }).toList();
        locks.getFirst().lock();
        equal(locks.getLast().tryLock(), false);
        var waiter = background(() -> {
            locks.getLast().lock();
            locks.getLast().unlock();
        });
        locks.getFirst().unlock();
        awaitResult(waiter);
        equal(strings.hasKey("locks-" + type + ":report"), false);
    }
}
