import module java.base;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisSentinelClient;

public class JedisFailover extends Failover {
    void main(String[] sentinels) {
        suite("jedis", () -> {
            var addresses = Arrays.stream(sentinels).map(HostAndPort::from).collect(Collectors.toSet());
            var redis = RedisSentinelClient.builder().masterName(GROUP).sentinels(addresses).build();
            follow(redis::set, redis::get, redis::strlen);
        });
    }
}
