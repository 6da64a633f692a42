"""pypy_shares.py SECONDS: four kinds of work, which print the CPU time that they took."""

import gc
import sys
import time
import zlib

TEXT = bytes(range(256)) * 400


def mix(x, i):
    return (x * 31 + i) % 1009 * i % 977


def inlining():
    x = 1
    for i in range(300000):
        x = mix(x, i)
    return x


def interpreted():
    exec(compile("x = 1\n" + "x = x * 3 % 7\n" * 300, "<once>", "exec"), {})


def compressing():
    return zlib.compress(TEXT, 9)


def allocating():
    kept = [None] * 5000
    for i in range(100000):
        kept[i % 5000] = [i, str(i)]


class Collections:
    """What PyPy itself says of the time in its collector."""
    seconds = 0.0

    def on_gc_minor(self, statistics):
        Collections.seconds += statistics.duration

    on_gc_collect_step = on_gc_minor
    on_gc_collect = None


def main():
    gc.hooks.set(Collections())
    began = time.monotonic()
    spent = dict.fromkeys([inlining, interpreted, compressing, allocating], 0.0)
    while sum(spent.values()) < float(sys.argv[1]):
        for work in spent:
            before = time.thread_time()
            work()
            spent[work] += time.thread_time() - before
    for work, seconds in spent.items():
        print(work.__name__, seconds)
    print("gc", Collections.seconds)
    print("gc_cpu", Collections.seconds * sum(spent.values()) / (time.monotonic() - began))


main()
