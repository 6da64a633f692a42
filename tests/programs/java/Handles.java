import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/**
 * Calls through a handle that is no constant. The JVM's code for that has no frame, but saves
 * registers for a collector's barrier, next to the return addresses of earlier calls.
 */
public final class Handles {
    private static MethodHandle handle;

    private Handles() { }

    static long target(long x) {
        return x + 1;
    }

    /** The frames of these two differ in size, so each depth gets a return address in turn. */
    static long small(int path) {
        return path == 0 ? 0 : 1 + (path % 2 == 0 ? small(path / 2) : large(path / 2, 1, 2));
    }

    static long large(int path, long a, long b) {
        return small(path) + a * b;
    }

    static long call(long x) throws Throwable {
        return (long) handle.invokeExact(x) + 1;
    }

    public static void main(String[] arguments) throws Throwable {
        MethodType type = MethodType.methodType(long.class, long.class);
        handle = MethodHandles.lookup().findStatic(Handles.class, "target", type);
        long sum = 0;
        for (int i = 0; i < 200_000; i++) {
            sum += small(i % 64);
            for (int j = 0; j < 50; j++) {
                sum += call(j);
            }
        }
        System.out.println(sum > 0);
    }
}
