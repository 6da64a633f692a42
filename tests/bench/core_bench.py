"""The recorder, the file and the views, measured on LuaJIT."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from measure import ROUNDS, Subject, Window, estimate, row, run_into, slowdowns
from support import BUILD, VMSCOPE, Profile, run

SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
STEPS = 5_000_000  # about 10 ms
TRIGGERS = ("thread", "perf")
ONE_CPU = ("taskset", "-c", max(os.sched_getaffinity(0)))
LOAD = 'scope = require "vmscope" core = require "vmscope.core"'


def has_perf() -> bool:
    return subprocess.run(["perf", "record", "-e", "cpu-clock", "-o", "/dev/null", "true"],
                          capture_output=True, timeout=60).returncode == 0


def window(subject: Subject, on: str = "", off: str = "", steps: int = STEPS) -> Window:
    """Whatever starting costs is over before the clock starts."""
    code = f"{on} deep({STEPS // 2}) local t = timed(deep, {steps}) {off} return t"
    return lambda: subject(code)[0]


def sampled_window(subject: Subject, options: str, steps: int = STEPS) -> Window:
    return window(subject, f'assert(core.call("start", "{options}"))', 'core.call "stop"', steps)


def perf_window(stack: ExitStack, folder: Path, subject: Subject, rate: int) -> Window:
    pipes = [folder / f"{name}{rate}" for name in ("control", "done")]
    for pipe in pipes:
        os.mkfifo(pipe)
    pid = int(subject('return status "Pid"')[0])
    perf = subprocess.Popen(
        f"perf record -q -g -e cpu-clock -F {rate} -D -1 -t {pid} -o {folder}/perf{rate}.data "
        f"--control fifo:{pipes[0]},{pipes[1]}".split(), stderr=subprocess.DEVNULL)
    stack.callback(perf.wait, 60)
    stack.callback(perf.terminate)
    control, done = (stack.enter_context(open(pipe, "r+b", buffering=0)) for pipe in pipes)

    def between_commands() -> float:
        control.write(b"enable\n")
        done.read(16)
        seconds = window(subject)()
        control.write(b"disable\n")
        done.read(16)
        return seconds
    return between_commands


def added_time(folder: Path) -> None:
    """Time added to the sampled thread, 20 Lua frames deep (target: 1.3x an empty handler)"""
    for rate in (1000, 10000):
        with ExitStack() as stack:
            subject = stack.enter_context(Subject())
            subject(f'{LOAD} floor = ffi.load "{BUILD}/bench/floor.so"')
            subject('peer = require "jit.profile"')
            windows = {"": window(subject), "an empty handler":
                       window(subject, f"floor.floor_start({rate})", "floor.floor_stop()")}
            for trigger in TRIGGERS:
                windows[f"vmscope, {trigger} trigger"] = sampled_window(
                    subject, f"rate={rate}&trigger={trigger}")
            if has_perf():
                windows["perf record -g"] = perf_window(stack, folder, subject, rate)
            windows["luajit -jp"] = window(
                subject, 'peer.start("fi1", function(thread) peer.dumpstack(thread, "F", 20) end)',
                f"peer.stop() deep({STEPS // 10})")
            found = {name: estimate(values) for name, values in slowdowns(windows, ROUNDS).items()}
            for name, added in found.items():
                ratio = added.median / found["an empty handler"].median
                row(f"{rate} Hz, {name}", f"{added.show()}  {ratio:.2f}x")


def one_cpu(_: Path) -> None:
    """Slowdown at 1 kHz when the program and the sampler thread share one CPU"""
    with Subject(*ONE_CPU) as subject:
        subject(LOAD)
        windows = {"": window(subject)}
        for trigger in TRIGGERS:
            windows[f"{trigger} trigger"] = sampled_window(subject, f"trigger={trigger}")
        for name, values in slowdowns(windows, ROUNDS).items():
            row(name, estimate(values).show())


def all_in(folder: Path) -> None:
    """All-in cost: slowdown, plus the CPU time of the sampler and the collector (target: 1%)"""
    collector = """local f = io.open("/proc/" .. status "PPid" .. "/schedstat")
        local collector = f:read "*n" / 1e9 f:close()
        return thread_cpu(), process_cpu(), collector"""
    for flags in (("--rate", 100), ("--budget", 1), ("--rate", 1000)):
        for trigger in TRIGGERS:
            with Subject(*run_into(folder / "p", *flags, "--trigger", trigger)) as subject:
                before = subject(f"repeat_for(3, deep, {STEPS}) {collector}")
                after = subject(f"repeat_for(8, deep, {STEPS}) {collector}")
            program, process, outside = (b - a for a, b in zip(before, after))
            rate = round(Profile(folder / "p").info()["rate_reached"])
            with Subject() as subject:
                subject(LOAD)
                slowdown = estimate(slowdowns(
                    {"": window(subject, steps=2 * STEPS),
                     "on": sampled_window(subject, f"rate={rate}&trigger={trigger}", 2 * STEPS)},
                    ROUNDS)["on"])
            sampler, outside = (process - program) / program, outside / program
            row(f"{flags[0]} {flags[1]}, {trigger} trigger ({rate} Hz)",
                f"{100 * (slowdown.median + sampler + outside):.2f}% = {slowdown.show()} + "
                f"{100 * sampler:.2f}% + {100 * outside:.2f}%")


def delivered(folder: Path) -> None:
    """Samples per CPU second when 10 kHz is asked for (target: 9,500)"""
    for cpus in ((), ONE_CPU):
        for trigger in TRIGGERS:
            under = run_into(folder / "p", "--rate", 10000, "--trigger", trigger)
            with Subject(*under, *cpus) as subject:
                subject(f"repeat_for(3, deep, {STEPS})")
            row(f"{trigger} trigger{', on one CPU' if cpus else ''}",
                f"{Profile(folder / 'p').info()['rate_reached']:.0f}")
    with Subject() as subject:
        ticks, = subject(f"""local peer, ticks = require "jit.profile", 0
            peer.start("fi1", function(_, count) ticks = ticks + count end)
            repeat_for(3, deep, {STEPS}) peer.stop() return ticks / 3""")
    row("luajit -jp, at its highest rate", f"{ticks:.0f}")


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
                       "vmscope, in full: the first 2,000 traces": (under, "")}, "compile, 50")
    between_processes({"a minimal trace handler": ((), minimal),
                       "vmscope, from then on": (under, "")}, "compile, 100", "compile(3000)")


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


SECTIONS = (added_time, one_cpu, all_in, delivered, stopped, reporting, latency, million, drilling,
            memory)
