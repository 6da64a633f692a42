import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Methods that time themselves. It prints the CPU nanoseconds of each. */
public final class Shares {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static long sink;

    private Shares() { }

    static long heavy(long x, int rounds) {
        for (int i = 0; i < rounds; i++) {
            x = x * 6364136223846793005L + i; // the heavy line
        }
        return x;
    }

    static long interpreted(long x, int rounds) {
        for (int i = 0; i < rounds; i++) {
            x = x / 3 + i; // the interpreted line
        }
        return x;
    }

    static long inlined(long x, int rounds) {
        for (int i = 0; i < rounds; i++) {
            x = x * 31 ^ x >>> 7; // the inlined line
        }
        return x;
    }

    /** The JIT inlines its callee, and either part can be timed without the other. */
    static long outer(long x, int ownRounds, int calleeRounds) {
        for (int i = 0; i < ownRounds; i++) {
            x = x * 37 ^ x >>> 5; // the outer line
        }
        return inlined(x, calleeRounds); // the inlined call
    }

    static long phase(int which, long x, int rounds) {
        switch (which) {
            case 0: return heavy(x, 6 * rounds);
            case 1: return interpreted(x, rounds / 8);
            case 2: return outer(x, rounds, 0);
            default: return outer(x, 0, 2 * rounds);
        }
    }

    public static void main(String[] arguments) {
        String[] names = {"heavy", "interpreted", "outer", "inlined"};
        long[] spent = new long[names.length];
        long wanted = (long) (Double.parseDouble(arguments[0]) * 1e9);
        for (int i = 0; i < 40000; i++) {
            sink += phase(i % names.length, i, 8);
        }
        for (long total = 0; total < wanted;) {
            for (int which = 0; which < names.length; which++) {
                long before = THREADS.getCurrentThreadCpuTime();
                for (int i = 0; i < 400; i++) {
                    sink += phase(which, sink, 10000); // the timed call
                }
                long took = THREADS.getCurrentThreadCpuTime() - before;
                spent[which] += took;
                total += took;
            }
        }
        for (int which = 0; which < names.length; which++) {
            System.out.println("Shares." + names[which] + " " + spent[which]);
        }
    }
}
