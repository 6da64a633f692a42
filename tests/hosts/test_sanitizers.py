"""A runtime that polices its process runs as it does alone, and is profiled."""

import functools
import re
from pathlib import Path

import pytest

from native import FOLDER, TOP_RATE, go_program
from stacks import notes
from support import PROGRAMS, Profile, expect_share, expect_unharmed, record, run

BUILDS = {
    "address": "gcc -fsanitize=address",
    "address-static": "gcc -fsanitize=address -static-libasan",
    "address-options": "gcc -fsanitize=address -DOWN_OPTIONS",
    "address-clang": "clang -fsanitize=address",
    "address-clang-shared": "clang -fsanitize=address -shared-libasan",
    "leak": "gcc -fsanitize=leak",
    "leak-clang": "clang -fsanitize=leak",
    "thread": "gcc -fsanitize=thread",
    "thread-static": "gcc -fsanitize=thread -static-libtsan",
    "thread-clang": "clang -fsanitize=thread",
    "memory-clang": "clang -fsanitize=memory",
    "undefined": "gcc -fsanitize=undefined -fno-sanitize-recover=all",
    "undefined-clang": "clang -fsanitize=undefined -fno-sanitize-recover=all"}
FAULTS = {"address": {"overflow": "heap-buffer-overflow", "leak": "1234 byte(s) leaked in 1 "},
          "leak": {"leak": "1234 byte(s) leaked in 1 "},
          "thread": {"race": "reported 1 warnings"},
          "undefined": {"wrap": "signed integer overflow"}}
each_build = pytest.mark.parametrize("build", BUILDS)


@functools.cache
def sanitized(build: str) -> Path:
    runtimes = Path(run("clang", "-print-file-name=libclang_rt.asan-x86_64.so").stdout).parent
    run(*BUILDS[build].split(), "-O1", "-g", "-D_GNU_SOURCE", "-pthread", f"-Wl,-rpath,{runtimes}",
        PROGRAMS / "sanitized.c", "-o", FOLDER / build)
    return FOLDER / build


def programs_errors(profile: Profile) -> str:
    return re.sub(r"(?m)^vmscope: .*\n", "", profile.done.stderr)


def as_alone(folder: Path, *command: object, status: int = 0, listens: bool = False) -> Profile:
    alone = run(*command, status=status)
    flags = (*TOP_RATE, "--listen") if listens else TOP_RATE
    profile = record(folder, *command, flags=flags, status=status)
    expect_unharmed((profile.done.stdout, programs_errors(profile)), (alone.stdout, alone.stderr))
    return profile


@each_build
def test_is_profiled(tmp_path: Path, build: str) -> None:
    profile = record(tmp_path, sanitized(build), "shares", flags=TOP_RATE)
    expect_unharmed(programs_errors(profile), "")
    expect_share(profile.share("function", "heavy", "total_percent"), 75, within=3)


@each_build
def test_threads_under_a_shell_that_sets_options(tmp_path: Path, build: str) -> None:
    script = 'ASAN_OPTIONS=detect_stack_use_after_return=1 "$0" threads; echo $?'
    profile = as_alone(tmp_path, "sh", "-c", script, sanitized(build))
    assert profile.done.stdout == "0\n"
    assert profile.share("function", "allocate", "total_percent") > 0


@each_build
def test_our_threads_take_no_signal(tmp_path: Path, build: str) -> None:
    as_alone(tmp_path, sanitized(build), "blocked_signal", listens=True)


@each_build
def test_forks(tmp_path: Path, build: str) -> None:
    profile = as_alone(tmp_path, sanitized(build), "forks")
    if build.startswith("thread"):
        assert "not sampled until it calls exec" in notes(profile)
    else:
        assert profile.share("function", "heavy", "total_percent") > 0


@pytest.mark.parametrize("build", ["address", "address-static", "thread", "thread-clang"])
def test_forks_beside_a_thread_while_listening(tmp_path: Path, build: str) -> None:
    profile = as_alone(tmp_path, sanitized(build), "forks_beside_a_thread", listens=True)
    assert "not sampled until it calls exec" in notes(profile)
    assert profile.share("function", "light", "total_percent") > 0


@pytest.mark.parametrize("build, fault, finding", [
    (build, *fault) for build in BUILDS for fault in FAULTS.get(build.split("-")[0], {}).items()])
def test_a_real_fault_is_reported(tmp_path: Path, build: str, fault: str, finding: str) -> None:
    alone = run(sanitized(build), fault, status=None)
    assert alone.returncode > 0 and finding in alone.stderr
    errors = programs_errors(
        record(tmp_path, sanitized(build), fault, flags=TOP_RATE, status=alone.returncode))
    assert finding in errors
    assert errors.count("SUMMARY") == alone.stderr.count("SUMMARY")


def test_go_with_the_c_library_is_profiled(tmp_path: Path) -> None:
    profile = as_alone(tmp_path, go_program("goroutines.go", "-linkmode=external"), status=3)
    assert profile.info()["samples"] > 50
    assert profile.report("function")[0]["name"] == "main.crunch"


def test_static_go_and_its_sanitized_child_are_profiled(tmp_path: Path) -> None:
    profile = as_alone(tmp_path, go_program("goroutines.go", "-linkmode=internal"),
                       sanitized("address"), "threads", status=3)
    assert profile.info()["from_outside"] == "goroutines"
    assert profile.share("function", "allocate", "total_percent") > 0
