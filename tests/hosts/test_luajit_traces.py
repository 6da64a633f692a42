"""Samples go to the right trace, instruction, category and piece of the VM."""

import re
import shutil

import pytest
from luajit_support import (ALONE, WITH_PROGRAMS, build_library, record_code, record_lua,
                            write_script)
from stacks import guest_frames, line_of, percent, tallies, under, view
from support import LUA_ENVIRONMENT, LUAJIT, PROGRAMS, VMSCOPE, Profile, run


def test_five_seconds_give_enough_samples_and_nearly_none_unknown(tmp_path):
    profile = record_lua(tmp_path, PROGRAMS / "luajit_shares.lua", 5, rate=1000)
    assert profile.info()["samples"] >= 4500
    assert profile.share("category", "unknown") <= 0.1


def test_a_slow_instruction_and_the_next_two_hold_most_samples(tmp_path):
    profile = record_code(tmp_path, """
        local function roots()
          local x = 2
          for _ = 1, 1e6 do x = math.sqrt(x) + 3 end
          return x
        end
        spend(0.3, roots)""")
    listing = profile.annotate()
    slow = max(i for i, row in enumerate(listing) if row["text"].startswith("sqrtsd"))
    assert sum(row["self"] for row in listing[slow:slow + 3]) > 0.7 * profile.info()["samples"]
    regions = view(profile, "regions?code=trace 1")
    assert [row["name"] for row in regions][:2] == ["trace head", "loop body"]
    assert regions[1]["self_percent"] > 95
    mixed = [(row["kind"], row["text"]) for row in view(profile, "mixed?code=trace 1")]
    for kind, pattern in [("source", r"math\.sqrt\(x\)"), ("bytecode", r"\d{4} ADDVN +\d \d =3"),
                          ("ir", r"\d{4} +num FPMATH \d{4} sqrt")]:
        assert any(row[0] == kind and re.search(pattern, row[1]) for row in mixed), kind


@pytest.mark.parametrize("discard", ["jit.flush()", "collectgarbage() collectgarbage()"])
def test_no_sample_goes_to_the_wrong_trace(tmp_path, discard):
    profile = record_code(tmp_path, f"""
        local label = require "vmscope".label
        jit.off(true)
        for round = 1, 100 do
          label("round", round)
          local source = "local x = 1 for i = 1, 1e5 do x = (x * %d + i) %% 1009 end return x"
          spend(0.005, loadstring(source:format(round), "=round " .. round))
          {discard}
        end""", rate=10000)
    numbers, rounds = set(), set()
    for tally in tallies(profile):
        trace = re.match(r"trace (\d+) round (\d+):", tally.frames[-1].code or "")
        if trace:
            assert trace[2] == tally.labels["round"]
            assert guest_frames(tally)[-1].file == f"round {trace[2]}"
            numbers.add(trace[1])
            rounds.add(trace[2])
    assert len(rounds) >= 90 and len(numbers) < 20
    assert profile.share("category", "jit") > 50 and profile.share("category", "unknown") <= 0.1
    flushes = sum(row["flushes"] for row in view(profile, "timeline"))
    assert flushes >= 95 if "flush" in discard else flushes == 0


@pytest.mark.parametrize("before", ["early() local scope = require 'vmscope'",
                                    "local scope = require 'vmscope' early()"])
def test_traces_from_before_the_start_are_known(tmp_path, before):
    script = write_script(tmp_path, f"""
        local function early()
          local x = 1
          for i = 1, 1e5 do x = (x * 31 + i) % 1009 end
          return x
        end
        {before}
        scope.spy({{ rate = 5000 }}, spend, 0.2, early):save(...)""")
    profile = Profile(tmp_path / "profile.vmscope")
    run(LUAJIT, script, profile.path, env=ALONE)
    assert profile.share("code", "trace 1 script.lua:4") > 90
    assert profile.share("function", "early") > 90


def test_a_side_trace_gets_its_own_time_and_its_parent_shows_the_patch(tmp_path):
    code = """
        local function branches(limit)
          local x = 2
          for i = 1, 1e4 do
            if i > limit then
              x = math.sqrt(math.sqrt(math.sqrt(math.sqrt(x + i))))
            end
          end
          return x
        end
        branches(1e9)
        spend(0.3, branches, 0)"""
    profile = record_code(tmp_path, code)
    side = profile.report("code")[0]
    assert side["name"].endswith(f"script.lua:{line_of(code, 'sqrt')}")
    assert side["self_percent"] > 50
    family = view(profile, "family")
    assert family[0]["name"] == f"trace 1 script.lua:{line_of(code, 'for i')}"
    assert side["name"] in [row["name"] for row in family if row["depth"] > 0]
    assert any(row["text"].startswith("j") and side["name"] in row["text"]
               for row in profile.annotate("trace 1"))


