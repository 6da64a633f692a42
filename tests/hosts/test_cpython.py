"""CPython, unedited: Debian's, which is stripped, and the first on the PATH."""

import json
import os
import sys
import sysconfig

import pytest

from stacks import guest_frames, line_of, names, notes, percent, tallies, under, view
from support import (PROGRAMS, PYTHON_ENVIRONMENT, ROOT, as_shares, compile_c, expect_enough,
                     expect_share, expect_unharmed, record, run)

TOP_RATE = ("--rate", 10000)
SHARES, SCENES = PROGRAMS / "cpython_shares.py", PROGRAMS / "cpython_scenes.py"


@pytest.fixture(scope="module", params=["debian", "path"])
def python(request):
    if request.param == "debian":
        return sys.executable
    return run("python3", "-c", "import sys; print(sys.executable)").stdout.strip()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_c("cpython_library.c", tmp_path_factory.mktemp("library") / "library.so",
                     "-shared", "-fPIC")


def python_names(tally):
    return [frame.function for frame in guest_frames(tally)]


def is_whole(tally):
    return not any(frame.cut for frame in tally.frames)


def expect_stack(found, *calls):
    """Of the time under the first, nearly all is in these Python functions, one within the next."""
    def has_calls(tally):
        stack = python_names(tally)
        return stack[stack.index(calls[0]):][:len(calls)] == list(calls) and is_whole(tally)
    expect_share(percent(under(found, calls[0]), has_calls), 100, within=15)


# ---- Shares ----

@pytest.fixture(scope="module")
def shares(python, library, tmp_path_factory):
    profile = record(tmp_path_factory.mktemp("shares"), python, SHARES, 1.3, library,
                     flags=("--rate", 4000))
    return profile, tallies(profile), json.loads(profile.done.stdout)


def test_functions_and_the_collector_have_the_shares_of_their_clocks(shares):
    _, found, clocks = shares
    spent = {name: time for name, time in clocks.items() if name != "gc"}
    sampled = {name: sum(tally.seconds for tally in under(found, name)) for name in spent}
    collecting = percent(under(found, "main"), lambda tally: tally.category == "gc")
    expect_share({**as_shares(sampled), "gc": collecting},
                 {**as_shares(spent), "gc": 100 * clocks["gc"] / sum(spent.values())}, within=1.5)


def test_the_profile_names_the_release_and_its_categories(python, shares):
    profile, found, _ = shares
    release = run(python, "-c", "import sys; print('%d.%d.%d' % sys.version_info[:3])").stdout
    assert profile.info()["vm"].partition(",")[0] == f"CPython {release.strip()}"
    assert "CPython" not in notes(profile)
    assert percent(under(found, "fibonacci"), lambda tally: tally.category == "interpreter") > 25
    assert percent(under(found, "divide"), lambda tally: tally.category == "native") > 90


def test_a_c_function_is_under_its_line_and_opens_to_instructions(shares):
    profile, found, _ = shares
    line = line_of(SHARES.read_text(), "library.divide(count)")
    assert {guest_frames(tally)[-1][:3] for tally in under(found, "divide")} == {
        ("extension", str(SHARES), line)}
    [row] = [row for row in profile.report("line") if row["function"] == "extension"
             and row["line"] == line]
    assert row["text"].strip() == "library.divide(count)" and row["total_percent"] > 5
    assert any(row["self"] and "div" in row["text"]
               for row in view(profile, "instructions?code=divide") if row["kind"] == "instruction")


def test_stacks_are_whole_and_known(shares):
    _, found, _ = shares
    expect_share(percent(found, lambda tally: tally.category != "unknown"), 100, within=0.5)
    expect_share(percent(found, is_whole), 100, within=1)


# ---- Stacks ----

@pytest.fixture(scope="module")
def scenes_profile(python, library, tmp_path_factory):
    return record(tmp_path_factory.mktemp("scenes"), python, "-B", SCENES, library,
                  flags=("--rate", 4000))


@pytest.fixture(scope="module")
def scenes(scenes_profile):
    return tallies(scenes_profile)


def test_names_files_and_lines_are_those_that_python_sees(scenes_profile, scenes):
    seen = [tuple(frame) for frame in json.loads(scenes_profile.done.stdout)]
    assert len(seen) > 12
    assert percent(under(scenes, "tells"), lambda tally: seen == [
        frame[:3] for frame in guest_frames(tally)[:len(seen)]]) > 95


@pytest.mark.parametrize("calls", [
    "resumes outer_generator inner_generator burn", "throws outer_generator inner_generator burn",
    "outer_coroutine inner_coroutine burn", "constructs Made.__init__ spin", "in_child burn",
    "at_exit burn"])
def test_a_stack_is_what_a_traceback_would_show(scenes, calls):
    expect_stack(scenes, *calls.split())


def test_native_frames_lie_between_the_python_ones(scenes):
    def is_in_order(tally):
        return [name for name in names(tally) if name in wanted] == wanted
    wanted = ["calls_back", "ffi_call", "call_back", "burn"]
    expect_share(percent(under(under(scenes, "calls_back"), "burn"), is_in_order), 100, within=5)


