import java.lang.foreign.AddressLayout;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** Has qsort call back into Java, through the foreign function interface of Java 22 and later. */
@SuppressWarnings("restricted")
public final class Foreign {
    private static final int COUNT = 1000;
    private static final Linker LINKER = Linker.nativeLinker();
    private static final MethodHandle QSORT = LINKER.downcallHandle(
        LINKER.defaultLookup().find("qsort").orElseThrow(),
        FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, ValueLayout.JAVA_LONG,
                                  ValueLayout.JAVA_LONG, ValueLayout.ADDRESS));

    private Foreign() { }

    static int compare(MemorySegment left, MemorySegment right) {
        return left.get(ValueLayout.JAVA_INT, 0) - right.get(ValueLayout.JAVA_INT, 0);
    }

    static void sort(MemorySegment numbers, MemorySegment order) throws Throwable {
        for (int i = 0; i < COUNT; i++) {
            numbers.setAtIndex(ValueLayout.JAVA_INT, i, i * 7919 % 1009);
        }
        QSORT.invokeExact(numbers, (long) COUNT, (long) Integer.BYTES, order);
    }

    public static void main(String[] arguments) throws Throwable {
        AddressLayout number = ValueLayout.ADDRESS.withTargetLayout(ValueLayout.JAVA_INT);
        FunctionDescriptor type = FunctionDescriptor.of(ValueLayout.JAVA_INT, number, number);
        MethodHandle compare =
            MethodHandles.lookup().findStatic(Foreign.class, "compare", type.toMethodType());
        MemorySegment order = LINKER.upcallStub(compare, type, Arena.global());
        MemorySegment numbers = Arena.global().allocate(ValueLayout.JAVA_INT, COUNT);
        for (int i = 0; i < 600; i++) {
            sort(numbers, order);
        }
    }
}
