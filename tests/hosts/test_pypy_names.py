"""On PyPy, all of the time has a name: built-ins, PyPy's own routines, and short-lived code."""

import re

import pytest
from pypy_support import record_python
from stacks import line_of, names, percent, tallies, under
from support import PYPY, VMSCOPE, expect_share, record, run

BUILTINS = """
import json, re
text, numbers = "hello world, some words " * 2000, [i * 7919 % 100003 for i in range(20000)]
table, pattern, large = str.maketrans("abc", "ABC"), re.compile(r"(\\w+), (\\w+)x"), 7 ** 20000
document = json.dumps(numbers)
def translating(): text.translate(table)
def replacing(): text.replace("o", "xx")
def searching(): pattern.search(text)
def sorting(): sorted(numbers)
def multiplying(): large * large
def parsing(): json.loads(document)
for work in translating, replacing, searching, sorting, multiplying, parsing:
    spend(0.2, lambda: [work() for _ in range(10)])
"""


@pytest.fixture(scope="module")
def builtins(tmp_path_factory):
    return record_python(tmp_path_factory.mktemp("builtins"), BUILTINS)


@pytest.mark.parametrize("caller, builtin", [
    ("translating", "str.translate"), ("replacing", "str.replace"),
    ("searching", "re.Pattern.search"), ("sorting", "list.sort"),
    ("multiplying", "(long integer arithmetic)"), ("parsing", "_pypyjson.loads")])
def test_a_builtin_is_a_frame_under_its_caller_and_no_other(builtins, caller, builtin):
    found = tallies(builtins)
    assert percent(under(found, caller), lambda tally: builtin in names(tally)) > 80
    assert percent(under(found, builtin), lambda tally: caller in names(tally)) > 90


def test_a_builtins_time_is_on_the_line_that_called_it(builtins):
    [row] = [row for row in builtins.report("line", "--all")
             if row["name"] == f"script.py:{line_of(BUILTINS, 'def translating')}"]
    assert row["self"] >= builtins.share("function", "str.translate", "total") > 50


def test_no_routine_of_pypy_is_a_bare_offset(builtins):
    rows = [row["name"] for row in builtins.report("code", "--all")]
    assert [name for name in rows if re.search(r"libpypy.*\+0x", name)] == []
    assert any("_x_mul" in name for name in rows)


def test_routines_of_one_purpose_are_one_function_in_exports(builtins):
    folded = run(VMSCOPE, "export", "--format", "folded", "--machinery", builtins.path).stdout
    frames = set(re.findall(r"[^;\n]*PyPy: [^;\n]*(?=;| \d+$)", folded, re.MULTILINE))
    assert frames and all(re.fullmatch(r"PyPy: [\w ,-]+", frame) for frame in frames)


def test_the_time_before_the_program_is_start_up(tmp_path):
    profile = record(tmp_path, PYPY, "-c", "pass", flags=("--rate", 10000))
    assert profile.share("function", "(PyPy's start-up)", "total_percent") > 30
    assert [row["name"] for row in profile.report("function") if "libpypy" in row["name"]] == []


def test_code_that_is_collected_at_once_has_its_name(tmp_path):
    """Each body lives for a fraction of a millisecond, and a small nursery is soon used again."""
    profile = record_python(tmp_path, """
        import marshal
        body = marshal.dumps(compile("for i in range(40): [i] * 2000", "fleeting.py", "exec"))
        import pypyjit; pypyjit.set_param("off")
        spend(0.3, lambda: exec(marshal.loads(body), {}))""", env={"PYPY_GC_NURSERY": "1M"})
    found = under(tallies(profile), "spend")
    assert percent(found, lambda tally: any(frame.file == "fleeting.py"
                                            for frame in tally.frames)) > 70
    assert len([row for row in profile.report("function", "--all")
                if row["file"] == "fleeting.py"]) == 1
    assert profile.share("function", "(unnamed function)", "total_percent") < 1


def test_a_dead_code_object_does_not_make_the_programs_data_a_name(tmp_path):
    """Each body is still in the nursery when other strings have taken the place of its file's."""
    profile = record_python(tmp_path, """
        body = compile("for i in range(300): x = [str(i)] * 3", "", "exec")
        def turn(numbers):
            number = next(numbers)
            file = "/gone/%d.py" % number
            ["junk %d" % i * (i % 9) for i in range(number * 37 % 3000)]
            exec(body.replace(co_filename=file, co_name="body"), {})
        spend(1, turn, iter(range(10 ** 9)))""", rate=10000, env={"PYPY_GC_NURSERY": "4M"})
    files = {frame.file for tally in tallies(profile) for frame in tally.frames
             if frame.function == "body"}
    assert len(files) > 100
    assert [file for file in files if not re.fullmatch(r"/gone/\d+\.py", file or "")] == []


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_a_worker_that_ends_at_once_has_its_names(tmp_path, ending):
    """`late` is seen only beneath an inlined call, where a sample cannot reach its name."""
    profile = record_python(tmp_path, f"""
        import os
        def brief(text): text.translate({{}})
        def late(): spend(0.003, brief, "abc")
        for _ in range(2000): spend(0.00005, brief, "abc")
        def worker():
            spend(0.016, brief, "abc")
            late()
            {ending}
        for _ in range(20):
            os.fork() or worker()
            os.wait()""")
    assert profile.share("function", "worker", "total_percent") > 30
    assert [row for row in profile.report("code", "--all") if "-c.so+0x" in row["name"]] == []
    unnamed = profile.share("function", "(unnamed function)", "total_percent")
    expect_share(100 - unnamed, 100, within=2)


def test_a_block_keeps_its_name_when_the_compile_hook_is_slow(tmp_path):
    """The sampler thread then finds and reports the block first."""
    profile = record_python(tmp_path, """
        import _vmscope
        listing = _vmscope.hooks.list_operations
        def slowly(operations):
            _vmscope.hooks.list_operations = listing
            _vmscope.host.catch_up()
            return listing(operations)
        def work(x=1):
            for i in range(100000): x = (x * 31 + i) % 1009
        _vmscope.hooks.list_operations = slowly
        spend(0.1, work)""")
    assert percent(under(tallies(profile), "work"),
                   lambda tally: " work " in (tally.frames[-1].code or "")) > 80
    assert "coarse" not in run(VMSCOPE, "info", profile.path).stdout, "--exact-lines would not help"
