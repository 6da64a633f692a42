"""With no options, each instruction of a trace has its own line and its own inlined calls."""

import re
import sqlite3
from contextlib import closing
from itertools import dropwhile, islice, takewhile

import pytest
from luajit_support import ALONE, record_code, record_lua, write_script
from stacks import guest_frames, line_of, names, percent, tallies, under, view
from support import LUAJIT, VMSCOPE, expect_share, lua, record, run

INLINED = """
    local function slow(x)
      if x < 0 then return 0 end
      return math.sin(x) + math.cos(x)
    end
    local function between(x)
      return slow(x) + 1
    end
    local function loop()
      local sum = 0
      for i = 1, 1e5 do
        sum = sum + between(i)
      end
      return sum
    end
    spend(0.2, loop)"""
INLINED_STACK = [(name, line_of(INLINED, text)) for name, text in [
    ("loop", "sum + between"), ("between", "slow(x) + 1"), ("slow", "math.sin")]]


def exact_places(tally):
    return [(frame.function, frame.line) for frame in guest_frames(tally)
            if (frame.last_line or frame.line) == frame.line]


def is_in_trace(tally):
    return (tally.frames[-1].code or "").startswith("trace ")


def test_inlined_calls_are_frames_with_their_lines(tmp_path):
    profile = record_code(tmp_path, INLINED)
    in_libm = [tally for tally in under(tallies(profile), "loop")
               if "libm" in (tally.frames[-1].library or "")]
    assert percent(in_libm, lambda tally: exact_places(tally)[-3:] == INLINED_STACK) > 99
    assert percent(in_libm, lambda tally: {"math.sin", "math.cos"} & set(names(tally))) > 99
    assert "may belong" not in run(VMSCOPE, "report", profile.path).stdout


def test_stack_at_gives_the_inlined_calls_in_a_trace_without_samples(tmp_path):
    profile = record_code(tmp_path, INLINED.replace("spend(0.2, loop)", "") + """
    local util, number, kept = require "jit.util", 1000, {}
    jit.off(true)
    for i = 1, 300 do
      kept[i] = loadstring "for _ = 1, 70 do end"
      kept[i]()
    end
    loop()
    while (util.traceinfo(number) or {}).linktype ~= "loop" do number = number - 1 end
    assert(number > 250)
    local code, address = util.tracemc(number)
    local profile = require "vmscope".spy(function() end)
    for offset = 0, #code - 1, 4 do
      local words = {}
      for i, row in ipairs(profile:stack_at(address + offset)) do
        words[i] = row.name .. ":" .. (row.line or "")
      end
      print(table.concat(words, " "))
    end""")
    expected = "math.sin: " + " ".join(f"{name}:{line}" for name, line in INLINED_STACK[::-1])
    assert expected in profile.done.stdout.splitlines()


def test_helpers_without_a_guard_get_their_shares(tmp_path):
    """Each division waits for the one before, so all take the same time. They cancel out, so `x`
    needs no check, which would run beside one of them."""
    profile = record_code(tmp_path, """
        local function heavy(x)
          return 3 / (5 / (7 / (3 / (5 / (7 / x)))))
        end
        local function light(x)
          return 19 / (19 / x)
        end
        spend(1, function()
          local x = 1.1
          for _ = 1, 1e5 do
            x = heavy(x)
            x = light(x)
          end
          return x
        end)""", rate=10000)
    shares = {name: profile.share("function", name) for name in ("heavy", "light")}
    assert sum(shares.values()) > 90
    expect_share(100 * shares["heavy"] / sum(shares.values()), 75, within=2)


@pytest.mark.parametrize("call, builtin", [
    ("return math.sin(x)", "math.sin"), ("return ('ab'):rep(900 + x % 2)", "string.rep"),
    ("return math.sqrt(x)", None)])
@pytest.mark.parametrize("parameters", ["x", "x, ..."])
def test_a_tail_called_builtin_stays_on_its_line(tmp_path, call, builtin, parameters):
    code = f"""
        local function helper({parameters})
          {call}
        end
        spend(0.25, function()
          local last = 1e9
          for i = 1, 1e4 do
            last = helper({"i" if builtin else "last"})
            {"" if builtin else "last = last + 1e9"}
          end
          return last
        end)"""
    found = tallies(record_code(tmp_path, code, rate=10000))
    expected = [line_of(code, "= helper("), line_of(code, call)]
    assert percent(found, lambda tally: [line for _, line in exact_places(tally)[-2:]] == expected
                   and (builtin in names(tally) if builtin else names(tally)[-1] == "helper")) > 60


