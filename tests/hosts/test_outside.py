"""`vmscope run` on programs that the recorder cannot enter, and the stacks of perf events."""

import functools
import os
import re
import sys
from pathlib import Path

import pytest
from native import FOLDER, assert_shares, go_program, program, without_perf
from servers import AS_USER, IS_ROOT, started
from stacks import Tally, line_of, names, notes, percent, tallies, under
from support import PROGRAMS, VMSCOPE, Profile, expect_share, record, run
from test_fallback import GATE, PARANOID, watch

FAST = ("--rate", 4000)
BUILDS = {
    "static": "cc -static",
    "dynamic": "cc",
    "static-pie": "cc -static-pie",
    "musl": "musl-gcc",
    "musl-static": "musl-gcc -static",
    "no-tables": "cc -static -g0 -fno-asynchronous-unwind-tables",
    "debug-frame": "cc -fno-asynchronous-unwind-tables"}


@functools.cache
def built(source: str, build: str) -> Path:
    compiler, *flags = BUILDS[build].split()
    output = FOLDER / f"{Path(source).stem}-{build}"
    run(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", *flags, PROGRAMS / source, "-o", output)
    return output


def functions(tally: Tally) -> str:
    """Those that stack_kinds.c keeps whole, outermost first."""
    own = re.findall(r"SEPARATE .*?(\w+)\(", (PROGRAMS / "stack_kinds.c").read_text()) + ["main"]
    return " ".join(name for name in names(tally) if name in own)


def assert_stack_kinds(profile: Profile) -> None:
    right = {"main " + "deep " * 301 + "leaf", "main with_alloca leaf", "main in_vdso",
             "main called_back", "main called_back compare", "main signalled handler leaf",
             "in_thread leaf", "main never_returns leaf"}
    found = tallies(profile)
    assert right <= set(map(functions, found))
    whole = percent(found, lambda tally: functions(tally) in right and not tally.frames[0].cut)
    expect_share(whole, 100, within=3)  # the rest is starting and ending


@pytest.mark.parametrize("build", ["static-pie", "musl", "musl-static", "no-tables"])
def test_whole_stacks_under_run(tmp_path: Path, build: str) -> None:
    profile = record(tmp_path, built("stack_kinds.c", build), 0.04, flags=("--rate", 2000))
    assert "sampled from outside" in profile.done.stderr and "are cut" not in notes(profile)
    assert_stack_kinds(profile)


def test_a_stripped_program_without_tables_is_split_into_functions(tmp_path: Path) -> None:
    whole, subject = built("shares.c", "static"), tmp_path / "subject"
    run("objcopy", "--strip-all", "--remove-section=.eh_frame*", whole, subject)
    [address] = re.findall(r"0*(\w+) t heavy", run("nm", whole).stdout)
    profile = record(tmp_path, subject, "functions", 0.4)
    expect_share(profile.share("code", f"subject+0x{address}"), 60, within=15)


def test_attach_reads_debug_frame_from_a_debug_file(tmp_path: Path) -> None:
    subject, debug = tmp_path / "subject", tmp_path / "subject.debug"
    run("objcopy", "--only-keep-debug", built("stack_kinds.c", "debug-frame"), debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}",
        built("stack_kinds.c", "debug-frame"), subject)
    with started(*GATE, subject, 0.04) as process:
        assert_stack_kinds(watch(tmp_path, process, "--rate", 2000))


@pytest.mark.parametrize("flags", ["-linkmode=internal -s -w", "-linkmode=external"])
def test_go(tmp_path: Path, flags: str) -> None:
    """Within 1.5 points of the program's own clocks."""
    profile = record(tmp_path, go_program("takes_signals.go", flags), flags=FAST, status=3)
    info, found = profile.info(), tallies(profile)
    assert info["processes"] == 1 and info["threads"] >= 3 and info["whole_stacks_percent"] > 99
    leaves = [tally for tally in under(found, "main.deep") if names(tally)[-1] == "main.step"]
    source = (PROGRAMS / "takes_signals.go").read_text()
    lines = [line_of(source, text) for text in ("= leaf(x)", "= step(x, i)", "x*x + i")]
    assert percent(leaves, lambda tally: names(tally)[-3:-1] == ["main.work", "main.leaf"]
                   and [frame.line for frame in tally.frames[-3:]] == lines
                   and names(tally).count("main.deep") == 61
                   and names(tally)[0].startswith("runtime.goexit")) == 100
    assert_shares(profile, "function", 1.5)


SPAWN = "import os, sys\nfor p in sys.argv[1:]: os.waitpid(os.posix_spawn(p, [p, 'functions', " \
        "'0.1'], os.environ), 0)"


