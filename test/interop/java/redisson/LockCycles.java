import module java.base;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** A load for the benchmark: threads that lock and unlock one of many names, as around an order. */
public class LockCycles extends Checks {
    static final int THREADS = 50, NAMES = 100_000;

    void main() throws Exception {
        Map<Integer, RedissonClient> clients = new HashMap<>();
        for (var requests = new Scanner(System.in); requests.hasNextInt(); ) {
            RedissonClient client = clients.computeIfAbsent(requests.nextInt(), LockCycles::connect);
            long end = System.currentTimeMillis() + requests.nextInt();
            var cycles = new LongAdder();
            runConcurrently(THREADS, 1, () -> {
                while (System.currentTimeMillis() < end) {
                    RLock lock = client.getLock("order:" + ThreadLocalRandom.current().nextInt(NAMES));
                    lock.lock();
                    lock.unlock();
                    cycles.increment();
                }
            });
            IO.println(cycles.sum());
        }
        Runtime.getRuntime().halt(0);
    }

    static RedissonClient connect(int port) {
        var config = new Config().setNettyThreads(Runtime.getRuntime().availableProcessors());
        config.useSingleServer().setAddress("redis://" + HOST + ":" + port);
        return Redisson.create(config);
    }
}
