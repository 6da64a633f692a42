"""A spy means the same in every guest: one table of scenarios is translated into each of them."""

import re
from collections import Counter
from pathlib import Path

import pytest
from luajit_support import WITH_PROGRAMS, record_code, write_script
from pypy_support import python, write_script as write_python
from smalltalk_support import smalltalk
from support import (LISP_ENVIRONMENT, LUA_ENVIRONMENT, LUAJIT, PYPY, PYTHON_ENVIRONMENT, SBCL,
                     VMSCOPE, WITH_RECORDER, Profile, as_shares, compile_c, expect_none_lost,
                     expect_share, lua, run)

PHASES = "abcd"


# A scenario is a list of steps. A letter runs the function of that phase for 40 ms. A step that
# makes a profile names the phases that must be in it, and no others may.
def spy(phases, *steps):
    return "spy", phases, steps


def saved(phases):
    return "save", phases, ()


def task(*steps):
    """Runs the steps in another thread or coroutine, until "pause". "resume" lets it finish."""
    return "task", None, steps


def failing(*steps):
    return "catch", None, steps


SCENARIOS = {
    "alone": ["a", spy("b", "b"), "is_off", "c", saved("b")],
    "one_after_another": [spy("a", "a"), spy("b", "b"), saved("b")],
    "before_start": [spy("a", "a"), "start", "b", "stop", saved("b")],
    "nested": [spy("abc", "a", spy("b", "b"), "is_on", "c"), "is_off", saved("abc")],
    "overlapping": [task(spy("ab", "a", "pause")), spy("bc", "b", "resume", "is_on", "c"),
                    "is_off"],
    "in_a_running_recording": ["start", "a", spy("b", "b"), "is_on", "c", "stop", saved("abc")],
    "in_a_paused_recording": ["start", "a", "stop", spy("b", "b"), "is_off", saved("a"),
                              "start", "c", "stop", saved("ac")],
    "around_start_and_stop": [spy("abc", "a", "start", "b", "stop", "c"), saved("b")],
    "around_start": [spy("a", "a", "start", "clear"), "is_on", "b", "stop", saved("b")],
    "around_clear": ["start", "a", spy("bc", "b", "clear", "c"), "stop", saved("c")],
    "around_an_error": [failing(spy(None, "a", "fail")), "stop", "is_off", "b", saved("a")],
    "around_an_error_in_a_spy": [spy("ab", failing(spy(None, "a", "fail")), "b"), "stop", "is_off"],
}

# In each guest's steps, BODY stands for the steps inside and FILE for the name of a profile.
LUA = dict(
    separator="\n", phase="phase_NAME()", start="scope.start()", stop="scope.stop()",
    clear="scope.clear()", save='scope.save "FILE"', is_on="assert(scope.status().running)",
    is_off="assert(not scope.status().running)", spy='scope.spy(function() BODY end):save "FILE"',
    task="resume = coroutine.wrap(function() BODY end) resume()", pause="coroutine.yield()",
    resume="resume()", fail="error 'as planned'", catch="assert(not pcall(function() BODY end))",
    define="local function phase_NAME() spend(0.04, spin) end", program="""
        local scope, resume = require "vmscope"
        local function spin() local x = 1 for i = 1, 1e4 do x = (x * 31 + i) % 1009 end return x end
        BODY""")
PYTHON = dict(
    separator=", ", phase="phase_NAME()", start="vmscope.start()", stop="vmscope.stop()",
    clear="vmscope.clear()", save='vmscope.save("FILE")', is_on="check(True)",
    is_off="check(False)", spy='spy(lambda: (BODY)).save("FILE")', task="task(lambda: (BODY))",
    pause="paused.release(), resumed.acquire()", resume="resumed.release(), threads.pop().join()",
    fail="1 / 0", catch="catch(lambda: (BODY))",
    define='exec("def phase_NAME(): spend(0.04, sum, range(10000))")', program="""
        import threading, unittest, vmscope
        paused, resumed, threads = threading.Semaphore(0), threading.Semaphore(0), []
        def check(is_on): assert vmscope.status().running == is_on
        def catch(work): unittest.TestCase().assertRaises(ZeroDivisionError, work)
        def spy(work):
            with vmscope.spy() as profile:
                work()
            return profile
        def task(work):
            threads.append(threading.Thread(target=work))
            threads[-1].start()
            paused.acquire()
        BODY""")