def test_each_process_of_a_mixed_tree_is_sampled_once(tmp_path: Path) -> None:
    """Go starts a shell, which starts Python, which spawns programs of both kinds."""
    static, dynamic = built("shares.c", "static"), built("shares.c", "dynamic")
    script = f'"$@"; {dynamic} functions 0.1; exec {static} functions 0.1'
    profile = record(tmp_path, "env", go_program("takes_signals.go", "-linkmode=external"), "sh",
                     "-c", script, "sh", sys.executable, "-Sc", SPAWN, static, dynamic, static)
    assert profile.info()["from_outside"].count("shares") == 1 and "profiled" not in notes(profile)
    rows = [row for row in profile.report("process") if row["name"].startswith("shares")]
    assert sorted(row["name"] for row in rows) == [dynamic.name] * 2 + [static.name] * 3
    seconds = [sum(tally.seconds for tally in tallies(profile)
                   if any(name in str(frame.library) for frame in tally.frames))
               for name in (static.name, dynamic.name)]
    expect_share({"static": seconds[0] / 0.003, "dynamic": seconds[1] / 0.002},
                 {"static": 100, "dynamic": 100}, within=20)


def test_a_musl_child_of_go_runs_and_is_sampled(tmp_path: Path) -> None:
    profile = record(tmp_path, go_program("takes_signals.go", "-linkmode=external"),
                     built("stack_kinds.c", "musl"), 0.005)
    assert profile.done.stdout == "<nil>\n" and under(tallies(profile), "leaf")


def test_many_programs_use_few_descriptors(tmp_path: Path) -> None:
    script = 'for i in $(seq 100); do "$0" || :; done; sleep 0.2; "$0"; ls /proc/$PPID/fd | wc -l'
    profile = record(tmp_path, "sh", "-c", script, built("shares.c", "static"))
    assert int(profile.done.stdout) < 30 + 40 * (os.cpu_count() or 1)
    assert "not profiled" not in notes(profile)


def test_an_ordinary_user_with_rotation(public: Path) -> None:
    run(*AS_USER, public / "bin/vmscope", "run", "--rotate", 1, "--rate", 500, "--",
        built("shares.c", "static"), "functions", 1.1, cwd=public)
    first, *rest = sorted(public.glob("profile.*Z.vmscope"))
    info = Profile(first).json("info", *rest)
    assert rest and info["rate"] == 500 and info["lost"] == 0
    assert ("perf_event_paranoid is 2" in notes(Profile(rest[-1]))) == (PARANOID == 2)
    expect_share(info["samples"] / (500 * 1.1) * 100, 100, within=15)


@pytest.mark.skipif(not IS_ROOT, reason="only root can change its user")
def test_a_static_program_starts_another_as_another_user(public: Path) -> None:
    """As gosu and su-exec do. The second loads the recorder, which cannot reach `run`."""
    run(public / "bin/vmscope", "run", "--", built("changes_user.c", "static"),
        built("shares.c", "dynamic"), "functions", 0.3, cwd=public)
    assert Profile(public / "profile.vmscope").share("function", "heavy", "total_percent") > 30


@pytest.mark.skipif(not IS_ROOT, reason="only root can make a pid namespace")
def test_in_a_new_pid_namespace(tmp_path: Path) -> None:
    profile = record(tmp_path, "unshare", "--pid", "--fork", "--mount-proc",
                     built("shares.c", "static"), "functions", 0.1)
    assert profile.share("function", "main", "total_percent") > 90


def test_where_perf_events_are_denied(tmp_path: Path) -> None:
    def said(*command: object) -> str:
        return str(run(*without_perf(), VMSCOPE, "run", *command, cwd=tmp_path).stderr)

    assert re.search("no profile was written.*statically linked.*seccomp.*PERFMON",
                     said(built("shares.c", "static"), "functions", 0.01))
    assert re.search("may lack samples: it is written in Go.*seccomp",
                     said(go_program("takes_signals.go", "-linkmode=external"), "true"))


def test_a_program_starts_when_run_has_been_killed(tmp_path: Path) -> None:
    script = 'kill -KILL $PPID; "$0"; "$0"; "$0"; echo $?'
    done = run(VMSCOPE, "run", "sh", "-c", script, built("shares.c", "static"), status=-9,
               cwd=tmp_path)
    assert done.stdout == "2\n"


def test_few_samples_get_a_warning(tmp_path: Path) -> None:
    def count(*words: object) -> int:
        done = run(VMSCOPE, *words)
        found = re.findall(r"rest on only (\d+) sample", done.stdout + done.stderr)
        return int(found[0]) if found else 0

    profile = record(tmp_path, program("shares.c"), "functions", 0.2)
    assert "rest on only" not in profile.done.stderr and not count("report", profile.path)
    light = profile.report("code", "--name", "light")
    assert count("report", profile.path, "--name", "light") == sum(row["self"] for row in light)
    assert count("annotate", profile.path, "light") == light[0]["self"]
    # On a busy machine, a program that reads its CPU clock can give way just before every tick.
    profile = record(tmp_path, program("shares.c"), "steps", 150_000_000, flags=("--rate", 50))
    samples = profile.info()["samples"]
    assert f"rest on only {samples} sample" in profile.done.stderr
    assert count("report", profile.path, "--json") == samples
