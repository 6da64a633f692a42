"""Builds the C programs of tests/programs once, and plays their scenarios under `vmscope run`."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import pytest

from support import BUILD, compile_c, record

FOLDER = Path(tempfile.mkdtemp(prefix="vmscope-programs-"))
FOLDER.chmod(0o755)
atexit.register(shutil.rmtree, FOLDER)

RECORDER = BUILD / "lib" / "libvmscope.so.0"
TOP_RATE = ("--rate", "10000")

# Where the kernel refuses perf events, "perf" is the sampler thread again.
each_trigger = pytest.mark.parametrize("trigger", ["thread", "perf"])


@functools.cache
def program(source, *flags):
    return compile_c(source, FOLDER / Path(source).stem, f"-I{BUILD}/include", *flags)


def play(folder, source, *arguments, trigger="auto", flags=TOP_RATE, under=(), **options):
    """Each scenario checks its own behaviour, so this fails if the program was harmed."""
    return record(folder, *under, program(source), *arguments, env={"RECORDER": str(RECORDER)},
                  flags=(*flags, "--trigger", trigger), **options)
