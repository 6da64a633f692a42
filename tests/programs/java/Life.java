import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.SocketTimeoutException;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.LockSupport;

/** The things that a JVM does besides computing. Each argument is one of them. */
public final class Life {
    private static final long MILLISECOND = 1000000;
    private static final List<Object> KEPT = new ArrayList<>();
    private static volatile long sink;
    private static volatile boolean isDone;

    private Life() { }

    static native long withoutTables(long rounds);

    static native long callBack(long milliseconds);

    static long work(long milliseconds) {
        long x = 1;
        for (long end = cpu() + milliseconds * MILLISECOND; cpu() < end;) {
            x = step(x);
        }
        sink = x;
        return x;
    }

    static long step(long x) {
        for (int i = 0; i < 200000; i++) {
            x = x * 31 ^ x >>> 7;
        }
        return x;
    }

    static long cpu() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static long größe(long milliseconds) {
        return work(milliseconds);
    }

    static void threads() throws InterruptedException {
        Thread named = new Thread(() -> größe(40), "a name of more than fifteen bytes: é𝔸");
        Thread renamed = new Thread(() -> {
            Thread.currentThread().setName("renamed to something that is long");
            work(40);
        });
        named.start();
        renamed.start();
        named.join();
        renamed.join();
    }

    static void garbage() {
        for (int i = 0; i < 300000; i++) {
            KEPT.add(new StringBuilder("secret-").append(i % 7 * 1001).append("-word").toString());
        }
        for (int i = 0; i < 6; i++) {
            System.gc();
        }
    }

    static long deep(int depth) {
        return depth == 0 ? work(100) : deep(depth - 1) + 1;
    }

    @SuppressWarnings("restricted")
    static void natives() {
        System.loadLibrary("life");
        for (long end = cpu() + 100 * MILLISECOND; cpu() < end;) {
            sink = withoutTables(1000000);
        }
        callBack(100);
    }

    static void expectWait(String name, Callable<?> wait) throws Exception {
        long start = System.nanoTime();
        try {
            wait.call();
        } catch (SocketTimeoutException expected) {
            sink++;
        }
        boolean isFull = System.nanoTime() - start >= 99 * MILLISECOND;
        System.out.println(isFull ? name : name + " is short");
    }

    static Object nap() throws InterruptedException {
        Thread.sleep(100);
        return null;
    }

    static void waits() throws Exception {
        Thread busy = new Thread(() -> {
            while (!isDone) {
                sink = step(sink);
            }
        });
        busy.start();
        expectWait("sleep", Life::nap);
        expectWait("park", () -> {
            LockSupport.parkNanos(100 * MILLISECOND);
            return null;
        });
        try (Selector selector = Selector.open();
             ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            expectWait("select", () -> selector.select(100));
            server.setSoTimeout(100);
            expectWait("accept", server::accept);
        }
        isDone = true;
    }

    static void surroundings() throws Exception {
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
        System.out.println(new Thread().getName());
        Thread.getAllStackTraces().keySet().stream().map(Thread::getName).sorted()
            .forEach(System.out::println);
        new ProcessBuilder("sh", "-c", "env | grep -i java").inheritIO().start().waitFor();
        String java = ProcessHandle.current().info().command().orElseThrow();
        new ProcessBuilder(java, "-cp", System.getProperty("java.class.path"), "Life", "work")
            .inheritIO().start().waitFor();
    }

    static void signal(String name) throws Exception {
        new ProcessBuilder("sh", "-c", "kill -" + name + " $PPID").start();
        Thread.sleep(60000);
    }

    public static void main(String[] arguments) throws Exception {
        for (String argument : arguments) {
            switch (argument) {
                case "work": work(150); break;
                case "threads": threads(); break;
                case "garbage": garbage(); break;
                case "deep": deep(3000); break;
                case "natives": natives(); break;
                case "waits": waits(); break;
                case "surroundings": surroundings(); break;
                case "exit": System.exit(3); break;
                case "halt": Runtime.getRuntime().halt(3); break;
                default: signal(argument);
            }
        }
    }
}
