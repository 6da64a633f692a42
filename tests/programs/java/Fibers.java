import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Virtual threads, where there are any, that yield deep in their stacks. */
public final class Fibers {
    private static volatile long sink;

    private Fibers() { }

    static long work(long x) {
        for (int i = 0; i < 20000; i++) {
            x = x * 31 ^ x >>> 7;
        }
        return x;
    }

    static void descend(int depth) {
        if (depth > 0) {
            pass(depth);
            return;
        }
        for (int i = 0; i < 50; i++) {
            Thread.yield();
            sink += work(i);
        }
    }

    static void pass(int depth) {
        descend(depth - 1);
    }

    static void start() {
        descend(30);
    }

    static ExecutorService executor() throws ReflectiveOperationException {
        return Runtime.version().feature() < 21 ? Executors.newFixedThreadPool(2)
            : (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor")
                .invoke(null);
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService executor = executor();
        for (int i = 0; i < 200; i++) {
            executor.execute(Fibers::start);
        }
        executor.shutdown();
        executor.awaitTermination(100, TimeUnit.SECONDS);
    }
}
