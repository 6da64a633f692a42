"""Evaluates each line of its input, and prints the numbers that it gives."""

import os
import sys
import time

import _vmprof
import vmscope


def deep(steps, depth=20):
    if depth:
        return deep(steps, depth - 1) + 1
    x = 0
    for i in range(steps):
        x = (x * 31 + i) % 1000003
    return x


def window(steps):
    start = time.perf_counter()
    deep(steps)
    return time.perf_counter() - start


def ours(rate, steps):
    vmscope.start(rate=rate)
    deep(steps)  # the first sample after a start describes the code
    seconds = window(steps)
    vmscope.stop()
    vmscope.clear()
    return seconds


def theirs(rate, steps):
    with open(os.devnull, "wb") as sink:
        _vmprof.enable(sink.fileno(), 1 / rate, 0, 0, 0, 0)
        deep(steps)  # the first sample after a start describes the code
        seconds = window(steps)
        _vmprof.disable()
    return seconds


for line in sys.stdin:
    print(eval(line), flush=True)
