"""What sampling costs on CPython, beside cProfile."""

import sys
from pathlib import Path

from hosts_bench import HERE, Host, measure, with_switchboard
from measure import ROUNDS, estimate, row, slowdowns

CPYTHON = Host((sys.executable, HERE / "subject.py"), "{}({})", None)


def cpython(folder: Path) -> None:
    """CPython: an interpreted loop under 20 frames. All in = slowdown + sampler + collector"""
    measure(folder, CPYTHON)


def cprofile(folder: Path) -> None:
    """CPython: the time added to parsing and printing a module, in which most steps are calls"""
    with with_switchboard(folder, CPYTHON) as (subject, switch):
        def sampled(options: str) -> float:
            switch(f"vmscope {options}")
            subject("rewrite()")  # whatever starting costs is over after this
            seconds = subject("rewrite()")[0]
            switch("off")
            return seconds

        subject("rewrite()")
        windows = {"": lambda: subject("rewrite()")[0],
                   "vmscope, the timer at 250 Hz": lambda: sampled("rate=250&trigger=timer"),
                   "vmscope at 1 kHz": lambda: sampled("rate=1000&trigger=auto"),
                   "cProfile": lambda: subject("under_cprofile()")[0]}
        for name, values in slowdowns(windows, ROUNDS).items():
            row(name, estimate(values).show())


SECTIONS = cpython, cprofile
