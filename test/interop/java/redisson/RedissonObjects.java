import static java.util.concurrent.TimeUnit.*;

import module java.base;
import org.redisson.Redisson;
import org.redisson.RedissonMultiLock;
import org.redisson.api.*;
import org.redisson.api.map.event.EntryCreatedListener;
import org.redisson.config.Config;

/** Checks of Redisson's distributed objects, between two clients. */
abstract class RedissonObjects extends Checks {
    /** A lease that outlasts every wait, so that only a message can wake a waiter in time. */
    static final long LONG_LEASE = 3600;
    static final long WATCHDOG_MILLIS = 9000;

    static RedissonClient a, b;

    static RedissonClient connect() {
        var config = new Config().setLockWatchdogTimeout(WATCHDOG_MILLIS).setThreads(2).setNettyThreads(2);
        config.useSingleServer().setAddress("redis://" + HOST + ":" + PORT)
                .setConnectionMinimumIdleSize(2).setTimeout(TIMEOUT * 1000).setConnectTimeout(TIMEOUT * 1000);
        return Redisson.create(config);
    }

    static void checkCommonObjects() throws Exception {
        a = connect();
        b = connect();
        check("lock re-entry", RedissonObjects::reentry);
        check("lock watchdog", RedissonObjects::watchdog);
        check("lock wake-up by message", RedissonObjects::wakeUp);
        check("lock exclusion", RedissonObjects::exclusion);
        check("fair lock", RedissonObjects::fairLock);
        check("read-write lock", RedissonObjects::readWriteLock);
        check("multi lock", RedissonObjects::multiLock);
        check("semaphore", RedissonObjects::semaphore);
        check("rate limiter", RedissonObjects::rateLimiter);
        check("map cache", RedissonObjects::mapCache);
        check("delayed queue", RedissonObjects::delayedQueue);
    }

    /** Runs a command whose reply ends in an integer, without Redisson, whose scripting API varies by release. */
    static long queryInteger(String command) throws IOException {
        try (var socket = new Socket(HOST, PORT)) {
            socket.getOutputStream().write((command + "\r\nQUIT\r\n").getBytes());
            String reply = new String(socket.getInputStream().readAllBytes());
            return Long.parseLong(reply.substring(reply.lastIndexOf(':') + 1, reply.indexOf("\r\n+OK")));
        }
    }

    static void awaitSubscriber(String channel) throws Exception {
        await("a subscriber to " + channel, () -> queryInteger("PUBSUB NUMSUB " + channel) > 0);
    }

    static void reentry() throws Exception {
        RLock lock = a.getLock("reentry");
        lock.lock(LONG_LEASE, SECONDS);
        lock.lock(LONG_LEASE, SECONDS);
        equal(lock.getHoldCount(), 2);
        assertThrows("IllegalMonitorState", () -> b.getLock("reentry").unlock());
        lock.unlock();
        equal(b.getLock("reentry").tryLock(), false);
        lock.unlock();
        equal(lock.isLocked(), false);
    }

    static void watchdog() throws Exception {
        RLock lock = a.getLock("watched");
        lock.lock();
        long first = queryInteger("PEXPIRETIME watched");
        await("the lease is renewed", () -> queryInteger("PEXPIRETIME watched") > first);
        lock.unlock();
    }

    static void wakeUp() throws Exception {
        RLock lock = a.getLock("wake");
        lock.lock(LONG_LEASE, SECONDS);
        var waiter = background(() -> b.getLock("wake").lock(LONG_LEASE, SECONDS));
        awaitSubscriber("redisson_lock__channel:{wake}");
        equal(waiter.isDone(), false);
        lock.unlock();
        awaitResult(waiter);
    }

    static void exclusion() throws Exception {
        runConcurrently(4, 25, () -> {
            for (RedissonClient client : List.of(a, b)) {
                RLock lock = client.getLock("guard");
                lock.lock();
                RAtomicLong total = client.getAtomicLong("total");
                total.set(total.get() + 1);
                lock.unlock();
            }
        });
        equal(a.getAtomicLong("total").get(), 200L);
    }