def test_frames_are_not_doubled_where_a_trace_jumps_to_another_or_returns(tmp_path):
    profile = record_code(tmp_path, """
        local function inner(n)
          local sum = 0
          for i = 1, n do sum = sum + i end
          return sum
        end
        local function middle(n) return inner(n) + 1 end
        local function outer(n) return middle(n) + 1 end
        inner(1000)
        local function drive()
          local sum = 0
          for _ = 1, 1e4 do sum = sum + outer(2) end
          return sum
        end
        spend(0.5, drive)""", rate=10000)
    calls = ["drive", "outer", "middle", "inner"]
    found = [tally for tally in tallies(profile) if is_in_trace(tally) and "drive" in names(tally)]
    assert sum(tally.samples for tally in found) > 2000
    stacks = {tuple(names(tally)[names(tally).index("clock.spend") + 1:]) for tally in found}
    assert {("drive",), tuple(calls)} <= stacks <= {tuple(calls[:depth]) for depth in range(1, 5)}


def test_the_collector_runs_on_the_line_that_allocates(tmp_path):
    code = """
        local kept = {}
        spend(0.2, function()
          for i = 1, 1e4 do
            local slot = i % 4000 + 1
            kept[slot] = { i, i }
          end
        end)"""
    collecting = [tally for tally in tallies(record_code(tmp_path, code)) if tally.category == "gc"
                  and any((frame.code or "").startswith("trace ") for frame in tally.frames)]
    assert percent(collecting,
                   lambda tally: exact_places(tally)[-1][1] == line_of(code, "{ i, i }")) > 95


def test_the_collector_stays_in_a_function_whose_trace_allocates_after_it_returns(tmp_path):
    """The trace that leaves the loop checks for the collector first, whoever has called."""
    code = """
        local kept = {}
        local function inner(n)
          local sum = 0
          for i = 1, n do sum = sum + i end
          return sum
        end
        local function outer(i)
          local sum = inner(2)
          kept[i % 4000 + 1] = { sum, i }
        end
        inner(1000)
        spend(0.2, function() for i = 1, 1e4 do outer(i) end end)"""
    collecting = [tally for tally in tallies(record_code(tmp_path, code)) if tally.category == "gc"
                  and any((frame.code or "").startswith("trace ") for frame in tally.frames)]
    assert not [tally for tally in collecting if names(tally).count("outer") > 1]
    assert percent(collecting, lambda tally: "inner" in names(tally)) > 95


def test_each_operation_is_listed_with_its_own_instructions_and_line(tmp_path):
    code = """
        local limit = -1LL
        spend(0.05, function()
          local x, y, n = 3, 5, 0LL
          for _ = 1, 1e4 do
            n = n + 3
            x = 1234.5 / x
            y = math.sqrt(y)
            if n > limit then
              y = y * 2.5
            end
          end
          return x + y
        end)"""
    rows = view(record_code(tmp_path, code), "mixed?code=trace 1")
    rows = rows[[row["text"] for row in rows].index("loop body"):]
    for operation, mnemonic, text in [(r"DIV +=1234.5", "divsd", "1234.5"),
                                      ("FPMATH .* sqrt", "sqrtsd", "sqrt"),
                                      ("i64 GT", "cmp", "n > limit"),
                                      (r"MUL +\d+ =2.5", "mulsd", "* 2.5")]:
        after = dropwhile(lambda row: not re.search(operation, row["text"]), rows)
        own = list(takewhile(lambda row: row["kind"] == "instruction", islice(after, 1, None)))
        assert mnemonic in [row["text"].split()[0] for row in own] and len(own) <= 4
        assert {(row["line"], row["last_line"]) for row in own} == {(line_of(code, text),) * 2}


MODULES = "/usr/share/lua/5.1"
LIBRARIES = {"LUA_PATH": f"{MODULES}/?.lua;{MODULES}/?/init.lua;;",
             "LUA_CPATH": "/usr/lib/x86_64-linux-gnu/lua/5.1/?.so"}
