"""One hot loop, for as many CPU seconds as the argument says."""

import math
import sys
import time


def step(x: float, i: int) -> float:
    return x / 1.0001 + math.sqrt(i)  # the inlined line


def hot(x: float) -> float:
    for i in range(1, 1_000_000):
        x = step(x, i) / 3
    return x


end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    hot(0.0)