    static void fairLock() throws Exception {
        RLock lock = a.getFairLock("fair");
        lock.lock(LONG_LEASE, SECONDS);
        var order = new CopyOnWriteArrayList<Integer>();
        List<Future<?>> waiters = new ArrayList<>();
        for (int position : List.of(1, 2, 3)) {
            waiters.add(background(() -> {
                RLock mine = b.getFairLock("fair");
                mine.lock(LONG_LEASE, SECONDS);
                order.add(position);
                mine.unlock();
            }));
            await("the waiter queues", () -> queryInteger("LLEN redisson_lock_queue:{fair}") == position);
        }
        lock.unlock();
        for (Future<?> waiter : waiters) {
            awaitResult(waiter);
        }
        equal(order, List.of(1, 2, 3));
    }

    static void readWriteLock() throws Exception {
        RReadWriteLock mine = a.getReadWriteLock("rw"), theirs = b.getReadWriteLock("rw");
        mine.readLock().lock(LONG_LEASE, SECONDS);
        assertTrue(theirs.readLock().tryLock(0, LONG_LEASE, SECONDS), "readers share");
        theirs.readLock().unlock();
        equal(theirs.writeLock().tryLock(), false);
        var writer = background(() -> theirs.writeLock().lock(LONG_LEASE, SECONDS));
        awaitSubscriber("redisson_rwlock:{rw}");
        mine.readLock().unlock();
        awaitResult(writer);
        equal(mine.readLock().tryLock(), false);
    }

    static void multiLock() throws Exception {
        var both = new RedissonMultiLock(a.getLock("left"), a.getLock("right"));
        b.getLock("right").lock(LONG_LEASE, SECONDS);
        equal(both.tryLock(), false);
        await("a failed attempt holds nothing", () -> !b.getLock("left").isLocked());
        b.getLock("right").unlock();
        assertTrue(both.tryLock(), "both are free");
        equal(queryInteger("EXISTS left right"), 2L);
        both.unlock();
        equal(queryInteger("EXISTS left right"), 0L);
    }

    static void semaphore() throws Exception {
        RSemaphore seats = a.getSemaphore("seats");
        seats.trySetPermits(2);
        seats.acquire(2);
        equal(b.getSemaphore("seats").tryAcquire(), false);
        var waiter = background(() -> b.getSemaphore("seats").acquire());
        awaitSubscriber("redisson_sc:{seats}");
        seats.release(2);
        awaitResult(waiter);
        equal(seats.availablePermits(), 1);
    }

    static void rateLimiter() throws Exception {
        a.getRateLimiter("hourly").trySetRate(RateType.OVERALL, 2, Duration.ofHours(1));
        equal(a.getRateLimiter("hourly").tryAcquire(2), true);
        equal(b.getRateLimiter("hourly").tryAcquire(), false);
        RRateLimiter perSecond = a.getRateLimiter("perSecond");
        perSecond.trySetRate(RateType.OVERALL, 1, Duration.ofSeconds(1));
        equal(perSecond.tryAcquire(), true);
        await("the permit comes back", perSecond::tryAcquire);
    }

    static void mapCache() throws Exception {
        RMapCache<String, String> map = a.getMapCache("cache");
        var created = new LinkedBlockingQueue<String>();
        b.<String, String>getMapCache("cache").addListener((EntryCreatedListener<String, String>) e -> created.add(e.getKey()));
        map.put("kept", "long", 1, HOURS);
        equal(next(created), "kept");
        map.put("brief", "short", 100, MILLISECONDS);
        await("the entry expires", () -> map.get("brief") == null);
        equal(map.readAllMap(), Map.of("kept", "long"));
    }

    @SuppressWarnings("deprecation") // its successor is not in the open-source edition
    static void delayedQueue() throws Exception {
        RDelayedQueue<String> delayed = a.getDelayedQueue(a.getBlockingQueue("due"));
        delayed.offer("much later", 1, HOURS);
        long offered = System.currentTimeMillis();
        delayed.offer("soon", 300, MILLISECONDS);
        equal(b.getBlockingQueue("due").poll(TIMEOUT, SECONDS), "soon");
        assertTrue(System.currentTimeMillis() - offered >= 300, "the delay is kept");
        equal(delayed.readAll(), List.of("much later"));
    }
}
