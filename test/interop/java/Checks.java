import module java.base;

/** Runs named checks, and reports them in the lines that the runner reads. */
abstract class Checks {
    static final String HOST = "127.0.0.1";
    static final int PORT = Integer.parseInt(System.getenv("INTEROP_PORT"));
    /** Seconds after which a wait fails. Only a broken server reaches it. */
    static final int TIMEOUT = 60;
    /** Bytes that are not text, with a line ending among them. */
    static final byte[] BINARY = {0, -1, '\r', '\n', -128, 42};

    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    interface Step {
        void run() throws Exception;
    }

    /** Reports the version of an artifact on the class path, and ends the process after the checks. */
    static void suite(String artifact, Step checks) {
        for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
            Path release = Path.of(entry).getParent();
            if (entry.endsWith(".jar") && release.getParent().endsWith(artifact)) {
                IO.println("version " + release.getFileName());
            }
        }
        try {
            checks.run();
        } catch (Throwable failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }

    static void check(String name, Step step) throws Exception {
        IO.println("check " + name);
        step.run();
    }

    static void equal(Object got, Object expected) {
        if (!Objects.deepEquals(got, expected)) {
            throw new AssertionError("got and expected: " + Arrays.deepToString(new Object[] {got, expected}));
        }
    }

    static void assertTrue(boolean condition, String what) {
        if (!condition) {
            throw new AssertionError("assertion failed: " + what);
        }
    }

    /** Expects an exception that, or whose cause, has the text in its class or message. */
    static void assertThrows(String text, Step step) throws Exception {
        try {
            step.run();
        } catch (Exception failure) {
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                if (cause.toString().contains(text)) {
                    return;
                }
            }
            throw failure;
        }
        throw new AssertionError("no failure with " + text);
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(TIMEOUT);
        while (!condition.call()) {
            assertTrue(System.nanoTime() < deadline, what);
            Thread.sleep(20);
        }
    }

    static <T> T next(BlockingQueue<T> queue) throws InterruptedException {
        return Objects.requireNonNull(queue.poll(TIMEOUT, TimeUnit.SECONDS), "nothing arrived");
    }

    static Future<?> background(Step step) {
        return THREADS.submit(() -> {
            step.run();
            return null;
        });
    }

    static <T> T awaitResult(Future<T> future) throws Exception {
        return future.get(TIMEOUT, TimeUnit.SECONDS);
    }

    /** Runs a step so many times in each of several threads. */
    static void runConcurrently(int threads, int times, Step step) throws Exception {
        List<Future<?>> running = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            running.add(background(() -> {
                for (int n = 0; n < times; n++) {
                    step.run();
                }
            }));
        }
        for (Future<?> thread : running) {
            awaitResult(thread);
        }
    }
}
