"""The program behaves as it does unprofiled, at the top rate, wherever the signal finds it."""

import os
import re
import shutil

import pytest

from native import FOLDER, RECORDER, TOP_RATE, each_trigger, play, program
from stacks import tallies
from support import (BUILD, ROOT, WITH_RECORDER, Profile, compile_c, expect_enough, expect_share,
                     expect_unseen, lua, record, run)

# What code in the signal handler may import: system calls, and functions that take no lock.
HANDLER_IMPORTS = set("""
    __errno_location __stack_chk_fail _dl_find_object clock_getres clock_gettime fcntl fstat
    getauxval getsockopt gettid gnu_dev_major gnu_dev_minor memcmp memcpy memmove memset __sigaction
    sigaddset sigemptyset sigismember sigpending strcmp strlen strnlen syscall _GLOBAL_OFFSET_TABLE_
    __libc_stack_end __start_vmscope_hosts __stop_vmscope_hosts
""".split())


def symbols(path):
    return [line.split()[-2:] for line in run("nm", path).stdout.splitlines()]


def test_the_handler_calls_nothing_that_could_allocate_or_wait():
    sources = [path.relative_to(ROOT) for folder in ("vm-plugin", "protocol")
               for path in (ROOT / folder).rglob("*.signal.c")]
    listed = [entry for source in sources
              for entry in symbols(BUILD / "objects" / source.with_suffix(".o"))]
    wanted = {name for kind, name in listed if kind in "Uw"}
    defined = {name for kind, name in listed if kind not in "Uw"}
    data = {name for kind, name in symbols(RECORDER) if kind in "bBdDrR"}
    assert "handler_on_signal" in defined
    assert wanted - defined - data - HANDLER_IMPORTS == set()


def test_the_recorder_needs_only_libc_and_exports_only_its_header():
    dynamic = run("readelf", "-d", RECORDER).stdout
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {"libc.so.6", "ld-linux-x86-64.so.2"}
    assert "BIND_NOW" in dynamic
    exported = re.findall(r" [^A] (\w+)", run("nm", "-D", "--defined-only", RECORDER).stdout)
    header = (ROOT / "protocol" / "vmscope.h").read_text()
    assert set(exported) == set(re.findall(r"\b(vmscope_\w+)\(", header))


@each_trigger
@pytest.mark.parametrize("scenario", ["junk_registers", "wrong_unwind_entry"])
def test_a_stack_that_cannot_be_read_is_marked_as_cut(tmp_path, scenario, trigger):
    profile = play(tmp_path, "awkward_stacks.c", scenario, trigger=trigger)
    unreadable = [tally for tally in tallies(profile)
                  if tally.category == "unknown" or tally.frames[-1].function == "lying_function"]
    samples = sum(tally.samples for tally in unreadable)
    cut = sum(tally.samples for tally in unreadable if tally.frames[0].cut)
    assert cut > 0.99 * samples  # on its first and last instructions, the registers are no junk
    info = profile.info()
    assert info["samples"] > 500
    # Only the trigger thread can draw samples away from that code, and it then says so.
    assert info["whole_stacks_percent"] < 10 or "too many samples" in profile.done.stderr
    assert info["whole_stacks_percent"] <= 100.01 - 100 * cut / info["samples"]
    expect_enough(samples, 500)


@each_trigger
@pytest.mark.parametrize(
    "scenario", ["keeps_errno", "least_thread", "context_stack", "small_signal_stack"])
def test_the_handler_needs_nothing_of_the_thread(tmp_path, scenario, trigger):
    info = play(tmp_path, "awkward_stacks.c", scenario, trigger=trigger).info()
    expect_enough(info["samples"], 301)


def test_a_thread_may_have_the_processor_check_alignment(tmp_path):
    expect_enough(play(tmp_path, "awkward_stacks.c", "checks_alignment").info()["samples"], 10)


def test_deep_recursion_advances_and_the_real_rate_is_told(tmp_path):
    info = play(tmp_path, "awkward_stacks.c", "deep_recursion").info()
    assert info["whole_stacks_percent"] < 10
    assert info["rate_reached"] == pytest.approx(info["taken"] / info["cpu_seconds"], rel=0.02)