def test_a_finalizer_is_not_the_collectors_time(scenes):
    assert percent(under(scenes, "Finalized.__del__"), lambda tally: tally.category == "gc") == 0


def test_threads_have_their_python_names(python, scenes):
    def seconds(name):
        return sum(tally.seconds for tally in under(scenes, "burn") if tally.thread == name)
    threads = {tally.thread for tally in under(under(scenes, "Thread.run"), "burn")}
    [unnamed] = threads - {"wörker ✓", "first", "second"}
    # From 3.14 on, Python gives the system the first 15 bytes of a name that it made up.
    assert unnamed in (os.path.basename(python), "Thread-1 (burn)")
    expect_share(as_shares({name: seconds(name) for name in ("wörker ✓", "first", "second")}),
                 dict.fromkeys(("wörker ✓", "first", "second"), 33.3), within=10)


def test_a_c_thread_has_no_python_frames(scenes):
    assert percent(under(scenes, "native_thread"), guest_frames) == 0


def test_names_in_any_script_and_lines_far_down(scenes):
    frames = {frame[:3] for tally in under(under(scenes, "names"), "spin")
              for frame in guest_frames(tally) if frame.file != str(SCENES)}
    assert frames == {("größe", "/é.py", 2), ("函数", "/文件.py", 2), ("𠀀", "/\udcff😀.py", 2),
                      ("long", "<long>", 3002)}


def test_a_function_does_not_get_the_name_of_one_whose_memory_it_has(scenes):
    calls = {tuple(python_names(tally)[-3:-1])
             for tally in under(under(scenes, "reuses_memory"), "spin") if is_whole(tally)}
    assert calls == {("even", "made_0"), ("odd", "made_1")}


def test_a_stack_that_is_too_deep_keeps_its_innermost_calls(scenes):
    found = under(under(scenes, "descends"), "burn")
    assert found and all(tally.frames[0].cut for tally in found)
    assert min(names(tally).count("descends") for tally in found) > 400


def test_the_vms_own_frames_do_not_fill_a_stack(scenes):
    found = under(under(scenes, "nearly_too_deep"), "spin")
    assert percent(found, lambda tally: is_whole(tally)
                   and names(tally)[:152] == ["nearly_too_deep"] * 151 + ["burn"]) > 90


def test_code_without_unwind_entries_keeps_its_python_callers(scenes):
    found = [tally for tally in scenes if tally.category == "unknown"]
    wanted = ["<module>", "spend", "generated"]
    assert percent(found, lambda tally: python_names(tally) == wanted) > 95


def test_another_interpreter_is_under_the_one_that_runs_it(scenes):
    wanted = ["<module>", "other_interpreter", "<module>", "elsewhere"]
    assert percent(under(scenes, "elsewhere"), lambda tally: python_names(tally) == wanted) > 95


def test_the_vms_shutdown_stands_in_for_a_function(shares):
    found = under(shares[1], "(CPython's shutdown)")
    expect_enough(sum(tally.samples for tally in found), 10)
    assert {names(tally)[0] for tally in found} == {"(CPython's shutdown)"}


def test_library_code_has_whole_stacks_with_lines(scenes):
    def is_complete(tally):
        return is_whole(tally) and all(frame.line for frame in guest_frames(tally))
    expect_share(percent(under(scenes, "library_code"), is_complete), 100, within=1)


WAITS = """
import queue, threading, time
def sleeps(depth):
    return sleeps(depth - 1) if depth else time.sleep(0.25)
def gets():
    box.get()
box = queue.SimpleQueue()
threads = [threading.Thread(target=gets, name="getter"),
           threading.Thread(target=sleeps, args=[700], name="deep")]
for thread in threads: thread.start()
sleeps(0)
box.put(0)
"""


def test_waiting_threads_have_their_python_stacks(python, tmp_path):
    found = tallies(record(tmp_path, python, "-c", WAITS, flags=("--mode", "wall")))
    waits = {(tally.thread == "getter", *((frame.function, frame.line)
                                          for frame in guest_frames(tally)[-2:]))
             for tally in found if tally.seconds > 0.1}
    sleeping = ("sleeps", line_of(WAITS, "time.sleep"))
    # On a busy machine a thread may wait as long for a CPU, anywhere.
    assert {(False, sleeping, sleeping),
            (False, ("<module>", line_of(WAITS, "sleeps(0)")), sleeping)} <= waits
    assert (True, ("gets", line_of(WAITS, "box.get"))) in {(wait[0], wait[-1]) for wait in waits}


COMPILED = """
import sysconfig, time
def count(limit):
    total = 0
    for number in range(limit):
        total = total + 1 & 63
def main():
    while time.thread_time() < 0.3:
        count(50000)
main()
arguments = sysconfig.get_config_var("CONFIG_ARGS")
print("experimental-jit=yes" in arguments and "disable-gil" not in arguments)
"""


