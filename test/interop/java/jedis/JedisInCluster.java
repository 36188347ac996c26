import module java.base;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClusterClient;

public class JedisInCluster extends InCluster {
    void main(String[] name) {
        suite("jedis", () -> {
            var redis = RedisClusterClient.create(new HostAndPort(HOST, PORT));
            runStages(name[0], redis::set, redis::get);
            check("a pipeline over all shards", () -> retry("it succeeds", () -> {
                try (var pipeline = redis.pipelined()) {
                    var replies = IntStream.range(0, 20).mapToObj(i -> pipeline.get(name[0] + i)).toList();
                    pipeline.sync();
                    return replies.stream().allMatch(reply -> reply.get().startsWith("value"));
                }
            }));
        });
    }
}
