"""On PyPy the program does what it would have done, at the top rate; stacks and labels follow
threads, greenlets and forks."""

import pytest
from pypy_support import TIERS, record_python
from stacks import guest_frames, line_of, names, percent, tallies, under
from support import PYPY, expect_share, expect_unharmed, run

CRUNCH = """
def crunch():
    x = 1
    for i in range(20000): x = (x * 31 + i) % 1009
    return x
"""


@pytest.mark.parametrize("flags", [*TIERS.values(), ("--mode", "wall")], ids=[*TIERS, "wall"])
def test_the_output_is_as_without_us(tmp_path, flags):
    profile = record_python(tmp_path, CRUNCH + """
import ctypes, gc, greenlet, re, threading
def switching():
    def partner():
        while True: main.switch(crunch() if len(log) % 50 == 0 else 0)
    main, log = greenlet.getcurrent(), []
    partners = [greenlet.greenlet(partner) for _ in range(20)]
    for turn in range(20000): log.append(partners[turn % 20].switch())
    return sum(log)
def raising():
    def fail(depth): return fail(depth - 1) if depth else 1 // 0
    caught = 0
    for turn in range(8000):
        try: fail(turn % 30)
        except ZeroDivisionError: caught += 1
    return caught
def finalizing():
    class Mortal:
        def __del__(self): ended.append(crunch())
    ended = []
    for _ in range(500): Mortal()
    while len(ended) < 499: gc.collect()
    return ended[0]
def calling_back():
    numbers = (ctypes.c_int * 3000)(*(i * 7919 % 3001 for i in range(3000)))
    pointer = ctypes.POINTER(ctypes.c_int)
    compare = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(lambda a, b: a[0] - b[0])
    ctypes.CDLL("libc.so.6").qsort(numbers, 3000, 4, compare)
    return numbers[:5]
def generating():
    def leaves(depth):
        if depth: yield from leaves(depth - 1); yield from leaves(depth - 1)
        else: yield len(re.sub("a+b", "", "aab" * 9 + "c"))
    return sum(leaves(14))
def threaded():
    results = []
    threads = [threading.Thread(target=lambda: results.append(raising())) for _ in range(3)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
    return results
for hazard in switching, raising, finalizing, calling_back, generating, threaded:
    print(hazard())""", rate=10000, flags=flags)
    expect_unharmed(profile.done.stdout, run(PYPY, tmp_path / "script.py").stdout)
    assert all(line.startswith("vmscope: ") for line in profile.done.stderr.splitlines())
    found = tallies(profile)
    for hazard in "switching raising finalizing calling_back generating".split():
        assert sum(tally.samples for tally in under(found, hazard)) > 20, hazard
    called_back = [tally for tally in under(found, "<lambda>") if "calling_back" in names(tally)]
    assert percent(called_back, lambda tally: any(
        frame.library == "libc.so.6" for frame in tally.frames)) > 90
    assert profile.share("category", "unknown") < 1.5


def test_sleeps_last_their_time(tmp_path):
    profile = record_python(tmp_path, CRUNCH + """
import select
short = 0
for turn in range(600):
    crunch()
    before = time.monotonic()
    time.sleep(0.001) if turn % 2 else select.select([], [], [], 0.001)
    short += time.monotonic() - before < 0.001
print(short)""", rate=10000)
    expect_unharmed(profile.done.stdout, "0\n")


def test_deep_recursion_goes_on_and_is_marked_as_cut(tmp_path):
    profile = record_python(tmp_path, CRUNCH + """
def down(depth): return down(depth - 1) + 1 if depth else spend(1, crunch) or 0
sys.setrecursionlimit(5000)
print(down(1500))""", rate=2000)
    expect_unharmed(profile.done.stdout, "1500\n")
    assert percent(under(tallies(profile), "crunch"), lambda tally: tally.frames[0].cut and
                   names(tally).count("down") > 100) > 99


def test_forked_children_compile_and_keep_their_own_samples(tmp_path):
    """A child that inherited a sample in progress would hang at its next compilation."""
    profile = record_python(tmp_path, CRUNCH + """
import os, threading
def busy():
    while going: crunch()
def as_child(): spend(0.02, lambda: sum(i * i % 7 for i in range(3000)))
going = True
thread = threading.Thread(target=busy)
thread.start()
for _ in range(60):
    if not (pid := os.fork()):
        as_child()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
going = False""", rate=10000, timeout=60)
    parent = profile.report("process", "--name", "busy")
    children = profile.report("process", "--name", "as_child")
    assert len(parent) == 1 and len(children) > 10
    assert parent[0]["pid"] not in [row["pid"] for row in children]
    # All of them. A stall of the machine can use up a child's time before its first sample.
    expect_share(100 * profile.info()["processes"] / 61, 100, within=1)


def test_work_without_the_gil_belongs_to_its_thread(tmp_path):
    code = CRUNCH + """
import threading, zlib
def squeeze():
    zlib.compress(bytes(range(256)) * 4000, 9)
other = threading.Thread(target=spend, args=(0.4, squeeze))
other.start()
spend(0.4, crunch)
other.join()"""
    found = tallies(record_python(tmp_path, code))
    deflating = under(found, "deflate")
    assert percent(deflating, lambda tally: guest_frames(tally)[-1].function == "squeeze") > 99
    assert percent(deflating, lambda tally: (frame := guest_frames(tally)[-1]).line and
                   frame.line == line_of(code, "compress")) > 95
    assert percent(deflating, lambda tally: "crunch" in names(tally)) == 0


@pytest.mark.parametrize("runner", ["""
import threading
def pause(): time.sleep(0.0001)
for work in search, login, plain: threading.Thread(target=work).start()""", """
import greenlet
pause = greenlet.getcurrent().switch
workers = [greenlet.greenlet(work) for work in (search, login, plain)]
while not all(worker.dead for worker in workers):
    for worker in workers: worker.switch()"""], ids=["threads", "greenlets"])
def test_stacks_and_labels_follow_each_line_of_work(tmp_path, runner):
    found = tallies(record_python(tmp_path, CRUNCH + """
import vmscope
def serve():
    for _ in range(600): crunch(), pause()
def search(): vmscope.label("route", "/search"), serve()
def login(): vmscope.label("route", "/login"), serve()
def plain(): serve()""" + runner))
    for work, labels in ("search", {"route": "/search"}), ("login", {"route": "/login"}), (
            "plain", {}):
        assert percent(under(under(found, "crunch"), work),
                       lambda tally: tally.labels == labels) > 99, work
    assert percent(under(found, "crunch"),
                   lambda tally: len({"search", "login", "plain"} & set(names(tally))) == 1) > 99


def test_vmprof_works_beside_us(tmp_path):
    profile = record_python(tmp_path, CRUNCH + """
import _vmprof, os
with open("theirs", "w+b") as file:
    _vmprof.enable(file.fileno(), 0.004, False, False, False, False)
    spend(0.4, crunch)
    _vmprof.disable()
print(b"py:crunch" in open("theirs", "rb").read())""", cwd=tmp_path)
    expect_unharmed(profile.done.stdout, "True\n")
    assert profile.share("function", "crunch") > 50