def test_the_jits_code_counts_for_its_function(python, tmp_path):
    profile = record(tmp_path, python, "-c", COMPILED, flags=TOP_RATE, env={"PYTHON_JIT": "1"})
    found = tallies(profile)
    compiled = [tally for tally in found if tally.category == "jit"]
    assert (percent(under(found, "count"), compiled.__contains__) > 25) == eval(profile.done.stdout)
    assert not any(guest_frames(tally)[-1].line for tally in compiled)
    expect_share(percent(found, is_whole), 100, within=3)


# ---- The viewer, and harm ----

def test_the_viewer_profiles_its_own_process(python):
    done = run(python, ROOT / "tests/python/sampling_checks.py", "OnCPython",
               env=PYTHON_ENVIRONMENT)
    assert done.stderr.endswith("\nOK\n") and "Warning" not in done.stderr


@pytest.fixture(scope="module")
def alone(python, library):
    return run(python, "-B", PROGRAMS / "cpython_hazards.py", library).stdout


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_frames_code_and_threads_may_come_and_go(python, library, alone, tmp_path, mode):
    profile = record(tmp_path, python, "-B", PROGRAMS / "cpython_hazards.py", library,
                     flags=(*TOP_RATE, "--mode", mode))
    expect_unharmed(profile.done.stdout, alone)
    assert under(tallies(profile), "unwinds")


FORKS = """
import os, sys, threading, warnings, vmscope
if sys.argv[1] == "start": vmscope.start()
def fork():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        os.waitpid(os.fork() or os._exit(0), 0)
    print(len(caught))
fork()
threading.Thread(target=threading.Event().wait, daemon=True).start()
fork()
print(int(sys.version_info >= (3, 12)))
"""


def test_fork_warns_of_the_programs_threads_and_not_of_ours(python, tmp_path):
    for done in (run(python, "-c", FORKS, "start", env=PYTHON_ENVIRONMENT),
                 record(tmp_path, python, "-c", FORKS, "", env=PYTHON_ENVIRONMENT).done):
        alone, with_thread, warns = done.stdout.split()
        expect_unharmed((alone, with_thread), ("0", warns))


# ---- On Debian's only ----

GREENLETS = """
import greenlet, time
def start(depth):
    return list(map(start, [depth - 1])) if depth else greenlet.greenlet(spin).switch()
def bounce():
    while True:
        sum(range(3000))
        start_point.switch()
def spin():
    global start_point
    start_point = greenlet.getcurrent()
    while time.thread_time() < 0.3:
        other.switch()
other = greenlet.greenlet(bounce)
start(5)
"""


def test_a_greenlets_stack_begins_with_its_function_on_debian(tmp_path):
    profile = record(tmp_path, sys.executable, "-c", GREENLETS, flags=TOP_RATE)
    found = under(tallies(profile), "bounce")
    expect_share(percent(found, lambda tally: names(tally)[0] == "bounce" and is_whole(tally)), 100,
                 within=5)


EMBEDDED = """
import time
def embedded():
    for number in range(20000): pass
time.sleep(0.2)
while time.thread_time() < 0.2: embedded()
"""


def embed(folder, *flags, library=sysconfig.get_config_var("INSTSONAME")):
    program = compile_c("cpython_embedder.c", folder / "embedder", "-rdynamic", *flags)
    profile = record(folder, program, library, EMBEDDED, flags=("--rate", 5000))
    expect_unharmed(profile.done.stdout, "ended\n")
    return profile


def test_a_libpython_that_is_loaded_later_and_then_replaced_on_debian(tmp_path):
    successor = compile_c("cpython_successor.c", tmp_path / "successor.so", "-shared", "-fPIC")
    found = tallies(embed(tmp_path, f'-DSUCCESSOR="{successor}"'))
    wanted = ["main", "run_script", "<module>", "embedded"]
    assert percent(under(found, "embedded"), lambda tally: names(tally)[-4:] == wanted) > 90
    later = [tally for tally in found if tally.frames[-1].function == "succeed"]
    assert {(tally.category, len(guest_frames(tally))) for tally in later} == {("native", 0)}


def test_a_program_with_cpython_linked_in_keeps_its_own_functions_on_debian(tmp_path):
    """Debian 13's archive lacks a part of the hashing modules, which are not used here."""
    folder, archive, libraries = sysconfig.get_config_vars("LIBPL", "LIBRARY", "MODLIBS")
    found = tallies(embed(tmp_path, "-no-pie", "-Wl,-u,Py_BytesMain", f"{folder}/{archive}", "-lm",
                          "-Wl,--unresolved-symbols=ignore-all",
                          *(word for word in libraries.split() if word[:2] == "-l"), library=""))
    wanted = ["main", "run_script", "<module>", "embedded"]
    assert percent(under(found, "embedded"),
                   lambda tally: [name for name in names(tally) if name in wanted] == wanted) > 90


@pytest.mark.parametrize("minor, cause", [
    (99, "This is CPython 3.99.0"), (15, "does not lay out its objects as vmscope expects")])
def test_a_release_that_is_not_known_has_native_frames_and_a_note_on_debian(tmp_path, minor, cause):
    profile = embed(tmp_path, f"-DCLAIMED={3 << 24 | minor << 16}")
    found = tallies(profile)
    assert cause in notes(profile)
    assert under(found, "_PyEval_EvalFrameDefault") and not any(map(guest_frames, found))