ROUND_TRIPS = """local json, list = require "dkjson", {}
    for i = 1, 300 do list[i] = { id = i, name = "n\\t" .. i, parts = { i / 3, true } } end
    while os.clock() < 0.8 do json.decode(json.encode(list, { indent = true })) end"""


@pytest.mark.parametrize("command", [
    ["/usr/bin/luacheck", "--no-config", "--no-cache", f"{MODULES}/luacheck/stages"],
    ["-e", ROUND_TRIPS]], ids=["luacheck", "dkjson"])
def test_nearly_all_of_real_libraries_traces_have_one_line(tmp_path, command):
    profile = record_lua(tmp_path, *command, env=LIBRARIES, status=None, rate=10000)
    with closing(sqlite3.connect(profile.path)) as database:
        traces = [code for code, in database.execute(
            "SELECT id FROM code WHERE name LIKE 'trace %' AND id IN (SELECT code FROM span)")]
    rows = [row for code in traces[::len(traces) // 40 + 1]
            for row in view(profile, f"instructions?code={code}") if row["kind"] == "instruction"]
    assert len(rows) > 1500
    assert sum(bool(row["line"]) and row["line"] == row["last_line"]
               for row in rows) > 0.97 * len(rows)
    found = [tally for tally in tallies(profile) if is_in_trace(tally)]
    assert percent(found, lambda tally: len(exact_places(tally)) == len(guest_frames(tally))) >= 98


@pytest.mark.parametrize("flags", [[], ["--exact-lines"]], ids=["default", "exact"])
def test_the_generated_code_is_what_it_is_unprofiled(tmp_path, flags):
    script = tmp_path / "script.lua"
    script.write_text("""
        local function step(x, i)
          if i % 7 == 0 then return x / 3 end
          return x * 0.5 + i
        end
        local x = 0
        for i = 1, 1e5 do
          x = step(x, i)
          x = x + 1
        end
        jit.off()
        for number = 1, 2 do
          local code, address = require "jit.util".tracemc(number)
          require "jit.dis_x64".disass(code, address, io.write)
        end""")

    def without_addresses(listing):
        """A constant's address also decides how it is loaded, so moves of one are left out."""
        lines = [re.sub(r"\[(r14|rip)?[+-]?0x\w+\]|0x\w{5,}", "@", line.split(None, 2)[2])
                 for line in listing.splitlines()]
        return [line for line in lines if not re.fullmatch(r"(mov|lea) \w+, @", line)]

    plain = without_addresses(run(LUAJIT, script).stdout)
    assert len(plain) > 50
    assert without_addresses(record(tmp_path, LUAJIT, script, flags=flags).done.stdout) == plain


def test_lines_last_through_heavy_churn():
    assert lua("""
        for i = 1, 6000 do
          loadstring "for _ = 1, 70 do end"()
          if i % 100 == 0 then jit.flush() end
          if i == 1 then require "vmscope" end
        end
        print(require "vmscope".spy(assert(loadstring([[local x = 1
          for i = 1, 2e7 do
            x = 3 / x
          end]], "=hot"))):lines()[1].name)""") == "hot:3\n"


@pytest.mark.parametrize("exact", ["false", "true"])
def test_an_earlier_trace_shows_no_single_line_unless_it_is_dropped(tmp_path, exact):
    script = write_script(tmp_path, """
        local function helper(x) return 3 / (5 / x) end
        local function short() local x = 2 for _ = 1, 1e5 do x = helper(x) end return x end
        local function long()
          local x = 2
          for _ = 1, 1e5 do x = helper(x) end
          return x
        end
        short() long()
        local profile = require "vmscope".spy({ exact_lines = ... == "true" }, spend, 0.2,
                                              function() short() long() end)
        local lines = profile:lines()
        print(lines[1].name, lines[2].name, table.concat(lines.notes))""")
    *places, notes = run(LUAJIT, script, exact, env=ALONE).stdout.split("\t")
    if exact == "true":
        assert places[0] == "script.lua:2" and "--exact-lines" not in notes
    else:
        assert "script.lua:4-8" in places and not any(re.search(r":\d+$", at) for at in places)
        assert "--exact-lines" in notes
