"""PyPy and SBCL, each beside the profiler that it comes with."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import ROUNDS, Subject, Window, estimate, row, run_into, slowdowns
from support import PYPY, SBCL, Profile

HERE = Path(__file__).parent
Call = Callable[..., str]  # writes a call in the guest's language


def steps_for(subject: Subject, call: Call, seconds: float) -> int:
    times = [subject(call("window", 1000000))[0] for _ in range(50)]
    return round(1000000 * seconds / min(times))


def slowdown_by_rate(vm: Sequence[object], call: Call, peer: str) -> dict[int, float]:
    with Subject(vm=vm) as subject:
        def window(*words: object) -> Window:
            return lambda: subject(call(*words))[0]
        steps = steps_for(subject, call, 0.02)
        windows = {f"{name} at {rate} Hz": window(function, rate, steps) for rate in (100, 1000)
                   for name, function in (("vmscope", "ours"), (peer, "theirs"))}
        found = slowdowns({"": window("window", steps), **windows}, ROUNDS)
    for name, values in found.items():
        row(f"slowdown: {name}", estimate(values).show())
    return {rate: estimate(found[f"vmscope at {rate} Hz"]).median for rate in (100, 1000)}


def children_of(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def cpu_by_thread(pid: int) -> dict[int, int]:
    return {int(tid): int(Path(f"/proc/{pid}/task/{tid}/schedstat").read_text().split()[0])
            for tid in os.listdir(f"/proc/{pid}/task")}


def all_in(folder: Path, vm: Sequence[object], call: Call, rate: int, slowdown: float) -> None:
    with Subject(*run_into(folder / "p", "--rate", rate), vm=vm) as subject:
        second = call("window", steps_for(subject, call, 1))
        collector, = children_of(subject.process.pid)
        program = max(children_of(collector), key=lambda pid: sum(cpu_by_thread(pid).values()))
        readings = []
        for seconds in 4, 8:
            for _ in range(seconds):
                subject(second)
            readings.append({**cpu_by_thread(program), **cpu_by_thread(collector)})
    used = {tid: time - readings[0].get(tid, 0) for tid, time in readings[1].items()}
    beside = sum(used.values()) / used[program] - 1
    row(f"all in at {rate} Hz",
        f"{100 * (slowdown + beside):.2f}% = {100 * slowdown:.2f}% + {100 * beside:.2f}% beside it")


def delivered(folder: Path, vm: Sequence[object], call: Call) -> None:
    with Subject(*run_into(folder / "p", "--rate", 10000), vm=vm) as subject:
        subject(call("window", steps_for(subject, call, 8)))
    row("vmscope's rate, when asked for 10 kHz",
        f"{Profile(folder / 'p').info()['rate_reached']:.0f}")


def pypy(folder: Path) -> None:
    """PyPy: a compiled loop under 20 frames (target: under 1% all in at 100 Hz)"""
    def call(function: str, *arguments: object) -> str:
        return f"{function}(*{arguments})"
    vm = PYPY, HERE / "subject.py"
    for rate, slowdown in slowdown_by_rate(vm, call, "_vmprof").items():
        all_in(folder, vm, call, rate, slowdown)
    delivered(folder, vm, call)


def sbcl(folder: Path) -> None:
    """SBCL: a loop under 20 frames"""
    def call(*words: object) -> str:
        return f"({' '.join(map(str, words))})"
    vm = SBCL, "--script", HERE / "subject.lisp"
    for rate, slowdown in slowdown_by_rate(vm, call, "sb-sprof").items():
        all_in(folder, vm, call, rate, slowdown)
    delivered(folder, vm, call)
    with Subject(vm=vm) as subject:
        seconds, = subject(call("theirs", 10000, steps_for(subject, call, 3)))
        samples, = subject(call("their-samples"))
    row("sb-sprof's rate, when asked for 10 kHz", f"{samples / seconds / 2:.0f}")


SECTIONS = pypy, sbcl
