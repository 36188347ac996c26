import org.springframework.boot.SpringApplication;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.data.redis.core.StringRedisTemplate;

public class SpringFailover extends Failover {
    void main(String[] sentinels) {
        suite("spring-boot", () -> {
            var application = SpringApplication.run(DataRedisAutoConfiguration.class,
                    "--spring.data.redis.sentinel.master=" + GROUP, "--spring.data.redis.sentinel.nodes=" + String.join(",", sentinels),
                    "--spring.data.redis.lettuce.read-from=replica-preferred", "--spring.data.redis.timeout=3s",
                    "--spring.main.web-application-type=none", "--spring.main.banner-mode=off", "--logging.level.root=warn");
            var values = application.getBean(StringRedisTemplate.class).opsForValue();
            follow(values::set, values::get, values::size);
        });
    }
}
