"""Shares agree with the program's own clocks. Tolerances are in points, and at least four standard
deviations of the sampling error."""

import re

import pytest

from native import ONE_CPU, assert_shares, play, program
from servers import started
from support import ROOT, WITH_RECORDER, Profile, compile_c, expect_share, expect_unseen, run

each_trigger = pytest.mark.parametrize(
    "trigger", [pytest.param("thread", marks=pytest.mark.thread_shares), "auto"])
each_machine = pytest.mark.parametrize("under", [(), ONE_CPU], ids=["all CPUs", "one CPU"])


@each_trigger
@each_machine
@pytest.mark.parametrize("count, seconds, tolerance", [(2, 0.5, 2), (64, 0.03, 0.6)])
@pytest.mark.run_once
def test_threads(tmp_path, count, seconds, tolerance, under, trigger):
    if trigger == "thread" and not under:
        seconds *= 4  # the sampler thread may wait 50 ms for one CPU while workers run on the other
    profile = play(tmp_path, "shares.c", "threads", count, seconds, under=under, trigger=trigger)
    assert_shares(profile, "thread", tolerance)


@each_machine
@pytest.mark.run_once
def test_threads_that_live_for_two_milliseconds(tmp_path, under):
    assert_shares(play(tmp_path, "shares.c", "short_threads", under=under), "function", 6)


@each_trigger
@pytest.mark.parametrize("pace", ["cpu", "wall"])
@pytest.mark.run_once
def test_work_that_repeats_at_the_sampling_period(tmp_path, pace, trigger):
    profile = play(tmp_path, "shares.c", "periodic", pace, trigger=trigger, flags=())
    assert_shares(profile, "function", 5)


@each_trigger
@each_machine
@pytest.mark.run_once
def test_bursts_between_sleeps(tmp_path, under, trigger):
    """At the top rate, a sampler thread can need more than its share of the worker's CPU."""
    profile = play(tmp_path, "shares.c", "bursts", under=under, trigger=trigger,
                   flags=("--rate", 4000))
    assert_shares(profile, "function", 5)


@pytest.mark.thread_shares
def test_a_sampler_thread_that_waits_for_its_cpu_says_what_follows(tmp_path):
    """The program spends under 4% reading its CPU clock, which runs the scheduler. Whether a rival
    moves samples there depends on the kernel, so the note must follow the share."""
    with started(*ONE_CPU, "sh", "-c", "echo ready; while :; do :; done"):
        crowded = play(tmp_path, "shares.c", "bursts", under=ONE_CPU, trigger="thread",
                       flags=("--rate", 4000))
    warning = "System calls have too many samples"
    assert crowded.share("category", "system") < 10 or warning in crowded.done.stderr
    calm = play(tmp_path, "shares.c", "functions", 1, trigger="thread", flags=())
    assert calm.share("category", "system") > 3 or warning not in calm.done.stderr


@each_trigger
@each_machine
@pytest.mark.run_once
def test_the_rate_is_delivered(tmp_path, under, trigger):
    profile = play(tmp_path, "shares.c", "functions", 1.5, under=under, trigger=trigger, flags=())
    info = profile.info()
    assert_shares(profile, "function", 5.5)
    expect_share(100 * info["samples"] / 1500, 100, within=15)
    expect_unseen(profile, within=0.05)


@each_trigger
@pytest.mark.run_once
def test_a_thread_that_is_mostly_idle(tmp_path, trigger):
    profile = play(tmp_path, "shares.c", "mostly_idle", trigger=trigger, flags=())
    expected = 1000 * float(profile.done.stdout)
    assert profile.share("function", "brief_burst", "total") == pytest.approx(
        expected, abs=4 * expected ** 0.5)


@each_trigger
@pytest.mark.run_once
def test_work_that_follows_a_long_sleep(tmp_path, trigger):
    assert_shares(play(tmp_path, "shares.c", "after_long_sleeps", trigger=trigger), "function", 8)


@each_trigger
@pytest.mark.run_once
def test_the_lowest_rate(tmp_path, trigger):
    profile = play(tmp_path, "shares.c", "functions", 3, flags=("--rate", "1"), trigger=trigger)
    assert 1 <= profile.info()["samples"] <= 8


@pytest.mark.run_once
def test_a_budget_lowers_the_rate_and_shares_stay_true(tmp_path):
    profile = play(tmp_path, "shares.c", "functions", 3, flags=("--rate", "10000", "--budget", "2"))
    info = profile.info()
    assert 100 < info["samples"] < 15000
    expect_unseen(profile, within=0.3)
    assert_shares(profile, "function", 400 * (0.25 / info["samples"]) ** 0.5 + 1)


@pytest.mark.parametrize("trigger", ["auto", "timer", "thread"])
def test_wall_mode_shows_where_threads_wait_without_waking_them(tmp_path, trigger):
    profile = play(tmp_path, "shares.c", "waits", flags=("--mode", "wall"), trigger=trigger)
    assert_shares(profile, "function", 3)
    expect_share(profile.share("thread", "reader"), 50, within=3)


def test_native_shares_agree_with_perf(tmp_path):
    """Where the kernel refuses perf events, the program's own clock stands in for perf."""
    profile = play(tmp_path, "shares.c", "functions", 2)
    assert_shares(profile, "function", 2)
    data = tmp_path / "perf.data"
    if run("perf", "record", "-e", "cpu-clock", "-F", 9000, "-o", data, program("shares.c"),
           "functions", 2, status=None).returncode != 0:
        return
    report = run("perf", "report", "-i", data, "--stdio", "--sort", "symbol", "-q").stdout
    theirs = {name: float(share) for share, name in re.findall(r"([\d.]+)% +\[\.\] (\w+)", report)}
    functions = "light", "medium", "heavy"
    expect_share({name: profile.share("code", name) for name in functions},
                 {name: theirs[name] for name in functions}, within=2)


def test_the_example_for_vm_authors(tmp_path):
    example = ROOT / "examples" / "tiny_jit.c"
    assert len(example.read_text().splitlines()) < 60
    run(compile_c(example, tmp_path / "tiny_jit", *WITH_RECORDER), tmp_path / "tiny.vmscope")
    profile = Profile(tmp_path / "tiny.vmscope")
    assert profile.share("code", "roots") > 95
    listing = profile.annotate()
    assert [row["text"].split()[0] for row in listing] == (
        "push cvtsi2sd sqrtsd dec jnz pop ret".split())
    assert sum(row["self"] for row in listing[2:5]) > 0.95 * profile.info()["samples"]
