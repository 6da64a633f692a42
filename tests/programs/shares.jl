# Prints the CPU time of two functions, and on standard error what it can see of a profiler.
@inline mix(value, index) = (value * 31 + index) % 1009

@noinline function arithmetic(count::Int)
    value = 1
    for index in 1:count
        value = mix(value, index)
    end
    value
end

@noinline arithmetic(count::Int32) = sum(index -> sqrt(index), 1:count)

@noinline allocating(count) = length([string("item ", index) for index in 1:count])

@noinline endless(depth) = endless(depth + 1) + 1

clock() = ccall(:clock, Clong, ()) / 1e6

function measure(name, work, count, seconds)
    work(count)
    start = clock()
    while clock() - start < seconds
        Base.donotdelete(work(count))
    end
    println(name, " ", clock() - start)
end

# Julia catches both with its handler of SIGSEGV, as it stops threads for the collector.
try
    endless(0)
catch error
    println(stderr, typeof(error))
end
wait(Threads.@spawn GC.gc(false))

println(stderr, haskey(ENV, "ENABLE_JITPROFILING"), " ", haskey(ENV, "JITDUMPDIR"))
measure("arithmetic", arithmetic, 200_000, 0.6)
measure("allocating", allocating, 5000, 0.3)
for _ in 1:200
    Base.donotdelete(arithmetic(Int32(1_000_000)))
end
