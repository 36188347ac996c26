import static java.util.concurrent.TimeUnit.SECONDS;

import module java.base;
import org.redisson.api.RFencedLock;
import org.redisson.api.RedissonClient;

public class RedissonChecks extends RedissonObjects {
    void main() {
        suite("redisson", () -> {
            checkCommonObjects();
            check("fenced lock", RedissonChecks::fencedLock);
            check("ID generator", RedissonChecks::idGenerator);
        });
    }

    static void fencedLock() {
        RFencedLock mine = a.getFencedLock("fenced"), theirs = b.getFencedLock("fenced");
        long first = mine.lockAndGetToken();
        equal(theirs.tryLockAndGetToken(0, SECONDS), null);
        mine.unlock();
        equal(theirs.lockAndGetToken(), first + 1);
        theirs.unlock();
    }

    static void idGenerator() throws Exception {
        a.getIdGenerator("ids").tryInit(100, 7);
        Set<Long> seen = ConcurrentHashMap.newKeySet();
        for (RedissonClient client : List.of(a, b)) {
            var ids = client.getIdGenerator("ids");
            runConcurrently(2, 50, () -> seen.add(ids.nextId()));
        }
        equal(seen.size(), 200);
        equal(Collections.min(seen), 100L);
    }
}