@pytest.mark.parametrize("module", ["v", "dump"])
@pytest.mark.parametrize("order", ["tool.on(flags, path) load()", "load() tool.on(flags, path)"])
def test_luajits_own_tools_work_beside_us(tmp_path, module, order):
    script = write_script(tmp_path, f"""
        jit.off(true)
        local tool, flags, path, profile = require "jit.{module}", "tbi", ...
        local function load() if profile then require "vmscope.core" end end
        if "{module}" == "v" then flags = path end
        local function first() local x = 0 for i = 1, 1e5 do x = x + i % 3 end return x end
        local function second() local x = 1 for i = 1, 1e5 do x = (x + i) % 7 end return x end
        {order}
        first()
        tool.off()
        second()
        if profile then
          require "vmscope".spy({{ rate = 5000 }}, function()
            spend(0.05, first)
            spend(0.05, second)
          end):save(profile)
        end""")
    profile = Profile(tmp_path / "profile.vmscope")
    paths = {**ALONE, "LUA_CPATH": LUA_ENVIRONMENT["LUA_PATH"].replace(
        "share/lua/5.1/?.lua", "lib/lua/5.1/?.so")}
    run(LUAJIT, script, tmp_path / "plain", env=paths)
    assert run(LUAJIT, script, tmp_path / "beside", profile.path, env=paths).stderr == ""
    plain, beside = ((tmp_path / name).read_text() for name in ("plain", "beside"))
    assert plain == beside and "script.lua:6" in plain and "script.lua:7" not in plain
    assert profile.share("code", "trace 1 script.lua:6", "total_percent") > 25
    assert profile.share("code", "trace 2 script.lua:7", "total_percent") > 25


def test_luajit_dash_jv_works_under_run(tmp_path):
    code = "local x = 0 for i = 1, 3e7 do x = x + i % 3 end"
    profile = record_lua(tmp_path, "-jv", "-e", code)
    assert profile.done.stderr.startswith(run(LUAJIT, "-jv", "-e", code).stderr)
    assert profile.share("code", "trace 1 (command line):1", "total_percent") > 70


def test_handlers_and_builtins_are_named_without_symbols(tmp_path):
    stripped = shutil.copy(LUAJIT, tmp_path / "luajit")
    run("objcopy", "--strip-all", "--remove-section=.gnu_debuglink", stripped)
    script = write_script(tmp_path, """
        jit.off()
        local function divide() local x = 3 for _ = 1, 1e4 do x = 7 / x / x / x / x end end
        local function fetch() local t = {} t.a = t for _ = 1, 1e4 do t = t.a.a.a.a.a.a end end
        local function root() local f, x = math.sqrt, 2 for _ = 1, 1e4 do x = f(f(f(x + 9))) end end
        for _, work in ipairs { divide, fetch, root } do spend(0.1, work) end""")
    profile = Profile(tmp_path / "profile.vmscope")
    run(VMSCOPE, "run", "-o", profile.path, "--rate", 5000, "--", stripped,
        script, env=WITH_PROGRAMS)
    found = tallies(profile)
    for function, code, least in [("divide", "BC_DIV", 50), ("fetch", "BC_TGETS", 50),
                                  ("root", "math.sqrt", 15)]:
        assert percent(under(found, function), lambda tally: tally.category == "interpreter" and
                       tally.frames[-1].code.startswith(code)) > least, code


def test_every_category_is_given_to_the_work_that_is_of_it(tmp_path):
    profile = record_code(tmp_path, """
        local ffi = require "ffi"
        ffi.cdef "double crunch(double x); long read(int descriptor, void *to, size_t size);"
        ffi.cdef "int open(const char *path, int flags);"
        local library, zeros = ffi.load(...), ffi.C.open("/dev/zero", 0)
        local buffer, heap, text = ffi.new "char[100000]", {}, ("a"):rep(300)
        for i = 1, 2e4 do heap[i] = {} end
        local long = assert(loadstring("local x = 1 for i = 1, 6 do"
          .. (" x = x * i + 1"):rep(300) .. " end"))
        local of = {}
        jit.opt.start "hotloop=2"
        function of.jit() local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % 1009 end end
        function of.interpreter() local x = 1 for i = 1, 1e5 do x = x + i end end
        function of.gc() collectgarbage() end
        function of.compiler() jit.flush() long() end
        function of.runtime() text:find ".-.-b" end
        function of.native() for i = 1, 1e3 do library.crunch(i) end end
        function of.system() ffi.C.read(zeros, buffer, 100000) end
        jit.off(of.interpreter)
        -- On a busy machine, reports that come after the compiler's flood of them may be lost.
        for name in ("jit interpreter gc runtime native system compiler"):gmatch "%S+" do
          require "vmscope".label("of", name)
          spend(name == "system" and 0.6 or 0.1, of[name]) -- only ticks sample the kernel
        end
        assert(#heap > 0)""", build_library(tmp_path))
    found = tallies(profile)
    for category in "jit interpreter gc compiler runtime native system".split():
        work = [tally for tally in found if tally.labels.get("of") == category]
        assert percent(work, lambda tally: tally.category == category) > 60, category
