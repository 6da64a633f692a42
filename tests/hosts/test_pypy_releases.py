"""What each release of PyPy must give, and what is said of one that is not known."""

import json

import pytest
from pypy_support import python, record_python
from stacks import guest_frames, line_of, notes, percent, tallies, under
from support import PROGRAMS, PYPY, as_shares, expect_share, record


def test_the_standard_library_has_lines_and_the_shares_of_its_clocks(tmp_path):
    """Within 1.5 points, which is over three standard deviations."""
    profile = record(tmp_path, PYPY, PROGRAMS / "pypy_libraries.py", flags=("--rate", 10000))
    truth, found = json.loads(profile.done.stdout), under(tallies(profile), "measure")
    assert profile.share("category", "unknown") < 1
    assert "PyPy" not in notes(profile)
    for category in "interpreter", "jit":
        assert percent([tally for tally in found if tally.category == category],
                       lambda tally: guest_frames(tally)[-1].line) > 80, category
    ours = {name: sum(tally.seconds for tally in under(found, name)) for name in truth}
    expect_share(as_shares(ours), as_shares(truth), within=1.5)


def test_lines_are_right_in_a_function_that_is_long_and_wide(tmp_path):
    """It has jumps of many lines in both directions, columns over 255, and a table of 100 KB."""
    body = ("def long():\n" + "    if not spend: x = x.y.z\n" * 4000
            + "\n" * 300 + "    wait( # far" + "\n" * 200 + "first)\n"
            + "    for _ in 0, 1:\n        if spend:" + " " * 300 + "wait(second)\n"
            + "    try: 1 / 0\n    except ZeroDivisionError:\n        wait(third)\n")
    found = tallies(record_python(tmp_path, f"""
        def wait(work): spend(0.03, work)
        first = second = third = int
        import pypyjit; pypyjit.set_param("off")
        exec({body!r})
        long()""", rate=10000))
    assert {frame.line for tally in under(found, "wait") for frame in tally.frames
            if frame.function == "long"} == {
        line_of(body, call) for call in ("# far", "wait(second", "wait(third")}


@pytest.mark.parametrize("change, note", [
    ("sys.version_info = (3, 99)", "does not know PyPy"),
    ("import os; os.__file__ = '/nowhere/os.py'", "could not find the opcodes")],
    ids=["newer", "no opcodes"])
def test_a_release_that_is_not_known_gets_a_note(tmp_path, change, note):
    assert note in python(tmp_path, f"""
        import vmscope
        {change}
        with vmscope.spy() as profile: spend(0.02, int)
        print(profile.functions().notes)""")
