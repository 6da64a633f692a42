"""A sample stands for time near it, in the kernel too, and time that is in none has its cause told.
Tolerances are in points, and at least four standard deviations of the sampling error."""

import sqlite3
from contextlib import closing

import pytest

from native import ONE_CPU, assert_shares, play, without_perf
from stacks import notes
from support import LUAJIT, PROGRAMS, PYPY, SBCL, VMSCOPE, expect_unseen, record, run

THREAD_SHARES = pytest.mark.thread_shares
each_default = pytest.mark.parametrize("trigger", ["auto", "timer"])
TURNS = {"LuaJIT": (LUAJIT, "turns.lua"), "PyPy": (PYPY, "turns.py"),
         "SBCL": (SBCL, "--script", "turns.lisp"), "Node": ("node", "turns.js")}


def heaviest_seconds(profile):
    with closing(sqlite3.connect(profile.path)) as database:
        return database.execute("SELECT max(weight * 1e-9 / samples) FROM tally").fetchone()[0]


@pytest.mark.parametrize("has_perf", [True, False], ids=["with perf", "without"])
@pytest.mark.parametrize("host", [  # conda-forge has newer releases of all but PyPy
    pytest.param(host, marks=() if host == "PyPy" else pytest.mark.run_once) for host in TURNS])
def test_shares_agree_with_the_programs_clock_on_every_host(tmp_path, host, has_perf):
    *vm, script = TURNS[host]
    profile = record(tmp_path, *(() if has_perf else without_perf()), *vm, PROGRAMS / script)
    assert has_perf or profile.info()["trigger"] == "timer"
    assert_shares(profile, "function", 1.5)


@each_default
@pytest.mark.run_once
def test_kernel_time_goes_to_the_call_or_instruction_that_spent_it(tmp_path, trigger):
    profile = play(tmp_path, "weights.c", "kernel_time", 5, trigger=trigger, flags=())
    expect_unseen(profile, within=0.25)
    assert_shares(profile, "function", 5)


@pytest.mark.run_once
def test_folded_stacks_have_the_shares_of_the_report_though_weights_differ(tmp_path):
    profile = play(tmp_path, "weights.c", "kernel_time", 1, flags=())
    folded = run(VMSCOPE, "export", profile.path, "--format", "folded").stdout
    counts = [line.rsplit(" ", 1) for line in folded.splitlines()]
    total = sum(int(count) for _, count in counts)
    assert total == profile.info()["samples"]
    for name in "in_user_mode", "in_short_calls", "in_a_long_call", "in_page_faults":
        share = 100 * sum(int(count) for stack, count in counts if name in stack) / total
        assert share == pytest.approx(profile.share("function", name, "total_percent"), abs=0.7)


@pytest.mark.parametrize("trigger, tolerance", [("auto", 4), ("timer", 8),
                                                pytest.param("thread", 8, marks=THREAD_SHARES)])
@pytest.mark.run_once
def test_a_thousand_mostly_idle_threads_get_their_share(tmp_path, trigger, tolerance):
    profile = play(tmp_path, "weights.c", "idle_threads", trigger=trigger, flags=())
    assert_shares(profile, "function", tolerance)


@each_default
@pytest.mark.run_once
def test_children_that_live_for_three_milliseconds(tmp_path, trigger):
    profile = play(tmp_path, "weights.c", "short_children", trigger=trigger, flags=())
    assert_shares(profile, "function", 9)


@pytest.mark.parametrize("kind", ["_exit", "exec", "program", "thread"])
@pytest.mark.run_once
def test_lives_that_fall_between_two_ticks_have_their_share(tmp_path, kind):
    """The first few lives are missed, and the kernel's part of the others."""
    profile = play(tmp_path, "weights.c", "lives_between_ticks", kind, flags=())
    assert "in step with the kernel's ticks" not in notes(profile)
    assert_shares(profile, "function", 6)


@pytest.mark.parametrize("kind", ["_exit", "exec"])
@pytest.mark.run_once
def test_without_perf_events_such_lives_are_counted_and_told(tmp_path, kind):
    profile = play(tmp_path, "weights.c", "lives_between_ticks", kind, flags=(),
                   under=without_perf())
    lives, own = (float(line.split()[1]) for line in profile.done.stdout.splitlines())
    info = profile.info()
    assert info["cpu_seconds"] > lives + own
    seen = profile.share("function", "in_a_short_life", "total_percent") / 100 * (
        info["cpu_seconds"] - info["unseen_seconds"])
    expect_unseen(profile, lives - seen, within=lives / 2)
    if seen < lives / 2:  # a busy machine can put them out of step
        assert "in step with the kernel's ticks" in notes(profile)


@pytest.mark.parametrize("trigger", ["auto", "timer", pytest.param("thread", marks=THREAD_SHARES)])
@pytest.mark.run_once
def test_no_sample_stands_for_the_time_that_the_sampler_thread_was_kept_waiting(tmp_path, trigger):
    profile = play(tmp_path, "weights.c", "starves_the_sampler", trigger=trigger, flags=(),
                   under=ONE_CPU)
    assert heaviest_seconds(profile) < 0.025
    assert "blocked" not in notes(profile)
    if trigger == "thread":
        assert "had to wait for a CPU" in notes(profile)
    else:
        expect_unseen(profile, within=0.1)


@pytest.mark.parametrize("trigger", ["auto", "timer", pytest.param("thread", marks=THREAD_SHARES)])
def test_no_sample_stands_for_the_time_that_the_signal_was_blocked(tmp_path, trigger):
    profile = play(tmp_path, "weights.c", "blocks_for_a_while", trigger=trigger, flags=())
    assert heaviest_seconds(profile) < 0.025
    assert "blocked the sampling signal" in notes(profile)
    expect_unseen(profile, 0.6, within=0.08)


@pytest.mark.run_once
def test_work_that_keeps_between_the_ticks_is_told_by_the_timer_and_seen_by_perf(tmp_path):
    missed = play(tmp_path, "weights.c", "between_ticks", trigger="timer", flags=())
    assert "disagree with the threads' CPU clocks" in notes(missed)
    assert "blocked" not in notes(missed)
    expect_unseen(play(tmp_path, "weights.c", "between_ticks", flags=()), within=0.2)


@each_default
def test_our_own_work_on_compiled_code_is_not_unseen_time(tmp_path, trigger):
    code = r"""
for turn in range(200):
    scope = {}
    exec("def loop():\n x = 1\n for i in range(3000):\n" + "  x = (x + i) * 7 % 8191\n" * 25, scope)
    scope["loop"]()"""
    profile = record(tmp_path, PYPY, "-c", code, flags=("--trigger", trigger))
    assert "blocked" not in notes(profile)
    expect_unseen(profile, within=0.05 * profile.info()["cpu_seconds"])
