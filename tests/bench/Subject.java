import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import jdk.jfr.Recording;

/** Reads lines of the form window(SECONDS) or theirs(SECONDS), as hosts_bench.py describes them. */
public final class Subject {
    private static final long STALL = 4000;
    private static long sink;

    private Subject() { }

    static double watch(double seconds) {
        long start = System.nanoTime();
        long last = start;
        long steady = 0;
        long steps = 0;
        long stalls = 0;
        while (last < start + (long) (seconds * 1e9)) {
            for (int i = 0; i < 200; i++) {
                sink = (sink * 31 + i) % 1000003;
            }
            long now = System.nanoTime();
            long isSteady = now - last - STALL >>> 63;
            steady += isSteady * (now - last);
            steps += isSteady;
            stalls += 1 - isSteady;
            last = now;
        }
        return (last - start) / (steady * (1 + (double) stalls / steps));
    }

    static double window(double seconds, int depth) {
        return depth > 0 ? window(seconds, depth - 1) + 0 : watch(seconds);
    }

    static double theirs(double seconds, Duration period) {
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ExecutionSample").withPeriod(period);
            recording.start();
            window(seconds, 20);
            return window(seconds, 20);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Duration period = Duration.ofMillis(1000 / Integer.parseInt(arguments[0]));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            double seconds = Double.parseDouble(line.replaceAll("[^0-9.]", ""));
            boolean isTheirs = line.startsWith("theirs");
            System.out.println(isTheirs ? theirs(seconds, period) : window(seconds, 20));
        }
    }
}
