"""Evaluates each line of its input, and prints the numbers that it gives."""

import argparse
import ast
import cProfile
import inspect
import os
import sys
import time

STALL = 4e-6
STEPS = 150 if sys.implementation.name == "pypy" else 10  # they take about a microsecond
TEXT = inspect.getsource(argparse)


def watch(seconds):
    start = last = time.perf_counter()
    x = steps = stalls = 0
    steady = 0.0
    while last < start + seconds:
        for i in range(STEPS):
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
    import _vmprof
    with open(os.devnull, "wb") as sink:
        _vmprof.enable(sink.fileno(), 0.001, 0, 0, 0, 0)
        window(seconds)
        stretch = window(seconds)
        _vmprof.disable()
    return stretch


def rewrite() -> float:
    start = time.perf_counter()
    ast.unparse(ast.parse(TEXT))
    return time.perf_counter() - start


def under_cprofile() -> float:
    return cProfile.Profile().runcall(rewrite)


for line in sys.stdin:
    print(eval(line), flush=True)
