"""Code maps of other JITs, agreement with perf, and the web page."""

import time
from pathlib import Path

from chromium import browser, load
from linux_perf import HOT_LOOPS, both_opinions, largest_difference
from measure import Subject, estimate, row, run_into
from native import program
from support import ROOT, VMSCOPE, Profile, run


def code_loads(folder: Path) -> None:
    """100,000 code loads against 10,000, less a run with 10 (target: in proportion, so 10x)"""
    def cost(way: str, count: int) -> tuple[float, float]:
        done = run("time", "-f", "%U %S %M", *run_into(folder / "p"),
                   program("announcer.c", f"-I{ROOT}"), f"many,{way},{count},{count}",
                   "sleep,1500", "pid", cwd=folder)
        Path(f"/tmp/perf-{done.stdout.split()[-1]}.map").unlink(missing_ok=True)
        user, system, peak = map(float, done.stderr.split()[-3:])
        return user + system, peak / 1024

    for way, name in ("dump", "jitdump"), ("map", "perf map"):
        none, few, many = ([estimate(column).median for column in zip(*(
            cost(way, count) for _ in range(5)))] for count in (10, 10000, 100000))
        for column, unit in enumerate(("s of CPU", "MB at the peak")):
            small, large = few[column] - none[column], many[column] - none[column]
            row(f"{name}, {unit}", f"{small:.2f}, then {large:.2f}")


def perf_agreement(folder: Path) -> None:
    """The largest difference from `perf annotate` on one instruction (target: 3 points)"""
    for vm in HOT_LOOPS:
        (folder / vm).mkdir()
        ours, theirs, *counts = both_opinions(folder / vm, vm, 10)
        row(f"{vm}, {counts[0]:,} and {counts[1]:,} samples",
            f"{largest_difference(ours, theirs):.2f} points")


def web_page(folder: Path) -> None:
    """The web page of a million samples"""
    with Subject(*run_into(folder / "p", "--rate", 10000)) as subject:
        subject("repeat_for(102, function() deep(1000000) allocate(100000) end)")
    start = time.monotonic()
    run(VMSCOPE, "export", folder / "p", "-o", folder / "p.html")
    row(f"exporting {Profile(folder / 'p').info()['samples']:,} samples",
        f"{time.monotonic() - start:.2f} s, {(folder / 'p.html').stat().st_size / 1e6:.1f} MB")
    with browser() as driver:
        times = []
        for _ in range(7):
            start = time.monotonic()
            load(driver, folder / "p.html")
            times.append(time.monotonic() - start)
    row("opening it in Chromium", estimate(times).show(1, " s"))


SECTIONS = code_loads, perf_agreement, web_page
