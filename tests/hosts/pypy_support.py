"""Runs Python on PyPy under the profiler."""

import textwrap

from support import PYPY, PYTHON_ENVIRONMENT, record, run

# `spend` calls its work again and again for so much of the thread's CPU time.
PRELUDE = "import sys, time; exec(" + repr("""
def spend(seconds, work, *arguments):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work(*arguments)
""") + ")"
# `--budget` chooses the cheap tier; this one is too high to lower the rate.
TIERS = {"hook": (), "cheap": ("--budget", 100)}


def write_script(folder, code, name="script.py"):
    """The prelude shares the first line, so the code's lines keep their numbers."""
    path = folder / name
    path.write_text(PRELUDE + textwrap.dedent(code))
    return path


def record_python(folder, code, *arguments, rate=5000, flags=(), **options):
    return record(folder, PYPY, "-B", write_script(folder, code), *arguments,
                  flags=("--rate", rate, *flags), **options)


def python(folder, code, *arguments):
    """Runs code that can import vmscope, and returns what it printed."""
    done = run(PYPY, write_script(folder, code), *arguments, env=PYTHON_ENVIRONMENT)
    assert done.stderr == ""
    return done.stdout
