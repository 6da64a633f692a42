"""The default triggers cut no system call short, and say what rate they reached.
WAITS=100000 gives the long form of the tests of waits and transfers."""

import os
import re
import sys

import pytest

from native import ONE_CPU, TICK_RATE, TOP_RATE, play, without_perf
from stacks import notes
from support import (LUAJIT, PYPY, VMSCOPE, expect_enough, expect_share, expect_unharmed, lua,
                     record, run)

WAITS = int(os.environ.get("WAITS", 20000))
CONDITIONS = {"no options": ((), ()), "perf denied": (None, ()), "one CPU": (ONE_CPU, ()),
              "wall mode": ((), ("--mode", "wall")), "top rate": ((), TOP_RATE)}
each_condition = pytest.mark.parametrize("condition", CONDITIONS)


def play_in(condition, folder, *arguments):
    under, flags = CONDITIONS[condition]
    return play(folder, *arguments, under=without_perf() if under is None else under, flags=flags)


@each_condition
def test_waits_of_every_kind_last_their_full_time(tmp_path, condition):
    assert play_in(condition, tmp_path, "every_wait.c", WAITS, "handler").info()["samples"] > 20


@pytest.mark.parametrize("condition", ["perf denied", "top rate"])
def test_waits_that_let_in_the_signals_of_a_thread_that_blocks_them(tmp_path, condition):
    assert "blocked the sampling signal" in notes(
        play_in(condition, tmp_path, "every_wait.c", WAITS, "blocked"))


@each_condition
def test_transfers_of_every_kind_move_every_byte(tmp_path, condition):
    profile = play_in(condition, tmp_path, "every_transfer.c", WAITS // 10, "handler")
    expect_unharmed(profile.done.stdout, "0\n")
    expect_enough(profile.info()["samples"], 51)


@pytest.mark.parametrize("python", [sys.executable, PYPY])
def test_unbuffered_output_reaches_a_pipe_whole(tmp_path, python):
    code = "import sys\nfor _ in range(100): sys.stdout.write('x' * 1000000)"
    done = run("sh", "-c", '"$@" | wc -c', "sh", VMSCOPE, "run", "-o", tmp_path / "p", "--",
               python, "-u", "-c", code)
    expect_unharmed(done.stdout, "100000000\n")


def test_the_thread_trigger_counts_every_call_that_it_may_have_cut_short(tmp_path):
    profile = play(tmp_path, "every_transfer.c", 2000, "handler", trigger="thread")
    counted = int(re.search(r"may have cut short (\d+) system calls", notes(profile))[1])
    assert 0 < int(profile.done.stdout) <= counted <= 2 * profile.info()["taken"]


@pytest.mark.parametrize("timer, rate",
                         [("prof", 100), ("prof", 1000), ("prof", 10000), ("virtual", 1000)])
def test_the_programs_own_cpu_timer_signals_the_thread_that_runs(tmp_path, timer, rate):
    """On one CPU, a thread that is woken for a signal always takes it. What is left, under 7%,
    is the ticks that fall in our work. The last 0.4 s of 1.6 are in the kernel."""
    profile = play(tmp_path, "system_calls.c", "profiles_itself", timer, under=ONE_CPU,
                   flags=("--rate", rate))
    assert ("reached 250 Hz" in notes(profile)) == (rate > 250)
    assert profile.share("category", "system", "self_percent") > 15
    assert "go to the wrong thread" not in notes(profile)
    expect_share(int(profile.done.stdout), 0, within=7)


def test_without_perf_events_says_that_the_programs_own_cpu_timer_is_disturbed(tmp_path):
    assert "go to the wrong thread" in notes(
        play_in("perf denied", tmp_path, "system_calls.c", "profiles_itself", "prof"))


def test_the_timer_is_used_where_it_reaches_the_rate_and_perf_above(tmp_path):
    def sampled_at(rate):
        profile = play(tmp_path, "shares.c", "functions", 1, flags=("--rate", rate))
        assert "Sampling reached" not in notes(profile)
        assert profile.info()["rate_reached"] == pytest.approx(rate, rel=0.25)
        return profile.info()["trigger"]
    assert sampled_at(TICK_RATE // 3) == sampled_at(TICK_RATE) == "timer"
    assert sampled_at(2 * TICK_RATE) == "perf, timer"


def test_a_rate_that_cannot_be_reached_is_told_once_with_its_remedy(tmp_path):
    busy = f"{LUAJIT} -e 'while os.clock() < 0.1 do end'"
    profile = record(tmp_path, *without_perf(), "sh", "-c", f"{busy}; {busy}; {busy}",
                     flags=TOP_RATE)
    said, = re.findall("Sampling reached.*", profile.done.stderr)
    assert f"reached {TICK_RATE} Hz and not 10000 Hz" in said and "perf_event_paranoid" in said
    assert profile.info()["trigger"] == "timer"


@pytest.mark.parametrize("options", ["", "{ mode = 'wall' }", "{ rate = 10000 }"])
def test_the_guest_api_does_not_pick_the_thread_trigger(options):
    trigger = lua(f"""local scope = require "vmscope"
        scope.start({options})
        while os.clock() < 0.1 do end
        scope.stop()
        io.write(scope.status().trigger)""")
    assert trigger in ("timer", "perf, timer")
