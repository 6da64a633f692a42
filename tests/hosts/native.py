"""Builds the C programs of tests/programs once, and plays their scenarios under `vmscope run`."""

import atexit
import functools
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest

from support import BUILD, PROGRAMS, as_shares, compile_c, expect_share, record, run

FOLDER = Path(tempfile.mkdtemp(prefix="vmscope-programs-"))
FOLDER.chmod(0o755)
atexit.register(shutil.rmtree, FOLDER)

RECORDER = BUILD / "lib" / "libvmscope.so.0"
TOP_RATE = ("--rate", "10000")

# Where the kernel refuses perf events, "auto" is the timer.
each_trigger = pytest.mark.parametrize("trigger", ["thread", "auto"])
ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)))
TICK_RATE = round(1 / time.clock_getres(6))  # CLOCK_MONOTONIC_COARSE


@functools.cache
def program(source, *flags):
    return compile_c(source, FOLDER / Path(source).stem, f"-I{BUILD}/include",
                     "-Wl,-z,now", *flags)


@functools.cache
def go_program(source, linker_flags):
    output = Path(tempfile.mkdtemp(dir=FOLDER)) / Path(source).stem
    run("go", "build", f"-ldflags={linker_flags}", "-o", output, PROGRAMS / source,
        env={"GOCACHE": str(BUILD / "go-cache")}, timeout=300)
    return output


def without_perf():
    """What to put before a command for the kernel to refuse it perf events."""
    return "env", "KEEP_USER=1", program("sandbox.c", "-lseccomp")


def play(folder, source, *arguments, trigger="auto", flags=TOP_RATE, under=(), **options):
    """Each scenario checks its own behaviour, so this fails if the program was harmed."""
    return record(folder, *under, program(source), *arguments, env={"RECORDER": str(RECORDER)},
                  flags=(*flags, "--trigger", trigger), **options)


def assert_shares(profile, by, tolerance):
    """Compares the rows that the program has timed, as shares of their sum."""
    truth = {name: float(seconds) for name, seconds in
             (line.rsplit(" ", 1) for line in profile.done.stdout.splitlines())}
    found = {row["name"]: row["total_percent"] for row in profile.report(by)
             if row["name"] in truth}
    expect_share(as_shares(found), as_shares(truth), within=tolerance)
    # The rest is the kernel's, and reading the clock.
    expect_share(min(sum(found.values()), 100), 100, within=20)