def test_the_walk_passes_through_the_programs_own_signal_handler(tmp_path):
    profile = play(tmp_path, "awkward_stacks.c", "inside_a_handler")
    assert profile.share("function", "busy_handler", "total_percent") > 80
    assert profile.share("function", "inside_a_handler", "total_percent") > 95


@each_trigger
def test_storms_of_malloc_dlopen_and_throw_go_on(tmp_path, trigger):
    profile = play(tmp_path, "storms.cc", trigger=trigger)
    assert profile.info()["samples"] > 1500
    assert profile.share("category", "unknown") < 1


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_the_thread_trigger_repairs_every_one_of_10000_sleeps(tmp_path, mode):
    profile = play(tmp_path, "system_calls.c", "sleeps", 10000, trigger="thread",
                   flags=(*TOP_RATE, "--mode", mode))
    assert profile.info()["samples"] > 2000


@each_trigger
@pytest.mark.parametrize("scenario", ["own_signals", "plain_sleeps_interrupted", "long_transfers",
                                      "handlers_keep_their_stack"])
def test_only_the_programs_own_signals_interrupt_its_calls(tmp_path, scenario, trigger):
    play(tmp_path, "system_calls.c", scenario, trigger=trigger)


@each_trigger
@pytest.mark.parametrize("scenario", ["takes_our_signal", "resets_every_signal"])
def test_sampling_goes_on_when_the_program_takes_our_signal(tmp_path, scenario, trigger):
    info = play(tmp_path, "system_calls.c", scenario, trigger=trigger).info()
    assert info["cpu_seconds"] - info["unseen_seconds"] > 0.25


@pytest.mark.parametrize("how", ["handles", "waits"])
def test_a_program_that_takes_our_signal_gets_none_of_ours(tmp_path, how):
    info = play(tmp_path, "system_calls.c", "takes_our_signal_at_once", how).info()
    assert info["cpu_seconds"] - info["unseen_seconds"] > 0.3


@pytest.mark.parametrize("first", ["handler", "stack"])
@pytest.mark.parametrize("signal", ["fault", "other"])
def test_a_handler_may_fill_its_small_signal_stack(tmp_path, signal, first):
    profile = play(tmp_path, "guard_pages.c", "full_signal_stack", signal, first)
    assert profile.info()["samples"] > 50


def test_a_signal_stack_too_small_for_any_signal_gets_none(tmp_path):
    profile = play(tmp_path, "guard_pages.c", "tiny_signal_stack")
    assert "had no room for a signal" in profile.done.stderr
    expect_unseen(profile, 0.2, within=0.05)


def test_a_threads_first_sample_may_come_next_to_its_guard_page(tmp_path):
    profile = play(tmp_path, "guard_pages.c", "threads_at_their_guard")
    assert profile.share("function", "work_at", "total_percent") > 80


def test_a_signal_that_was_taken_before_we_came_is_left_alone():
    run(program("lifecycle.c"), "had_our_signal", env={"RECORDER": str(RECORDER)})


def test_says_so_when_no_signal_is_left(tmp_path):
    assert "took every signal" in play(tmp_path, "system_calls.c", "takes_every_signal").done.stderr


@each_trigger
def test_a_thread_that_blocks_signals_gets_no_queue_and_is_unseen(tmp_path, trigger):
    profile = play(tmp_path, "system_calls.c", "blocks_signals", trigger=trigger)
    expect_unseen(profile, 0.4, within=0.1)


@each_trigger
def test_time_with_signals_blocked_is_not_laid_on_the_call_that_lets_them_in(tmp_path, trigger):
    profile = play(tmp_path, "system_calls.c", "unblocks_only_to_wait", trigger=trigger)
    expect_unseen(profile, 0.4, within=0.1)


@pytest.mark.parametrize("how", "return exit _exit pthread_exit thread_exit dlclose".split())
def test_a_program_need_not_stop_before_it_leaves(how):
    done = run(program("lifecycle.c"), "leaves", how, env={"RECORDER": str(RECORDER)}, timeout=20)
    assert done.stdout == "done\n"


def test_10000_starts_and_stops_leave_nothing_behind():
    run(program("lifecycle.c"), "starts_and_stops", env={"RECORDER": str(RECORDER)})


@pytest.mark.parametrize("arguments", [(), ("urgent",)], ids=["SIGURG", "another signal"])
def test_no_late_signal_kills_what_exec_starts(tmp_path, arguments):
    play(tmp_path, "lifecycle.c", "execs", *arguments)


