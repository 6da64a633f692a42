"""What every test on a real process needs: the built products, and running them with a timeout."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
BUILD = Path(os.environ.get("VMSCOPE_BUILD", ROOT / "build"))
VMSCOPE = BUILD / "bin" / "vmscope"
LUAJIT = shutil.which(os.environ.get("LUAJIT", "luajit"))
assert LUAJIT, "the tests need luajit"
PYPY = os.environ.get("PYPY", "pypy3")
SBCL = os.environ.get("SBCL", "sbcl")

LUA_ENVIRONMENT = {"LUA_PATH": f"{BUILD}/share/lua/5.1/?.lua;;"}
PYTHON_ENVIRONMENT = {"PYTHONPATH": f"{BUILD}/share/vmscope/python", "PYTHONDONTWRITEBYTECODE": "1"}
LISP_ENVIRONMENT = {"CL_SOURCE_REGISTRY": f"{BUILD}/share/common-lisp/source//"}
WITH_RECORDER = [f"-I{BUILD}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lvmscope"]


class Harm(Exception):
    """A program misbehaved."""


class ShareMissed(Exception):
    """Asks conftest.py for another try of the test. Only helpers raise it."""


def not_run(reason):
    """For a VM that some distributions lack. conftest.py names the test; CI fails it."""
    __tracebackhide__ = True
    (pytest.fail if os.environ.get("NEED_EVERY_VM") else pytest.skip)(reason)


def expect_unharmed(found, expected):
    if found != expected:
        raise Harm(f"the program gave {found!r}, not {expected!r}")


def expect_share(measured, expected, *, within):
    """Compares a measured percentage, or a dict of them by name, with what it should be.

    A miss by `within` points or more may be noise, so the test gets another try. Wrong names, or a
    share with no sample at all, are not noise and fail at once. Call this after the test's other
    checks, so that a miss cannot hide their failure.
    """
    __tracebackhide__ = True
    if not isinstance(expected, dict):
        measured, expected = {"the share": measured}, {"the share": expected}
    assert expected, "there is no share to compare"
    assert measured.keys() == expected.keys(), f"found {list(measured)}, not {list(expected)}"
    misses = [name for name in expected if not abs(measured[name] - expected[name]) < within]
    message = "; ".join(f"{name} is {measured[name]:.2f}%, not within {within:.3g} points of "
                        f"{expected[name]:.2f}%" for name in misses)
    assert all(measured[name] > 0 for name in misses), message
    if misses:
        raise ShareMissed(message)


def expect_unseen(profile, seconds=0, *, within):
    """As expect_share, for the time that is in no sample. A stall of the machine adds to that."""
    __tracebackhide__ = True
    unseen = profile.info()["unseen_seconds"]
    if not abs(unseen - seconds) < within:
        raise ShareMissed(f"{unseen:.3f} s are unseen, not within {within:.3g} of {seconds}")


def expect_none_lost(count):
    """As expect_share, for a ring that fills faster than a stall of the machine is over."""
    __tracebackhide__ = True
    if count:
        raise ShareMissed(f"{count} samples were lost")


def expect_enough(samples, least):
    """As expect_share. A stall of the machine can use up a short phase's CPU time, or hold up the
    sampler thread, without which samples come only at the kernel's tick."""
    __tracebackhide__ = True
    assert samples > 0, "no samples"
    if samples < least:
        raise ShareMissed(f"only {samples} samples, where {least} are needed")


def as_shares(amounts):
    """Each of a dict's amounts as a percentage of their sum."""
    return {name: 100 * amount / sum(amounts.values()) for name, amount in amounts.items()}


def run(*command, status=0, env=None, timeout=120, **options):
    """Runs a command to its end. Fails unless it exits with `status`; None accepts any."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [str(word) for word in command], env={**os.environ, **(env or {})}, timeout=timeout,
        capture_output=True, text=True, errors="surrogateescape", **options)
    if status not in (None, done.returncode):
        raise Harm(f"{command} exited with {done.returncode}\n{done.stdout}\n{done.stderr}")
    return done


def lua(code, *arguments, **options):
    """Runs Lua code that can `require "vmscope"`, and returns what it printed."""
    options["env"] = {**LUA_ENVIRONMENT, **options.get("env", {})}
    return run(LUAJIT, "-", *arguments, input=code, **options).stdout


def compile_c(source, output, *flags):
    """Compiles a C or C++ file of tests/programs, or one at an absolute path."""
    compiler = "c++" if str(source).endswith(".cc") else "cc"
    run(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", PROGRAMS / source, "-o", output, *flags)
    return output


class Profile:
    """A profile file, read through the `vmscope` command."""

    def __init__(self, path, done=None):
        self.path = path
        self.done = done  # the run that made it

    def json(self, command, *arguments):
        return json.loads(run(VMSCOPE, command, self.path, "--json", *arguments).stdout)

    def info(self):
        return self.json("info")

    def report(self, by, *arguments):
        return self.json("report", "--by", by, *arguments)

    def annotate(self, *arguments):
        return self.json("annotate", *arguments)

    def share(self, by, name, column="self_percent"):
        """The percentage of all rows called `name`."""
        return sum(row[column] for row in self.report(by) if row["name"] == name)


def record(directory, *command, flags=(), **options):
    """Runs a command under `vmscope run`."""
    path = Path(directory) / "profile.vmscope"
    return Profile(path, run(VMSCOPE, "run", "-o", path, *flags, "--", *command, **options))
