"""In the interpreter, a built-in's time is on the line that called it, also in a tail call."""

import re

import pytest
from luajit_support import record_code, record_lua
from stacks import guest_frames, line_of, names, tallies, under
from support import PROGRAMS

PROGRAM = PROGRAMS / "luajit_tail_calls.lua"
CODE = PROGRAM.read_text()
BUILTINS = {"string.rep", "string.upper", "string.reverse", "string.find", "math.sin",
            "ffi.meta.__call"}
UNKNOWN = re.findall(r"function cases\.(unknown_\w+)", CODE)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return record_lua(tmp_path_factory.mktemp("tail"), PROGRAM, rate=10000)


def callers_of_builtins(profile, case):
    """The innermost Lua frame of each sample in a built-in."""
    found = [guest_frames(tally)[-1] for tally in under(tallies(profile), f"cases.{case}")
             if BUILTINS & set(names(tally)) for _ in range(tally.samples)]
    assert found
    return found


def test_the_line_that_called_a_builtin_has_its_time(profile):
    found, expected = {}, {}
    for case in set(re.findall(r"function cases\.(\w+)", CODE)) - set(UNKNOWN):
        lines = [number for number, line in enumerate(CODE.split("\n"), 1)
                 if case in line.partition(" -- ")[2].split(", ")]
        expected[case] = {(lines[0], lines[-1])}
        found[case] = {(frame.line, frame.last_line)
                       for frame in callers_of_builtins(profile, case)}
    assert found == expected


def test_each_function_of_a_chain_has_a_frame(profile):
    assert {tuple(names(tally)[-4:]) for tally in under(tallies(profile), "cases.chain")
            if names(tally)[-1] == "string.rep"} == {
                ("cases.chain", "forward", "plain", "string.rep")}


@pytest.mark.parametrize("case", UNKNOWN)
def test_no_line_is_blamed_for_a_caller_that_is_not_known(profile, case):
    callers = callers_of_builtins(profile, case)
    assert {(frame.function, frame.line) for frame in callers} == {("(unknown caller)", None)}
    line = line_of(CODE, f"function cases.{case}")
    charged = sum(row["self"] for row in profile.report("line", "--all")
                  if (row["file"], row["line"]) == (str(PROGRAM), line))
    samples = sum(tally.samples for tally in under(tallies(profile), f"cases.{case}"))
    assert charged <= samples - len(callers)


def test_an_unknown_caller_keeps_the_time_of_what_the_builtin_calls(profile):
    unknown = sum(tally.samples for tally in under(tallies(profile), "(unknown caller)")
                  if not any(frame.cut for frame in tally.frames))
    assert [(row["name"], row["self"]) for row in profile.report("line", "--all")
            if row["function"] == "(unknown caller)"] == [("(no line)", unknown)]


def test_an_event_handler_has_no_unknown_caller(tmp_path):
    profile = record_code(tmp_path, """
        local function leaf(x) return x + 1 end
        local function deep(x)
          local a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t
          return leaf(x) + 1
        end
        spend(0.3, function()
          jit.flush()
          local sum = 0
          for i = 1, 100 do sum = ((deep(sum) + i) * i - i) / i + (i * i - i) / i end
        end)""", rate=10000)
    stacks = [{frame.function for frame in tally.frames} for tally in tallies(profile)]
    in_handler = [stack for stack in stacks if "events_on_record" in stack]
    assert in_handler and not any("(unknown caller)" in stack for stack in in_handler)