def test_we_have_left_a_signal_when_a_new_child_has_reset_it(tmp_path):
    play(tmp_path, "lifecycle.c", "resets_our_signal")


def test_glibcs_own_signals_and_cancellation():
    done = run(program("lifecycle.c"), "changes_user_and_cancels", env={"RECORDER": str(RECORDER)})
    assert done.stdout == "done\n"


def test_a_child_that_inherits_the_loaders_lock_goes_on(tmp_path):
    profile = play(tmp_path, "lifecycle.c", "forks_under_the_loader", timeout=30)
    assert profile.share("function", "work_of_child", "total_percent") > 50


@pytest.mark.parametrize("tool", [
    ("setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups"), ("unshare", "--user")])
def test_a_program_may_change_its_rights_just_as_it_could_unprofiled(tmp_path, tool):
    status = run(*tool, "true", status=None).returncode
    record(tmp_path, *tool, "true", flags=TOP_RATE, status=status)


@each_trigger
def test_a_large_process_can_fork(tmp_path, trigger):
    profile = play(tmp_path, "lifecycle.c", "forks_when_large", trigger=trigger)
    assert profile.share("category", "system") > 80


def test_1000_forks_inherit_no_lock_and_keep_their_own_samples(tmp_path):
    profile = play(tmp_path, "lifecycle.c", "forks_often")
    parent = profile.report("process")[0]["pid"]
    names = {row["name"] for row in profile.report("function", "--process", parent)}
    assert "work_of_parent" in names and "work_of_child" not in names
    children = profile.report("process", "--name", "work_of_child")
    assert len([row for row in children if row["self"]]) == 4


@pytest.mark.parametrize(("flags", "share"), [((), 100), (("--mode", "wall", *TOP_RATE), 33)],
                         ids=["default", "wall"])
def test_a_child_that_holds_up_its_sampler_thread_pauses_once(tmp_path, flags, share):
    """It works for 0.4 s with the lock, and as long without. Its parent waits for both."""
    profile = play(tmp_path, "one_lock_allocator.c", "child_holds_the_lock", flags=flags)
    names = {row["name"] for row in profile.report("function")}
    assert "without_lock" in names and "with_lock" not in names
    assert "forked child" in profile.done.stderr
    expect_unseen(profile, 0.4, within=0.1)
    expect_share(profile.share("function", "without_lock", "total_percent"), share, within=5)


def test_a_copy_made_without_fork_handlers_inherits_no_lock_of_the_allocator(tmp_path):
    play(tmp_path, "one_lock_allocator.c", "copies_without_handlers", flags=())


@each_trigger
def test_the_program_may_close_and_reuse_every_descriptor(tmp_path, trigger):
    profile = play(tmp_path, "lifecycle.c", "reuses_descriptors", tmp_path / "out", trigger=trigger)
    assert (tmp_path / "out").read_text() == "x" * 32
    expect_unseen(profile, within=0.1)


@pytest.mark.parametrize("deny", [{}, {"DENY_CLOSE_RANGE": "1"}], ids=["container", "older one"])
def test_works_for_an_ordinary_user_without_perf_events_or_ptrace(deny):
    home = FOLDER / f"home{len(deny)}"
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, home / part)
    os.chmod(home, 0o777)
    run(program("sandbox.c", "-lseccomp"), home / "bin" / "vmscope", "run", "-o", home / "p",
        "--", program("shares.c"), "functions", 2, env=deny, cwd=home)
    profile = Profile(home / "p")
    assert profile.info()["trigger"] == "timer"
    heavy = profile.share("function", "heavy", "total_percent")
    expect_share(heavy, 60, within=12)  # 5 standard deviations


def test_a_program_keeps_its_own_sqlite_zlib_and_libffi():
    assert run(program("neighbour.c", "-rdynamic", *WITH_RECORDER)).stdout == "spin\nspin\n"


def test_an_sqlite_on_the_programs_search_path_is_not_taken_for_ours(tmp_path):
    for name in "libsqlite3.so.0", "libz.so.1":
        compile_c("luajit_library.c", tmp_path / name, "-shared", "-fPIC")
    code = 'io.write(tostring(require "vmscope".spy(os.clock):info()[1].lost))'
    assert lua(code, env={"LD_LIBRARY_PATH": str(tmp_path)}) == "0"