LISP = dict(
    separator="\n", phase="(phase_NAME)", start="(vmscope:start)", stop="(vmscope:stop)",
    clear="(vmscope:clear)", save='(vmscope:save "FILE")',
    is_on="(assert (getf (vmscope:status) :running))",
    is_off="(assert (not (getf (vmscope:status) :running)))",
    spy='(vmscope:with-profiling (:report (lambda (it) (vmscope:save "FILE" :profile it))) BODY)',
    task="(setf *task* (sb-thread:make-thread (lambda () BODY))) (await *paused*)",
    pause="(sb-thread:signal-semaphore *paused*) (await *resumed*)",
    resume="(sb-thread:signal-semaphore *resumed*) (sb-thread:join-thread *task*)",
    fail="(throw 'out t)", catch="(assert (catch 'out BODY nil))",
    define="(defun phase_NAME () (1+ (spend)))", program="""
        (require :asdf)
        (asdf:load-system "vmscope")
        (defvar *task*)
        (defvar *paused* (sb-thread:make-semaphore))
        (defvar *resumed* (sb-thread:make-semaphore))
        (defun await (semaphore) (sb-thread:wait-on-semaphore semaphore))
        (defun spend () ; a stall of any thread makes the clock jump, so a step counts 2 ms at most
          (loop for before = (get-internal-run-time)
                sum (loop for i below 100000 sum (logand i 7)) into result
                sum (min 2/1000 (/ (- (get-internal-run-time) before)
                                   internal-time-units-per-second)) into spent
                while (< spent 4/100)
                finally (return result)))
        BODY""")
SMALLTALK = dict(
    separator=".\n", phase="Work perform: #phaseNAME", start="VMScope start", stop="VMScope stop",
    clear="VMScope clear", save="VMScope save: 'FOLDER/FILE'",
    is_on="VMScope isRunning ifFalse: [Work say: 'FAILED:' is: 'off']",
    is_off="VMScope isRunning ifTrue: [Work say: 'FAILED:' is: 'on']",
    spy="(VMScope spyOn: [BODY]) save: 'FOLDER/FILE'",
    task="[BODY. (Smalltalk at: #Paused) signal] fork. (Smalltalk at: #Paused) wait",
    pause="(Smalltalk at: #Paused) signal. (Smalltalk at: #Resumed) wait",
    resume="(Smalltalk at: #Resumed) signal. (Smalltalk at: #Paused) wait",
    fail="Work error: 'as planned'", catch="Work whyNot: [BODY]",
    define="Work class compile: 'phaseNAME 12 timesRepeat: [self light]'", program="""
        Smalltalk at: #Paused put: Semaphore new; at: #Resumed put: Semaphore new.
        BODY""")


def translate(guest, steps, scenario, expected):
    """Adds the profiles that the steps will write to `expected`."""
    def translate_step(step):
        if isinstance(step, str):
            return guest["phase"].replace("NAME", step) if step in PHASES else guest[step]
        kind, phases, inside = step
        file = f"{scenario}-{kind}-{phases}.vmscope"
        if phases:
            expected[file] = phases
        body = translate(guest, inside, scenario, expected)
        return guest[kind].replace("FILE", file).replace("BODY", body)
    return guest["separator"].join(map(translate_step, steps))


def program_for(guest, expected):
    """Phase d is between the scenarios, where only `vmscope run` may see it."""
    parts = [guest["define"].replace("NAME", phase) for phase in PHASES]
    for name, steps in SCENARIOS.items():
        part = translate(guest, [*steps, "stop", "clear", "d"], name, expected)
        # This compiler takes only so many literals in one method.
        quoted = part.replace("'", "''")
        parts.append(f"Compiler evaluate: '{quoted}'" if guest is SMALLTALK else part)
    return guest["program"].replace("BODY", guest["separator"].join(parts))


def run_lua(folder, code, under):
    path = f"{WITH_PROGRAMS['LUA_PATH']};{LUA_ENVIRONMENT['LUA_PATH']}"
    run(*under, LUAJIT, write_script(folder, code), cwd=folder, env={"LUA_PATH": path})


def run_python(folder, code, under):
    run(*under, PYPY, write_python(folder, code), cwd=folder, env=PYTHON_ENVIRONMENT)


def run_lisp(folder, code, under):
    (folder / "script.lisp").write_text(code)
    run(*under, SBCL, "--script", "script.lisp", cwd=folder,
        env={**LISP_ENVIRONMENT, "XDG_CACHE_HOME": str(folder.parent / "lisp-cache")})


def run_smalltalk(folder, code, under):
    smalltalk(folder, code, under=under)


def phases_of(path):
    """The phases that were sampled, each with its percentage of those."""
    return as_shares({row["name"][-1].lower(): row["total_percent"]
                      for row in Profile(path).report("function")
                      if re.search("(^|>>)phase_?[a-d]$", row["name"].lower())})


def count_phases(steps):
    return sum((Counter([step] if step in PHASES else []) if isinstance(step, str)
                else count_phases(step[2]) for step in steps), Counter())


@pytest.mark.parametrize("under", [(), (VMSCOPE, "run", "--")], ids=["alone", "under_run"])
@pytest.mark.parametrize("guest, run_guest", [
    (LUA, run_lua), (PYTHON, run_python), (LISP, run_lisp), (SMALLTALK, run_smalltalk)],
    ids=["lua", "python", "lisp", "smalltalk"])
