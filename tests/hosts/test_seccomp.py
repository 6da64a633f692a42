"""A seccomp filter that kills never kills for a call of ours, and a note says what that cost."""

import re

import pytest

from native import program
from stacks import notes
from support import (LUA_ENVIRONMENT, LUAJIT, PYPY, ROOT, VMSCOPE, Profile, expect_enough, record,
                     run)

# systemd's @system-service lacks the first two, and ~@resources takes the third.
SPARED = ("perf_event_open", "pidfd_getfd", "sched_setattr")
OWN_FILTER = "asked for a seccomp filter that could kill it"


def filters(*words):
    return program("filters.c", "-lseccomp"), *words


def workload(seconds=0.3):
    return program("shares.c"), "functions", seconds


def expect_samples(profile, function):
    expect_enough(sum(row["total"] for row in profile.report("function")
                      if row["name"] == function), 5)


@pytest.mark.parametrize("way", ["libseccomp", "threads", "prctl", "strict"])
def test_children_that_may_only_exit_are_left_alone(tmp_path, way):
    profile = record(tmp_path, *filters("children_may_only_exit", way))
    assert f"filters (6 times) had to be left alone: it {OWN_FILTER}" in notes(profile)
    expect_samples(profile, "before_the_filter")


def test_the_overrides_make_no_call_of_their_own_afterwards(tmp_path):
    fatal = "timer_create", "gettid", "getpid", "getuid", "prctl", "clock_gettime", "rt_sigreturn"
    profile = record(tmp_path, *filters("goes_on_under_a_filter", *fatal))
    assert OWN_FILTER in notes(profile)
    assert "true was not profiled: it runs under a seccomp filter" in notes(profile)
    expect_samples(profile, "before_the_filter")


# These kill for the calls whose numbers they are given, and then have their VM compile.
CONFINED_LUA = """
local ffi = require "ffi"
ffi.cdef [[void *seccomp_init(unsigned); int seccomp_load(void *);
           int seccomp_rule_add(void *, unsigned, int, unsigned);]]
local library = ffi.load "libseccomp.so.2"
local filter = library.seccomp_init(0x7fff0000)
for i = 1, #arg do assert(library.seccomp_rule_add(filter, 2 ^ 31, tonumber(arg[i]), 0) == 0) end
assert(library.seccomp_load(filter) == 0)
for i = 1, 300 do loadstring("local n = 0 for j = 1, 999 do n = n + j * " .. i .. " end")() end
"""
CONFINED_PYTHON = """
import ctypes, difflib, os, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(0x7fff0000))
for number in sys.argv[1:]:
    assert library.seccomp_rule_add(rules, ctypes.c_uint(2 ** 31), int(number), 0) == 0
assert library.seccomp_load(rules) == 0
text = difflib.Differ.__doc__
difflib.SequenceMatcher(None, text, text[::-1]).ratio()
assert os.waitpid(os.fork() or os._exit(0), 0)[1] == 0
"""
SIGPROCMASK, GETPID, GETTID, PIPE2 = 14, 39, 186, 293


@pytest.mark.parametrize("vm, code, fatal", [
    (LUAJIT, CONFINED_LUA, (SIGPROCMASK, PIPE2, GETPID, GETTID)),
    (PYPY, CONFINED_PYTHON, (PIPE2, GETPID, GETTID))], ids=["LuaJIT", "PyPy"])
def test_the_hooks_in_a_vm_make_no_call_afterwards(tmp_path, vm, code, fatal):
    """PyPy's own fork may block signals, so that call cannot be fatal there."""
    (tmp_path / "script").write_text(code)
    profile = record(tmp_path, vm, tmp_path / "script", *fatal)
    assert OWN_FILTER in notes(profile)


def test_a_filter_that_kills_for_sockets_ends_only_the_listening(tmp_path):
    profile = record(tmp_path, *filters("forks_under_a_filter", "bind"), flags=("--listen",))
    assert "cannot listen: a seccomp filter" in notes(profile) and OWN_FILTER not in notes(profile)
    expect_samples(profile, "after_the_attempts")


