// With "shares", prints the CPU time of two methods. With "hazards", does what .NET uses signals for,
// and prints what it can see of a profiler.
using System;
using System.Diagnostics;
using System.Linq;
using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading.Tasks;

static class Shares
{
    const MethodImplOptions Separate = MethodImplOptions.NoInlining;
    const MethodImplOptions Optimized = Separate | MethodImplOptions.AggressiveOptimization;
    const int ThreadClock = 3;

    [DllImport("libc")]
    static extern int clock_gettime(int clock, long[] time);

    [DllImport("libc")]
    static extern IntPtr getenv(string name);

    static double Clock()
    {
        var time = new long[2];
        clock_gettime(ThreadClock, time);
        return time[0] + time[1] / 1e9;
    }

    // Neither of these two keeps a frame pointer.
    [MethodImpl(Optimized)]
    static long Leaf(long value) => value * value % 1009 * value % 1013;

    [MethodImpl(Optimized)]
    static long Middle(long value) => Leaf(value) + 1;

    [MethodImpl(Separate)]
    static long Arithmetic(int count)
    {
        long value = 2;
        for (int index = 0; index < count; index++) value = Middle(value + index);
        return value;
    }

    [MethodImpl(Separate)]
    static long Sorting(int count) =>
        Enumerable.Range(0, count).Select(index => $"item {index}").Order(StringComparer.Ordinal).Last().Length;

    static void Measure(Func<int, long> work, int count, double seconds)
    {
        double start = Clock();
        while (Clock() - start < seconds) work(count);
        Console.WriteLine($"Shares::{work.Method.Name} {Clock() - start}");
    }

    // These fault at their first instruction.
    [MethodImpl(Optimized)]
    static int Length(string text) => text.Length;

    [MethodImpl(Optimized)]
    static int Length(int[] numbers) => numbers.Length;

    static int Fault(int round)
    {
        if (round % 200 == 0) GC.Collect();
        var parameter = Expression.Parameter(typeof(int));
        if (round % 50 == 0) Expression.Lambda<Func<int, int>>(parameter, parameter).Compile()(1);
        try
        {
            return round % 2 == 0 ? Length((string)null) : Length((int[])null);
        }
        catch (NullReferenceException)
        {
            return 1;
        }
    }

    static void Hazards()
    {
        const string Switch = "DOTNET_PerfMapEnabled";
        Console.WriteLine($"{getenv(Switch)} {Environment.GetEnvironmentVariable(Switch)}");
        Console.WriteLine(Environment.GetEnvironmentVariables().Keys.Cast<string>()
            .Count(name => name.Length == 0 || name.Contains("PerfMap")));
        Process.Start("sh", ["-c", "env | grep -c '^=\\|PerfMap'"]).WaitForExit();
        var others = Task.Run(() => Enumerable.Range(0, 2000).Sum(Fault));
        Console.WriteLine(Enumerable.Range(0, 2000).Sum(Fault) + others.Result);
        Console.WriteLine(Arithmetic(20_000_000));
    }

    static void Main(string[] arguments)
    {
        if (arguments[0] == "hazards")
        {
            Hazards();
            return;
        }
        double seconds = double.Parse(arguments[1]);
        Measure(Arithmetic, 100_000, seconds);
        Measure(Sorting, 2000, seconds / 2);
    }
}