def test_the_scenarios(tmp_path: Path, guest, run_guest, under):
    expected = {}
    run_guest(tmp_path, program_for(guest, expected), under)
    found = {file: phases_of(tmp_path / file) for file in expected}
    assert {file: "".join(sorted(shares)) for file, shares in found.items()} == expected
    if under:
        counts = count_phases([step for steps in SCENARIOS.values() for step in (*steps, "d")])
        expect_share(phases_of(tmp_path / "profile.vmscope"), as_shares(counts), within=6)


def test_a_spy_has_its_own_totals_and_leaves_the_options_as_they_were(tmp_path: Path):
    printed = python(tmp_path, """
        import vmscope
        def work(): spend(0.2, sum, range(10000))
        vmscope.start(rate=100)
        work()
        with vmscope.spy(rate=2000, mode="wall") as fast: work()
        with vmscope.spy() as plain: work()
        print(fast.info().rate, fast.info().mode, plain.info().rate, vmscope.status().rate)
        print("so it had the mode of that" in str(fast), "the mode of that" in str(plain))
        vmscope.stop()
        before = vmscope.status()
        with vmscope.spy(): work()
        after = vmscope.status()
        print((after.taken, after.cpu, after.rate) == (before.taken, before.cpu, before.rate))
        print(100 * fast.info().cpu_seconds / after.cpu)""").splitlines()
    assert printed[:3] == ["2000 cpu 100 100", "True False", "True"]
    expect_share(float(printed[3]), 100 / 3, within=6)


def test_a_forked_child_keeps_only_the_spies_of_its_own_thread(tmp_path: Path):
    assert python(tmp_path, """
        import os, threading, vmscope
        begun, done = threading.Event(), threading.Event()
        def wait():
            with vmscope.spy(): begun.set(), done.wait()
        def as_parent(): spend(0.05, sum, range(10000))
        def as_child(): spend(0.05, sum, range(10000))
        threading.Thread(target=wait).start()
        begun.wait()
        with vmscope.spy() as profile:
            as_parent()
            child = os.fork()
            if not child: as_child()
        if child: os.waitpid(child, 0)
        print([row.name for row in profile.functions() if row.name.startswith(("as_p", "as_c"))],
              bool(vmscope.status().running), flush=True)
        if not child: os._exit(0)
        done.set()""") == "['as_child'] False\n['as_parent'] True\n"


def test_options_come_back_after_a_spy_and_a_spy_is_told_of_a_budget(tmp_path: Path):
    assert python(tmp_path, """
        import vmscope
        with vmscope.spy(mode="wall") as wall:
            vmscope.start(budget=50)
        with vmscope.spy(budget=100) as held: pass
        print(wall.info().mode, vmscope.status().mode, "budget" in str(held))
        """) == "wall cpu True\n"


def test_a_spy_does_not_change_the_trigger_of_a_run(tmp_path: Path):
    profile = record_code(tmp_path, """
        require "vmscope".spy({ trigger = "timer" }, spend, 0.3, function() end)""", rate=5000)
    assert "Sampling reached" not in profile.done.stderr


def test_tasks_that_overlap_each_have_their_own_stretch(tmp_path: Path):
    assert python(tmp_path, """
        import asyncio, vmscope
        shared, reports = vmscope.spy(), []
        def late(): spend(0.05, sum, range(10000))
        async def steps(count):
            for _ in range(count): await asyncio.sleep(0)
            if count > 1: late()
        async def block(count):
            with shared as profile: await steps(count)
            return profile
        decorated = vmscope.spy(report=reports.append)(steps)
        async def main():
            await asyncio.gather(decorated(1), decorated(5))
            reports.extend(await asyncio.gather(block(1), block(5)))
        asyncio.run(main())
        print([any(row.name == "late" for row in each.functions()) for each in reports])
        """) == "[False, True, False, True]\n"


def test_the_first_spies_of_many_threads_at_once(tmp_path: Path):
    assert python(tmp_path, """
        import threading, vmscope
        barrier, profiles = threading.Barrier(24, timeout=60), []
        def work():
            barrier.wait()
            with vmscope.spy(report=profiles.append): barrier.wait()
        threads = [threading.Thread(target=work) for _ in range(24)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        print(len(profiles))""") == "24\n"


def test_a_first_spy_that_ends_at_once(tmp_path: Path):
    run(compile_c("spies.c", tmp_path / "spies", *WITH_RECORDER), "first_ends_at_once")


def test_a_new_thread_is_sampled_from_the_start_of_its_spy(tmp_path: Path):
    run(compile_c("spies.c", tmp_path / "spies", *WITH_RECORDER), "begins_in_a_new_thread")


def test_ending_a_spy_loses_no_sample_of_another(tmp_path: Path):
    program = compile_c("spies.c", tmp_path / "spies", *WITH_RECORDER)
    expect_none_lost(int(run(program, "end_beside_deep_stacks").stdout))


def test_a_spy_ends_only_once():
    assert lua("""
        require "vmscope"
        local call = require "vmscope.core".call
        local spy = call("spy_begin", "")
        assert(call("spy_end", spy))
        print((select(2, call("spy_end", spy))), (select(2, call("spy_end", 0))))
        """) == "no spy 1 is running\tno spy 0 is running\n"