def test_the_override_of_syscall_writes_nothing_to_its_callers_stack(tmp_path):
    assert record(tmp_path, *filters("syscall_leaves_the_callers_stack_alone")).done.stdout == ""


def test_a_program_that_only_loads_the_recorder_is_not_tried():
    done = run(*filters("kill_for", "clone", "wait4", "prctl", "--"), LUAJIT, "-e",
               'require "vmscope" print "loaded"', env=LUA_ENVIRONMENT)
    assert done.stdout == "loaded\n"


def test_calls_that_install_no_filter_change_nothing(tmp_path):
    profile = record(tmp_path, *filters("installs_nothing"))
    assert "seccomp filter" not in notes(profile)
    expect_samples(profile, "after_the_attempts")


@pytest.mark.parametrize("around, inside", [
    (("kill_for", *SPARED, "--"), ()),
    ((), ("kill_for", *SPARED, "--")),
    ((), ("unseen_kill_for", "perf_event_open", "--"))], ids=["service", "launcher", "unseen"])
def test_the_timer_samples_where_perf_events_would_kill(tmp_path, around, inside):
    profile = Profile(tmp_path / "profile")
    run(*(around and filters(*around)), VMSCOPE, "run", "-o", profile.path, "--rate", 5000, "--",
        *(inside and filters(*inside)), *workload())
    assert "SystemCallFilter=perf_event_open" in notes(profile)
    expect_samples(profile, "heavy")


@pytest.mark.parametrize("scenario", ["kill_for", "unseen_kill_for"])
def test_a_program_whose_timer_would_kill_it_runs_unprofiled(tmp_path, scenario):
    profile = record(tmp_path, *filters(scenario, "timer_create", "--"), *workload(0.05))
    assert "shares was not profiled: it runs under a seccomp filter" in notes(profile)
    assert "such as timer_create" in notes(profile)


def test_run_under_such_a_filter_says_why_there_is_no_profile(tmp_path):
    done = run(*filters("kill_for", "timer_create", "--"), VMSCOPE, "run", "-o", tmp_path / "p",
               "--", *workload(0.05))
    assert "heavy" in done.stdout and "such as timer_create" in done.stderr


def test_a_static_program_is_not_watched_where_perf_events_would_kill_vmscope(tmp_path):
    done = run(*filters("kill_for", *SPARED, "--"), VMSCOPE, "run", "-o", tmp_path / "p", "--",
               "/sbin/ldconfig", "--version")
    assert "ldconfig" in done.stdout and "forbidden by a seccomp filter" in done.stderr


SPY = """
local vmscope = require "vmscope"
local function work() local finish = os.clock() + 0.2; while os.clock() < finish do end end
local is_done, result = pcall(vmscope.start, {rate = 5000})
work()
print(is_done and vmscope.status().trigger or result)
"""


@pytest.mark.parametrize("fatal, printed", [
    (SPARED, "timer"),
    (("timer_create",), "could kill this process for the system call timer_create")])
def test_a_service_that_samples_itself(fatal, printed):
    done = run(*filters("kill_for", *fatal, "--"), LUAJIT, "-", input=SPY, env=LUA_ENVIRONMENT)
    assert printed in done.stdout and "perf" not in done.stdout


@pytest.mark.parametrize("flags", ["", "--mode wall", "--listen --publish jitdump"])
def test_the_recorder_makes_only_the_calls_that_it_lists(tmp_path, flags):
    table = (ROOT / "protocol/base/sandbox_calls.signal.c").read_text().partition("calls[] = {")[2]
    listed = re.findall(r"[A-Z]\((\w+)\)", table.partition("};")[0])
    own = ("execve", "exit_group", "arch_prctl", "set_tid_address", "vfork")
    (tmp_path / "work.lua").write_text(
        "local function work() for _ = 1, 3e6 do _G.s = ('x'):rep(math.random(99)) end end\n"
        "work() os.execute('/bin/true; /bin/true')")
    profile = record(tmp_path, *filters("allow_only", *listed, *own, "--"), LUAJIT,
                     tmp_path / "work.lua", flags=flags.split(), env={"JITDUMPDIR": str(tmp_path)})
    assert "seccomp filter" not in notes(profile)
    expect_samples(profile, "work")
