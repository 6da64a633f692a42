"""Evaluates each line of its input, and prints the numbers that it gives."""

import os
import sys
import time

import _vmprof

STALL = 4e-6


def watch(seconds):
    start = last = time.perf_counter()
    x = steps = stalls = 0
    steady = 0.0
    while last < start + seconds:
        for i in range(150):
            x = (x * 31 + i) % 1000003
        now = time.perf_counter()
        if now - last < STALL:
            steady += now - last
            steps += 1
        else:
            stalls += 1
        last = now
    return (last - start) / (steady * (1 + stalls / steps))


def window(seconds, depth=20):
    return window(seconds, depth - 1) + 0 if depth else watch(seconds)


def theirs(seconds):
    with open(os.devnull, "wb") as sink:
        _vmprof.enable(sink.fileno(), 0.001, 0, 0, 0, 0)
        window(seconds)
        stretch = window(seconds)
        _vmprof.disable()
    return stretch


for line in sys.stdin:
    print(eval(line), flush=True)
