"""The recorder, the file and the views, measured on LuaJIT."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from measure import ROUNDS, Subject, estimate, row, run_into, slowdowns
from support import BUILD, VMSCOPE, Profile, run

SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
STEPS = 5_000_000  # about 10 ms
ONE_CPU = ("taskset", "-c", max(os.sched_getaffinity(0)))
LOAD = 'scope = require "vmscope"'


def has_perf() -> bool:
    return subprocess.run(["perf", "record", "-e", "cpu-clock", "-o", "/dev/null", "true"],
                          capture_output=True, timeout=60).returncode == 0


def short_processes(folder: Path) -> None:
    """A process that lives about 1 ms, under `run` (target: 0.4 ms more)"""
    with Subject(*ONE_CPU) as plain, Subject(*run_into(folder / "p"), *ONE_CPU) as profiled:
        pairs = [[subject('return spawn "/bin/true"')[0] for subject in (plain, profiled)]
                 for _ in range(5 * ROUNDS)]
    row("alone", estimate([alone for alone, _ in pairs]).show(1000, " ms"))
    row("more under run", estimate([ours - alone for alone, ours in pairs]).show(1000, " ms"))
    info = Profile(folder / "p").info()
    row("the cost that info gives, with the collector's",
        f"{1000 * info['cost_seconds'] / info['processes']:.2f} ms")


def between_processes(setups: dict[str, tuple[tuple[object, ...], str]], work: str,
                      warm_up: str = "") -> None:
    """Each process has its own luck with addresses, so the rounds are spread over many."""
    found: dict[str, list[float]] = {}
    for _ in range(10):
        with ExitStack() as stack:
            windows = {}
            for name, (under, code) in {"": ((), ""), **setups}.items():
                subject = stack.enter_context(Subject(*under, *ONE_CPU))
                subject(f"{code} {warm_up}")
                windows[name] = lambda subject=subject: subject(f"return timed({work})")[0]
            for name, values in slowdowns(windows, ROUNDS // 10).items():
                found.setdefault(name, []).extend(values)
    for name, values in found.items():
        row(name, estimate(values).show())


def stopped(_: Path) -> None:
    """Loaded but stopped, against a process that never had a thread (target: 0.2%, no wake-ups)"""
    was_used = f"{LOAD} scope.start() deep({STEPS}) scope.stop()"
    between_processes({"steady code": ((), was_used)}, f"deep, {STEPS}")
    between_processes({"nothing but malloc and free": ((), was_used)}, "allocate, 500000")
    with Subject() as subject:
        subject(was_used)
        counts = 'return status "Threads", status "\\nvoluntary_ctxt_switches"'
        before = subject(counts)
        time.sleep(2)
        after = subject(counts)
    wakeups = max(after[1] - before[1] - 1, 0)  # one is for our question
    row("other threads; wake-ups in 2 s", f"{after[0] - 1:.0f}; {wakeups:.0f}")


def reporting(folder: Path) -> None:
    """Code reporting, on a program that only compiles (target: 5 points over a minimal handler)"""
    minimal = """local util = require "jit.util"
        jit.attach(function(what, number)
          if what == "stop" then util.tracemc(number) util.traceinfo(number) end
        end, "trace")"""
    under = run_into(folder / "p", "--paused")
    between_processes({"a minimal trace handler": ((), minimal),
                       "vmscope": (under, "")}, "compile, 100", "compile(1000)")


def latency(_: Path) -> None:
    """Starting and stopping (targets: 50 ms for the first start; 1 ms later)"""
    first, starts, stops = [], [], []
    for _turn in range(20):
        with Subject() as subject:
            first += subject(f"return timed(function() {LOAD} scope.start() end)")
            for _again in range(10):
                subject(f"deep({8 * STEPS})")
                stop, start = subject("return timed(scope.stop), timed(scope.start)")
                stops.append(stop)
                starts.append(start)
    for name, values in (("require and first start", first), ("start", starts), ("stop", stops)):
        row(name, estimate(values).show(1000, " ms"))


def memory(folder: Path) -> None:
    """Memory added to the VM, in a soak with code churn (target: 32 MB, flat)"""
    setups = {"": (),
              "run --rotate 30 --keep 2": run_into(folder / "a", "--rotate", 30, "--keep", 2),
              "run --last 10": run_into(folder / "b", "--last", 10)}
    with ExitStack() as stack:
        subjects = {name: stack.enter_context(Subject(*under)) for name, under in setups.items()}
        sizes: dict[str, list[float]] = {name: [] for name in setups}
        for _ in range(5):
            for subject in subjects.values():
                subject.send(f"""
                    repeat_for({SOAK_SECONDS / 5}, function() compile(10) deep({STEPS}) end)
                    return status "VmRSS" / 1024""")
            for name, subject in subjects.items():
                sizes[name] += subject.receive()
    for name in list(setups)[1:]:
        row(f"{name}, every {SOAK_SECONDS // 5} s",
            " ".join(f"{ours - plain:.1f}" for ours, plain in zip(sizes[name], sizes[""])) + " MB")


def million(folder: Path) -> None:
    """A million samples: size (target: 20 bytes each) and first report (target: half of perf's)"""
    def record(*under: object, seconds: int) -> None:
        with Subject(*under) as subject:
            subject(f"repeat_for({seconds}, function() deep({STEPS}) allocate(100000) end)")

    def show(name: str, path: Path, count: float, *report: object) -> None:
        seconds = []
        for _ in range(7):
            start = time.monotonic()
            run(*report, path, timeout=600)
            seconds.append(time.monotonic() - start)
        row(f"{name}, {count:,} samples",
            f"{path.stat().st_size / count:.1f} bytes each; {estimate(seconds).show(1000, ' ms')}")

    ours, theirs = folder / "million", folder / "million.data"
    record(*run_into(ours, "--rate", 10000), seconds=102)
    show("vmscope", ours, Profile(ours).info()["samples"], VMSCOPE, "report")
    if has_perf():
        record(*"perf record -q -g -e cpu-clock -F 25000 -o".split(), theirs, seconds=41)
        count = run("perf", "script", "-i", theirs, "-F", "tid", "-G",
                    timeout=600).stdout.count("\n")
        show("perf record -g", theirs, count, "perf", "report", "--stdio", "-i")


def drilling(_: Path) -> None:
    """Each drill-down step (targets: 100 ms; 1 s with a time filter)"""
    subprocess.run([BUILD / "bench" / "large_profile"], check=True, timeout=1800)


SECTIONS = (short_processes, stopped, reporting, latency, million, drilling, memory)
