import static java.util.concurrent.TimeUnit.HOURS;

import org.redisson.Redisson;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import org.redisson.config.ReadMode;

public class RedissonFailover extends Failover {
    void main(String[] sentinels) {
        suite("redisson", () -> {
            var config = new Config().setCodec(StringCodec.INSTANCE).setThreads(2).setNettyThreads(2);
            var servers = config.useSentinelServers().setMasterName(GROUP).setReadMode(ReadMode.SLAVE);
            for (String sentinel : sentinels) {
                servers.addSentinelAddress("redis://" + sentinel);
            }
            var redis = Redisson.create(config);
            var lock = redis.getLock("report");
            lock.lock(1, HOURS);
            follow((key, value) -> redis.getBucket(key).set(value), key -> redis.<String>getBucket(key).get(),
                    key -> redis.getBucket(key).size());
            check("a lock lasts through the failover", () -> {
                awaitResult(background(() -> retry("others are kept out", () -> !lock.tryLock())));
                lock.unlock();
            });
        });
    }
}
