"""Two loops, each with a line that ends in a slow instruction: slow_lines.py divide|load SECONDS"""

import sys
import time

ROUNDS, CELLS = 100000, 1 << 22


def divide(x: float) -> "tuple[float, int]":
    total = 0
    for i in range(ROUNDS):
        x = 3.7 / (3.7 / (3.7 / (3.7 / (3.7 / (3.7 / (3.7 / (3.7 / x)))))))  # slow divide
        total ^= i
    return x, total


def load(at: int, cells: "list[int]") -> "tuple[int, int]":
    total = 0
    for i in range(ROUNDS):
        at = cells[cells[at]]  # slow load
        total ^= i
    return at, total


def main(kind: str, seconds: str) -> None:
    cells = [(i * 20077 + 12345) % CELLS for i in range(CELLS if kind == "load" else 0)]
    at, end = 0, time.process_time() + float(seconds)
    while time.process_time() < end:
        if cells:
            at, _ = load(at, cells)
        else:
            divide(1.3)


main(*sys.argv[1:])
