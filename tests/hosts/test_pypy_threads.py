"""The names that Python gives its threads, and the labels that any thread can be given."""

import pytest
from pypy_support import python, record_python
from stacks import percent, tallies, under
from support import Profile, expect_unharmed

LONG_NAME = "é" * 40
WORK = """
def crunch():
    x = 1
    for i in range(20000): x = (x * 31 + i) % 1009
def system_name(): return open("/proc/thread-self/comm").read()
"""


def samples_by_name(profile):
    found = {}
    for row in profile.report("thread"):
        found[row["name"]] = found.get(row["name"], 0) + row["self"]
    return found


def test_a_thread_has_its_python_name_and_keeps_the_systems(tmp_path):
    profile = record_python(tmp_path, WORK + f"""
print("threading" in sys.modules)
import _thread, ctypes, threading
def named():
    spend(0.1, crunch)
    print(system_name() == title)
def renamed():
    spend(0.1, crunch)
    threading.current_thread().name = "render"
    spend(0.1, crunch)
def named_by_prctl():
    ctypes.CDLL(None).prctl(15, b"by prctl")
    spend(0.1, crunch)
title = system_name()
for work, name in [(named, "{LONG_NAME}"), (renamed, "parse"), (named_by_prctl, None)]:
    thread = threading.Thread(target=work, name=name)
    thread.start()
    thread.join()
spend(0.1, crunch)
print(threading._set_sentinel is _thread._set_sentinel, _thread._set_sentinel.__name__, title)""")
    *checks, title = profile.done.stdout.split()
    expect_unharmed(checks, ["False", "True", "True", "_set_sentinel"])
    found = samples_by_name(profile)
    assert {name for name in found if found[name] > 15} == {
        LONG_NAME[:31], "parse", "render", "by prctl", title}


def test_a_thread_may_be_renamed_from_outside_at_any_moment(tmp_path):
    profile = record_python(tmp_path, WORK + """
import threading
def hold_in_limbo(): real_set(), renamed.wait()
thread, renamed = threading.Thread(target=spend, args=(0.1, crunch)), threading.Event()
real_set, thread._started.set = thread._started.set, hold_in_limbo
thread.start()
thread.name = "at once \\ud800"
renamed.set(), thread.join()
def rename_the_ended():  # which probably had this thread's ident
    thread.name = "ended"
    spend(0.1, crunch)
heir = threading.Thread(target=rename_the_ended, name="heir")
heir.start(), heir.join()
bare = threading.Thread.__new__(threading.Thread)
bare._initialized, bare.name = True, "bare"
""", timeout=30)
    found = samples_by_name(profile)
    assert found["at once \\ud800"] > 15 and found["heir"] > 15 and "ended" not in found


def test_a_program_may_wrap_what_we_wrap(tmp_path):
    profile = record_python(tmp_path, """
import _thread
real = _thread._set_sentinel
def own(): return real()
_thread._set_sentinel = own
from threading import Thread
thread = Thread(target=print, args=["ran"], daemon=True)
thread.start(), thread.join()
print(_thread._set_sentinel is own)""", timeout=30)
    expect_unharmed(profile.done.stdout.split(), ["ran", "True"])


def test_a_waiting_thread_from_before_the_start_has_its_name(tmp_path):
    python(tmp_path, """
        import threading, vmscope
        done = threading.Event()
        thread = threading.Thread(target=done.wait, name="early")
        thread.start()
        vmscope.start(mode="wall")
        time.sleep(0.2)
        vmscope.stop()
        done.set()
        vmscope.save(sys.argv[1])""", tmp_path / "saved.vmscope")
    assert samples_by_name(Profile(tmp_path / "saved.vmscope"))["early"] > 20


def test_a_greenlet_that_stands_for_a_thread_names_no_thread(tmp_path):
    profile = record_python(tmp_path, WORK + """
import greenlet, threading
def serve():  # with the patches by which gevent and eventlet turn threads into greenlets
    threading._start_new_thread = lambda run, _: greenlet.greenlet(run).switch()
    threading._set_sentinel = threading._allocate_lock
    threading.get_ident = lambda: id(greenlet.getcurrent())
    threading.Thread(target=spend, args=(0.1, crunch), name="green", daemon=True).start()
    threading.get_ident = real_get_ident
real_get_ident = threading.get_ident
thread = threading.Thread(target=serve, name="real")
thread.start(), thread.join()""", timeout=30)
    found = samples_by_name(profile)
    assert found["real"] > 15 and "green" not in found


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_a_threads_labels_join_its_tasks_and_outlast_a_fork(tmp_path, mode):
    found = tallies(record_python(tmp_path, WORK + """
import os, threading, vmscope
from vmscope._native import call
def work(): spend(0.06, crunch), time.sleep(0.03)
def both(): work()
def other_thread(): work()
def child(): work()
def removed(): work()
call("label", "tenant", "a"), call("label", "route", "thread")
vmscope.label("route", "task")
both()
thread = threading.Thread(target=other_thread)
thread.start(), thread.join()
if os.fork() == 0: child(), time.sleep(0.15), sys.exit()
os.wait()
vmscope.label("route", None), call("remove_label", "tenant")
removed()""", flags=("--mode", mode)))
    joined = {"tenant": "a", "route": "task"}
    for function, labels in [("both", joined), ("other_thread", {}), ("child", joined),
                             ("removed", {"route": "thread"})]:
        assert percent(under(found, function), lambda tally: tally.labels == labels) == 100
