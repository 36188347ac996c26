import static java.util.concurrent.TimeUnit.HOURS;

import module java.base;
import org.redisson.Redisson;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

public class RedissonCluster extends InCluster {
    void main(String[] name) {
        suite("redisson", () -> {
            var config = new Config().setCodec(StringCodec.INSTANCE).setThreads(2).setNettyThreads(2);
            config.useClusterServers().addNodeAddress("redis://" + HOST + ":" + PORT)
                    .setMasterConnectionMinimumIdleSize(2).setSlaveConnectionMinimumIdleSize(2).setScanInterval(1000)
                    .setTimeout(15_000).setConnectTimeout(30_000);
            var redis = Redisson.create(config);
            // Enough that some move, and some lose their primary.
            var locks = IntStream.range(0, 8).mapToObj(i -> redis.getLock("report" + i)).toList();
            var topics = IntStream.range(0, 8).mapToObj(i -> redis.getTopic("topic" + i)).toList();
            var received = ConcurrentHashMap.<String>newKeySet();
            locks.forEach(lock -> lock.lock(1, HOURS));
            topics.forEach(topic -> topic.addListener(String.class, (channel, _) -> received.add(channel.toString())));
            runStages(name[0], (key, value) -> redis.getBucket(key).set(value), key -> redis.<String>getBucket(key).get());
            check("locks have lasted, and wake their waiters", () -> {
                for (var lock : locks) {
                    awaitResult(background(() -> retry("others are kept out", () -> !lock.tryLock())));
                    var waiter = background(() -> lock.lock(1, HOURS));
                    lock.unlock();
                    awaitResult(waiter);
                }
            });
            check("listeners still receive", () -> retry("every topic is received", () -> {
                topics.forEach(topic -> topic.publish("hello"));
                return received.size() == topics.size();
            }));
        });
    }
}
