import static java.util.concurrent.TimeUnit.SECONDS;

import module java.base;

/** Runs one lock command per input line, for the checks against the kit's lock. */
public class LockPartner extends RedissonObjects {
    void main() {
        var client = connect();
        for (var commands = new Scanner(System.in); commands.hasNext(); ) {
            String command = commands.next(), name = commands.next();
            IO.println(switch (command) {
                case "try" -> client.getLock(name).tryLock();
                case "lock" -> {
                    client.getLock(name).lock(LONG_LEASE, SECONDS);
                    yield "locked";
                }
                case "unlock" -> {
                    client.getLock(name).unlock();
                    yield "unlocked";
                }
                case "fence" -> client.getFencedLock(name).lockAndGetToken(LONG_LEASE, SECONDS);
                default -> throw new IllegalArgumentException(command);
            });
        }
        Runtime.getRuntime().halt(0);
    }
}
