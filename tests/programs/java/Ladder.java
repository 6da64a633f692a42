import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.function.LongUnaryOperator;
import java.util.zip.CRC32;

/**
 * Each rung calls only the next, each by another kind of call. So a stack that skips one is wrong.
 * They do little, to have most samples fall where frames are made and left.
 */
public final class Ladder {
    private static final MethodHandle RUNG5 = find();
    private static final LongUnaryOperator RUNG4 = Ladder::rung4;
    private static final Failure FAILURE = new Failure();
    private static final byte[] BYTES = "x".repeat(64).getBytes(StandardCharsets.UTF_8);
    private static final Object[] KEPT = new Object[4096];
    private static final Shape[] SHAPES = {new Square(), new Circle(), new Star()};
    private static Method reflected;
    private static MessageDigest digest;

    private Ladder() { }

    static final class Failure extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    interface Sided {
        long rung3(long x);
    }

    abstract static class Shape implements Sided {
        abstract long rung2(long x);
    }

    static final class Square extends Shape {
        long rung2(long x) {
            return sided(x).rung3(x);
        }

        public long rung3(long x) {
            return RUNG4.applyAsLong(x);
        }
    }

    static final class Circle extends Shape {
        long rung2(long x) {
            return sided(x).rung3(x + 1);
        }

        public synchronized long rung3(long x) {
            return RUNG4.applyAsLong(x + 1);
        }
    }

    static final class Star extends Shape {
        long rung2(long x) {
            return sided(x).rung3(x + 2);
        }

        public long rung3(long x) {
            return RUNG4.applyAsLong(x + 2);
        }
    }

    static Sided sided(long x) {
        return SHAPES[(int) (x / 3 % 3)];
    }

    static MethodHandle find() {
        try {
            MethodType type = MethodType.methodType(long.class, long.class);
            return MethodHandles.lookup().findStatic(Ladder.class, "rung5", type);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    static long rung1(long x) {
        try {
            return SHAPES[(int) (x % 3)].rung2(x);
        } catch (Failure e) {
            return 1;
        }
    }

    static long rung4(long x) {
        try {
            return (long) RUNG5.invokeExact(x);
        } catch (Failure e) {
            throw e;
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }

    static long rung5(long x) throws ReflectiveOperationException {
        if (x % 512 == 0) {
            throw FAILURE;
        }
        return x % 8 == 0 ? (Long) reflected.invoke(null, x) : rung6(x);
    }

    static long rung6(long x) {
        return rung7(x, x, x, x, x, x, x, x) + 1;
    }

    static long rung7(long a, long b, long c, long d, long e, long f, long g, long h) {
        return rung8(a + b + c + d + e + f + g - 6 * h) + 1;
    }

    static long rung8(long x) {
        int at = (int) (x % KEPT.length);
        switch ((int) (x % 23)) {
            case 0: KEPT[at] = BYTES.clone(); return 1;
            case 1: System.arraycopy(KEPT, 0, KEPT, 1, at % 40); return 2;
            case 2: return (long) Math.abs(Math.sin(x) * Math.pow(1.1, at % 9));
            case 3: digest.update(BYTES); return 3;
            case 4:
                CRC32 sum = new CRC32();
                sum.update(BYTES);
                return sum.getValue();
            case 5: return System.nanoTime() > 0 ? 1 : 0;
            case 6: return KEPT[at] instanceof Comparable ? 1 : 0;
            case 7: return System.identityHashCode(new Object()) == 0 ? 1 : 0;
            default: return x;
        }
    }

    public static void main(String[] arguments) throws Exception {
        reflected = Ladder.class.getDeclaredMethod("rung6", long.class);
        digest = MessageDigest.getInstance("SHA-256");
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        long sum = 0;
        for (long x = 0; x % 1000 != 0 || System.nanoTime() < end; x++) {
            sum += rung1(x);
        }
        System.out.println(sum > 0);
    }
}
