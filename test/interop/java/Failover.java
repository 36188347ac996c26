import module java.base;

/** The client's steps of a failover, which failover.go describes. The arguments are the sentinels. */
abstract class Failover extends Checks {
    static final String GROUP = "mymaster";

    static void follow(BiConsumer<String, String> set, Function<String, String> get, Function<String, Long> strlen) throws Exception {
        check("before the failover", () -> {
            retry("a write and a read succeed", () -> {
                set.accept("kept", "safe");
                return strlen.apply("kept") == 4;
            });
            retry("the client is ready", () -> {
                set.accept("ready", "yes");
                return true;
            });
        });
        check("after the failover", () -> {
            retry("the client follows", () -> get.apply("moved") != null);
            retry("a write succeeds", () -> {
                set.accept("after", "yes");
                return true;
            });
            retry("the earlier write is there", () -> "safe".equals(get.apply("kept")));
        });
    }

    /** Retries after a failure, as an application would. */
    static void retry(String what, Callable<Boolean> condition) throws Exception {
        await(what, () -> {
            try {
                return condition.call();
            } catch (RuntimeException failure) {
                IO.println(failure);
                return false;
            }
        });
    }
}
