import module java.base;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.data.redis.core.StringRedisTemplate;

public class SpringCluster extends InCluster {
    void main(String[] name) {
        suite("spring-boot", () -> {
            var application = SpringApplication.run(DataRedisAutoConfiguration.class,
                    "--spring.data.redis.cluster.nodes=" + HOST + ":" + PORT, "--spring.data.redis.lettuce.cluster.refresh.period=2s",
                    "--spring.data.redis.lettuce.read-from=replica-preferred", "--spring.data.redis.timeout=3s",
                    "--spring.main.web-application-type=none", "--spring.main.banner-mode=off", "--logging.level.root=error");
            var values = application.getBean(StringRedisTemplate.class).opsForValue();
            runStages(name[0], values::set, values::get);
            check("MGET over all shards", () -> retry("it succeeds", () ->
                    values.multiGet(List.of(name[0] + 0, name[0] + 1, name[0] + 2)).equals(List.of("value 0", "value 1", "value 2"))));
        });
    }
}
