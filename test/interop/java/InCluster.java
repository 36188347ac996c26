import module java.base;

/** A client's steps in the cluster scenario, which cluster.go describes. The argument is its name. */
abstract class InCluster extends Failover {
    static final int WRITES_PER_STAGE = 40;

    static void runStages(String name, BiConsumer<String, String> set, Function<String, String> get) throws Exception {
        int[] written = {0};
        check("writes continue through a reshard and a failover", () -> {
            var made = new HashMap<String, Integer>();
            while (made.getOrDefault("end", 0) < WRITES_PER_STAGE) {
                String[] stage = {null};
                retry("a write succeeds", () -> {
                    stage[0] = get.apply("stage");
                    set.accept(name + written[0], "value " + written[0]);
                    return stage[0] != null;
                });
                written[0]++;
                int inStage = made.merge(stage[0], 1, Integer::sum);
                if (inStage == WRITES_PER_STAGE) {
                    retry("the stage is reported", () -> {
                        set.accept("reached:" + name, stage[0]);
                        return true;
                    });
                } else if (inStage > WRITES_PER_STAGE) {
                    Thread.sleep(50);
                }
            }
        });
        check("no acknowledged write is lost", () -> {
            for (int i = 0; i < written[0]; i++) {
                int n = i;
                retry("write " + n + " is there", () -> ("value " + n).equals(get.apply(name + n)));
            }
        });
    }
}
