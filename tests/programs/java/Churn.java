import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.IOException;
import java.io.InputStream;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;

/**
 * For some seconds it compiles, deoptimises, unloads classes, collects, overflows its stack and
 * starts threads. Every round must give the same result. A class runs in a thread of its name.
 */
public final class Churn {
    private static final AtomicLong WRONG = new AtomicLong();
    private static final byte[][] KEPT = new byte[2000][];

    private Churn() { }

    /** Each copy of it has a name of its own, of this length. */
    public static final class Copy00000 implements LongUnaryOperator {
        public long applyAsLong(long x) {
            long sum = x;
            for (int i = 0; i < 300; i++) {
                sum = sum * 31 + (x == -1 ? String.valueOf(sum).length() : i);
            }
            return sum;
        }
    }

    static final class Loader extends ClassLoader {
        LongUnaryOperator copy(String model, String name) throws ReflectiveOperationException {
            byte[] bytes = model.replace("Copy00000", name).getBytes(ISO_8859_1);
            return (LongUnaryOperator) defineClass(null, bytes, 0, bytes.length)
                .getConstructor().newInstance();
        }
    }

    static long use(LongUnaryOperator operator) {
        long sum = 0;
        for (int i = 0; i < 6000; i++) {
            sum += operator.applyAsLong(i);
            KEPT[i % KEPT.length] = new byte[200 + i % 300];
        }
        return sum + operator.applyAsLong(-1); // a branch that its compiled code lacks
    }

    static int overflow(int depth) {
        try {
            return overflow(depth + 1);
        } catch (StackOverflowError e) {
            return 1;
        }
    }

    static int faults(int[] array, int divisor) {
        try {
            return array.length / divisor;
        } catch (NullPointerException | ArithmeticException e) {
            return 1;
        }
    }

    static void sideWork() {
        int sum = overflow(0);
        for (int i = 0; i < 20000; i++) {
            sum += faults(i % 1000 == 0 ? null : new int[1], i % 777 == 0 ? 0 : 1);
        }
        if (sum != 20001) {
            WRONG.incrementAndGet();
        }
    }

    static String model() throws IOException {
        try (InputStream in = Churn.class.getResourceAsStream("Churn$Copy00000.class")) {
            return new String(in.readAllBytes(), ISO_8859_1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        long expected = use(new Copy00000());
        String model = model();
        List<WeakReference<Loader>> loaders = new ArrayList<>();
        int rounds = 0;
        for (; rounds < 40 || System.nanoTime() < end; rounds++) {
            Thread side = new Thread(null, Churn::sideWork, "side " + rounds % 4, 200 << 10);
            side.start();
            Loader loader = new Loader();
            loaders.add(new WeakReference<>(loader));
            String name = String.format("Copy%05d", (rounds + 1) % 100000);
            LongUnaryOperator copy = loader.copy(model, name);
            Thread user = new Thread(() -> WRONG.addAndGet(use(copy) == expected ? 0 : 1), name);
            user.start();
            user.join();
            side.join();
            if (rounds % 8 == 7) {
                System.gc();
            }
        }
        long unloaded = loaders.stream().filter(loader -> loader.get() == null).count();
        System.out.println("wrong " + WRONG + ", unloaded " + (unloaded > rounds / 2));
    }
}
