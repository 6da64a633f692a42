"""Four kinds of work in the standard library. Prints the CPU time that each took, as JSON."""

import ast
import colorsys
import difflib
import fractions
import json
import pprint
import time

import pypyjit

NEVER = 10 ** 9
LINES = [f"line {i * 7919 % 101} of some text" for i in range(40)]
with open(colorsys.__file__) as file:
    TREE = ast.parse(file.read())


def comparing():
    return list(difflib.ndiff(LINES, [line.replace("e", "E", 1) for line in LINES[:8]]))


def adding():
    return sum(fractions.Fraction(1, i) for i in range(1, 400))


def printing():
    return pprint.pformat({i: LINES for i in range(10)})


def unparsing():
    return ast.unparse(TREE)


def take_turns(seconds):
    spent = dict.fromkeys([comparing, adding, printing, unparsing], 0.0)
    while sum(spent.values()) < seconds:
        for work in spent:
            before = time.thread_time()
            work()
            spent[work] += time.thread_time() - before
    return {work.__name__: spent[work] for work in spent}


def measure():
    """Without new compilations: the profiler's hook would be on these clocks, and in no sample."""
    pypyjit.set_param(threshold=NEVER, function_threshold=NEVER, trace_eagerness=NEVER)
    return take_turns(1.2)


take_turns(0.6)
print(json.dumps(measure()))
