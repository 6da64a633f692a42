"""Lua stacks are those of the sampled instant, whole and right, and so are shares and lines."""

from collections import Counter

import pytest
from luajit_support import WITH_PROGRAMS, build_library, record_code, record_lua, record_tarantool
from stacks import guest_frames, line_of, names, percent, tallies, under, view
from support import LUAJIT, PROGRAMS, as_shares, expect_share, run

STACKS = PROGRAMS / "luajit_stacks.lua"
SCENARIOS = "inlined varargs recursion metamethods protected stitched coroutines callbacks".split()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def true_stacks(library):
    """From the lines of the callers, to the lines that ran under them."""
    truth = {}
    for text in run(LUAJIT, STACKS, "truth", library, env=WITH_PROGRAMS).stdout.splitlines():
        stack = [tuple(map(int, frame.split(":"))) for frame in text.split()]
        if stack:
            callers = tuple(line for _, line in stack[:-1])
            truth.setdefault(callers, set()).update(stack[-1])  # a function begins on its header
    return truth


def scenario_frames(tally):
    return [frame for frame in guest_frames(tally)
            if frame.file == str(STACKS) and frame.function != "main chunk"]


@pytest.mark.parametrize("record, options", [(record_lua, ["-joff"]), (record_lua, []),
                                             (record_tarantool, [])],
                         ids=["interpreted", "compiled", "tarantool"])
def test_stacks_are_those_that_the_line_hook_sees(tmp_path, library, true_stacks, record, options):
    profile = record(tmp_path, *options, STACKS, 0.15, library, rate=10000)
    found = tallies(profile)

    def is_right(tally):
        *callers, top = scenario_frames(tally)
        lines = true_stacks.get(tuple(frame.line for frame in callers), ())
        if not top.line:  # between two functions' bytecodes, there is none to name
            return bool(lines)
        return any(top.line <= line <= (top.last_line or top.line) for line in lines)

    driven = under(found, "drive")
    wrong = Counter()
    for tally in driven:
        if not is_right(tally):
            wrong[str([(frame.function, frame.line) for frame in scenario_frames(tally)])] += 1
    assert percent(driven, is_right) >= 99.5, wrong.most_common(8)
    assert percent(driven, lambda tally: scenario_frames(tally)[-1].line) >= 85
    assert percent(under(found, "clock.spend"),
                   lambda tally: {"drive", "clock.now"} & set(names(tally))) >= 98
    assert profile.info()["whole_stacks_percent"] >= 99
    for scenario in SCENARIOS:
        assert percent(driven, lambda tally: f"scenarios.{scenario}" in names(tally)) > 3, scenario

    called_back = under(under(found, "scenarios.callbacks"), "leaf")
    between = ["call_back"] + ["descend"] * 4
    assert percent(called_back, lambda tally: names(tally)[-7:-2] == between) >= 99


@pytest.mark.parametrize("flush", [[], ["flush"]], ids=["steady", "flushing"])
def test_shares_are_within_a_point_of_the_functions_own_clocks(tmp_path, flush):
    profile = record_lua(tmp_path, PROGRAMS / "luajit_shares.lua", 2.5, *flush)
    spent = {name: float(seconds) for name, seconds in
             map(str.split, profile.done.stdout.splitlines())}
    total = {row["name"]: row["total_percent"] for row in profile.report("function")}
    assert len(spent) == 4
    expect_share({name: 100 * total[name] / total["round"] for name in spent}, as_shares(spent),
                 within=1)


@pytest.mark.parametrize("mode", ["on", "off"])
def test_a_slow_builtin_is_charged_to_its_line_and_not_the_next(tmp_path, mode):
    code = """
        jit[...]()
        local list, count = {}, 0
        for i = 1, 300 do list[i] = i * 7919 % 1009 end
        spend(0.3, function() for _ = 1, 100 do
          table.sort(list)
          count = count + 1
        end end)"""
    profile = record_code(tmp_path, code, mode)
    hottest = profile.report("line")[0]
    assert hottest["line"] == line_of(code, "table.sort") and hottest["self_percent"] > 95
    assert profile.share("function", "table.sort", "total_percent") > 95


def test_stacks_of_luacheck_are_whole(tmp_path):
    modules = "/usr/share/lua/5.1"
    command = ["/usr/bin/luacheck", "--no-config", "--no-cache", f"{modules}/luacheck/stages"]
    paths = {"LUA_PATH": f"{modules}/?.lua;{modules}/?/init.lua;;",
             "LUA_CPATH": "/usr/lib/x86_64-linux-gnu/lua/5.1/?.so"}
    plain = run(LUAJIT, *command, env=paths, status=None)
    profile = record_lua(tmp_path, *command, env=paths, status=plain.returncode, rate=10000)
    assert profile.done.stdout == plain.stdout and "Total:" in plain.stdout
    assert profile.info()["whole_stacks_percent"] >= 99
    assert profile.share("function", "parser.parse", "total_percent") > 5
    # On a busy machine the last reports of code may be lost, which gets another try.
    expect_share(profile.share("category", "unknown"), 0, within=0.1)


def test_says_why_code_stayed_interpreted(tmp_path):
    code = """
        local function closures()
          local kept
          for i = 1, 1e5 do
            kept = function() return i end
          end
          return kept
        end
        spend(0.3, closures)"""
    row = view(record_code(tmp_path, code), "aborts")[0]
    assert row["outcome"] == "blacklisted"
    assert row["reason"] == "NYI: bytecode FNEW"
    assert (row["line"], row["stopped_line"]) == (line_of(code, "for"), line_of(code, "kept = f"))


@pytest.mark.parametrize("wait, builtin", [
    ('os.execute "sleep 0.4"', "os.execute"),
    ('io.input(io.popen "sleep 0.4") io.read()', "io.read"),
    ("for i = 1, 300 do ffi.C.usleep(math.floor(i / 280) * 20000) end", None)],
    ids=["execute", "read", "trace"])
def test_wall_mode_shows_the_lua_stack_of_a_waiting_thread(tmp_path, wait, builtin):
    code = f"""
        local ffi = require "ffi"
        ffi.cdef "int usleep(unsigned microseconds);"
        local function waiter()
          {wait} -- waits
        end
        coroutine.wrap(function() waiter() end)()"""
    profile = record_code(tmp_path, code, rate=1000, flags=["--mode", "wall"])
    waiting = under(tallies(profile), "waiter")
    assert sum(tally.seconds for tally in waiting) > 0.3
    assert percent(waiting, lambda tally: [frame.line for frame in guest_frames(tally)] == [
        line_of(code, "wrap")] * 2 + [line_of(code, "waits")]) > 95
    assert percent(waiting, lambda tally: builtin in names(tally) if builtin else any(
        (frame.code or "").startswith("trace") for frame in tally.frames)) > 80
