"""cpython_shares.py SECONDS LIBRARY: kinds of work, which print the CPU time that they took."""

import ctypes
import gc
import itertools
import json
import sys
import time
from collections import defaultdict
from typing import Iterator

library = ctypes.CDLL(sys.argv[2])
clocks: defaultdict[str, float] = defaultdict(float)


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def calling() -> None:
    fibonacci(20)


def squares() -> Iterator[int]:
    for number in range(30000):
        yield number * number


def generating() -> None:
    sum(squares())


def extension() -> None:
    count = 300000
    library.divide(count)


def allocating() -> None:
    kept = []
    for number in range(15000):
        kept.append([number])
    kept.clear()  # or else they are freed after the function has left the stack


def note_collection(phase: str, _: object) -> None:
    clocks["gc"] += time.thread_time() * (1 if phase == "stop" else -1)


def main() -> None:
    gc.set_threshold(7000, 1, 1)  # few enough that the callbacks take no time
    gc.callbacks.append(note_collection)
    kinds = itertools.cycle([calling, generating, extension, allocating])
    last = began = time.thread_time()
    while last < began + float(sys.argv[1]):
        (work := next(kinds))()
        clocks[work.__name__] -= last - (last := time.thread_time())
    print(json.dumps(clocks))


main()
garbage = [[number] for number in range(50000)]  # for the shutdown to free
