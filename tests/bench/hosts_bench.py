"""What sampling costs, measured in one way on every host.

Each subject has `window(SECONDS)`: under 20 frames, a compiled loop reads the clock about once a
microsecond. A step of more than 4 microseconds was interrupted. The result is the window's length
over what its steps would have taken undisturbed, which does not depend on the machine's speed from
one moment to the next.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import ROUNDS, SUBJECT, Subject, Window, estimate, row, run_into, slowdowns
from support import BUILD, LUAJIT, PYPY, SBCL, Profile

HERE = Path(__file__).parent
TICK_RATE = round(1 / time.clock_getres(6))  # CLOCK_MONOTONIC_COARSE
WINDOW_SECONDS = 0.04
TRIGGER_RATES = {"timer": TICK_RATE, "perf": 1000, "thread": 1000}
ALL_IN = {"timer": f"rate={TICK_RATE}&trigger=timer", "100 Hz": "rate=100&trigger=auto",
          "perf": "rate=1000&trigger=auto", "thread": "rate=1000&trigger=thread"}


class Host(NamedTuple):
    command: Sequence[object]
    call: str  # the form of a call in its language
    peer: str | None  # the profiler that it comes with, if that follows the tick
    works_on_first_thread: bool = True  # the empty handler interrupts only that


def children_of(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def cpu_by_thread(pid: int) -> dict[int, int]:
    return {int(tid): int(Path(f"/proc/{pid}/task/{tid}/schedstat").read_text().split()[0])
            for tid in os.listdir(f"/proc/{pid}/task")}


@contextmanager
def with_switchboard(folder: Path, host: Host) -> Iterator[tuple[Subject, Callable[[str], None]]]:
    ours, theirs = socket.socketpair()
    preload = (f'BENCH_SOCKET={theirs.fileno()} LD_PRELOAD="$LD_PRELOAD:$0" exec "$@"',
               BUILD / "bench" / "switchboard.so")

    def switch(order: str) -> None:
        ours.sendall(f"{order}\n".encode())
        assert ours.recv(1) == b"y", f"cannot do: {order}"
    with ours, theirs, Subject(*run_into(folder / "p", "--paused"), "sh", "-c", *preload,
                               vm=host.command, descriptors=[theirs.fileno()]) as subject:
        yield subject, switch


def added_time(folder: Path, host: Host) -> dict[str, float]:
    """Each timed window follows one that is not, in which whatever starting costs is over."""
    with with_switchboard(folder, host) as (subject, switch):
        subject(host.call.format("window", 1))

        def plain() -> float:
            return subject(host.call.format("window", WINDOW_SECONDS))[0]

        def switched(order: str) -> Window:
            def window() -> float:
                switch(order)
                plain()
                stretch = plain()
                switch("off")
                return stretch
            return window
        windows = {"": plain}
        for name, options in ALL_IN.items():
            windows[name] = switched(f"vmscope {options}")
        for name, rate in TRIGGER_RATES.items() if host.works_on_first_thread else ():
            windows[f"empty {name}"] = switched(f"{name} {rate}")
        if host.peer:
            windows[host.peer] = lambda: subject(host.call.format("theirs", WINDOW_SECONDS))[0]
        found = {name: estimate(values) for name, values in slowdowns(windows, ROUNDS).items()}
    for name, rate in TRIGGER_RATES.items():
        ours, empty = found[name], found.get(f"empty {name}")
        row(f"added: {name} at {rate} Hz", ours.show() + (
            f"; empty handler {empty.show()}; {ours.median / empty.median:.2f}x" if empty else ""))
    if host.peer:
        row(f"added: {host.peer} at {TICK_RATE} Hz", found[host.peer].show())
    return {name: found[name].median for name in ALL_IN}


def beside(folder: Path, host: Host, options: str) -> tuple[float, float]:
    """The CPU time of the sampler thread and of the collector, as shares of the busiest thread's,
    in the median second: reading a library's symbols is done only once."""
    flags = [f"--{option}" for option in options.split("&")]
    with Subject(*run_into(folder / "p", *flags), vm=host.command) as subject:
        second = host.call.format("window", 1)
        subject(second)
        collector, = children_of(subject.process.pid)
        program = max(children_of(collector), key=lambda pid: sum(cpu_by_thread(pid).values()))
        sampler, = (tid for tid in cpu_by_thread(program)
                    if Path(f"/proc/{tid}/comm").read_text() == "vmscope\n")
        readings = []
        for _ in range(8):
            subject(second)
            own = cpu_by_thread(program)
            collected = sum(cpu_by_thread(collector).values())
            readings.append((max(own.values()), own[sampler], collected))
    steps = [[after - before for before, after in zip(*pair)] for pair in pairwise(readings)]
    return (median(inside / main for main, inside, _ in steps),
            median(outside / main for main, _, outside in steps))


def measure(folder: Path, host: Host) -> None:
    for name, slowdown in added_time(folder, host).items():
        parts = slowdown, *beside(folder, host, ALL_IN[name])
        row(f"all in: {ALL_IN[name]}",
            f"{100 * sum(parts):.2f}% = " + " + ".join(f"{100 * part:.2f}%" for part in parts))
    with Subject(*run_into(folder / "p", "--rate", 10000), vm=host.command) as subject:
        subject(host.call.format("window", 4))
    row("the rate reached, when 10 kHz is asked for",
        f"{Profile(folder / 'p').info()['rate_reached']:.0f}")


def luajit(folder: Path) -> None:
    """LuaJIT: a compiled loop under 20 frames. All in = slowdown + sampler thread + collector"""
    measure(folder, Host((LUAJIT, SUBJECT), "return {}({})", "luajit -jp"))


def pypy(folder: Path) -> None:
    """PyPy, likewise"""
    measure(folder, Host((PYPY, HERE / "subject.py"), "{}({})", "_vmprof"))


def sbcl(folder: Path) -> None:
    """SBCL, likewise"""
    measure(folder, Host((SBCL, "--script", HERE / "subject.lisp"), "({} {})", "sb-sprof"))


def node(folder: Path) -> None:
    """Node, likewise"""
    measure(folder, Host(("node", HERE / "subject.js"), "{}({})", None))


SECTIONS = luajit, pypy, sbcl, node
