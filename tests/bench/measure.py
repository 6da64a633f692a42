"""The method of the benchmarks: short alternating windows, compared in pairs.

Two whole runs of a program can differ by 20%, so a cost of 1% can only be seen between windows that
are milliseconds apart. The figure is the median of the pairs, with its 95% confidence interval.
"""

import math
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from support import LISP_ENVIRONMENT, LUA_ENVIRONMENT, LUAJIT, PYTHON_ENVIRONMENT, VMSCOPE

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 200))
SUBJECT = Path(__file__).with_name("subject.lua")

Window = Callable[[], float]  # runs a fixed piece of work, and returns its seconds


class Estimate(NamedTuple):
    median: float
    low: float
    high: float

    def show(self, scale: float = 100, unit: str = "%") -> str:
        median, low, high = (value * scale for value in self)
        return f"{median:.2f}{unit} ({low:.2f} to {high:.2f})"


def estimate(values: Sequence[float]) -> Estimate:
    ordered, middle = sorted(values), len(values) // 2
    reach = min(math.ceil(0.98 * math.sqrt(len(values))), middle - 1)
    return Estimate(ordered[middle], ordered[middle - reach], ordered[middle + reach])


def slowdowns(windows: dict[str, Window], rounds: int) -> dict[str, list[float]]:
    """Times every window in turn against the first, which comes before it and after it by turns."""
    (_, baseline), *others = windows.items()
    found: dict[str, list[float]] = {name: [] for name, _ in others}
    for turn in range(rounds):
        for name, window in others:
            times = [baseline(), window()] if turn % 2 else [window(), baseline()][::-1]
            found[name].append(times[1] / times[0] - 1)
    return found


class Subject:
    """A VM that runs each line that it is sent, perhaps under another command."""

    def __init__(self, *under: object, vm: Sequence[object] = (LUAJIT, SUBJECT),
                 descriptors: Sequence[int] = ()) -> None:
        self.process = subprocess.Popen(
            ["timeout", "3600", *map(str, (*under, *vm))], text=True, bufsize=1,
            pass_fds=descriptors,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            env={**os.environ, **LUA_ENVIRONMENT, **PYTHON_ENVIRONMENT, **LISP_ENVIRONMENT})

    def send(self, code: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(" ".join(code.split()) + "\n")

    def receive(self) -> list[float]:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, "the measured process has died"
        return [float(word) for word in line.split()]

    def __call__(self, code: str) -> list[float]:
        self.send(code)
        return self.receive()

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate(timeout=120)


def run_into(path: Path, *flags: object) -> tuple[object, ...]:
    return (VMSCOPE, "run", "-o", path, *flags, "--")


def row(name: str, figure: str) -> None:
    print(f"  {name:<52}{figure}", flush=True)
