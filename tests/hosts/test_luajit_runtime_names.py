"""A stripped LuaJIT's own functions are named where that can be proved, and else grouped."""

import re
from pathlib import Path

import pytest
from luajit_support import WITH_PROGRAMS, record_code, write_script
from stacks import names, tallies, under, view
from support import LUAJIT, ROOT, VMSCOPE, Profile, record, run

OFFSET = re.compile(r"\+0x[\da-f]+$")

# Each of these functions makes the interpreter call the C function of its name, and no other's.
WORK = """
    jit.off()
    local object = setmetatable({}, { __index = { x = 1 }, __newindex = {}, __add = rawequal,
      __lt = rawequal, __call = rawequal })
    local text, kept = ("x"):rep(30), {}
    for i = 1, 1e3 do kept[i] = true end -- a store to a new key would call lj_meta_tset
    local work = {}
    function work.lj_meta_tget() for _ = 1, 1e3 do local _ = object.x end end
    function work.lj_meta_tset() for _ = 1, 1e3 do object.y = 1 end end
    function work.lj_meta_arith() for _ = 1, 1e3 do local _ = object + object end end
    function work.lj_meta_comp() for _ = 1, 1e3 do local _ = object < object end end
    function work.lj_meta_call() for _ = 1, 1e3 do object(1) end end
    function work.lj_meta_cat() for _ = 1, 1e3 do local _ = text .. text end end
    function work.lj_func_newL_gc() for _ = 1, 1e3 do local _ = function() end end end
    function work.lj_tab_new() for i = 1, 1e3 do kept[i] = {} end end
    for _, each in pairs(work) do spend(0.03, each) end

    local code = ("do local a = 1 + 2 * 3 end "):rep(1000)
    local function parse() loadstring(code, "=") end
    local function search() for _ = 1, 1e3 do text:find "x-y" end end
    local function compile()
      jit.flush()
      local sum = 0
      for i = 1, 200 do sum = sum + math.sin(i) * i % 7 end
    end
    spend(0.1, parse)
    spend(0.1, search)
    jit.on()
    spend(0.1, compile)
"""


def stripped_copy(directory, name):
    run("strip", "-o", directory / name, LUAJIT)
    return directory / name


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    """One of conda-forge's builds comes with its symbols. Sampling begins with the script, since a
    sample from before the state is open, as in the VM's slow `cpuid`, has no Lua stack."""
    directory, luajit = tmp_path_factory.mktemp("work"), Path(LUAJIT).resolve()
    if " .symtab " in run("readelf", "--sections", luajit).stdout:
        luajit = stripped_copy(directory, luajit.name)
    script = write_script(directory, 'require "vmscope".start()' + WORK)
    return record(directory, luajit, script, flags=["--rate", 5000, "--paused"], env=WITH_PROGRAMS)


def notes_of(profile, *arguments):
    return run(VMSCOPE, "report", profile.path, *arguments).stdout.partition("Note:")[2]


def test_a_name_is_found_under_just_the_code_that_needs_it(profile):
    found = tallies(profile)
    for name in re.findall(r"function work\.(\w+)", WORK):
        callers = {caller for tally in found for caller in names(tally)
                   if str(caller).startswith("work.")
                   and name in [frame.function for frame in tally.frames]}
        assert callers == {f"work.{name}"}


def test_unnamed_functions_are_grouped_by_what_they_do(profile):
    rows = profile.report("code", "--all")
    assert [row["name"] for row in rows if row["where"] == Path(LUAJIT).resolve().name
            and row["self"] and OFFSET.search(row["name"])] == []
    assert sum(row["self"] for row in rows) == profile.info()["samples"]
    assert {"(garbage collector)", "(allocator)", "(compiler)", "(parser)",
            "(called by string.find)", "(rest of the interpreter)"} <= {row["name"] for row in rows}
    for group, function in ("(parser)", "parse"), ("(called by string.find)", "search"):
        samples = sum(tally.samples for tally in under(tallies(profile), function))
        assert 0.5 * samples < sum(row["self"] for row in rows if row["name"] == group) <= samples


def test_a_group_opens_its_functions(profile):
    [group] = [row for row in profile.report("code", "--all") if row["name"] == "(parser)"]
    members = view(profile, group["key"] + "&limit=1000")
    assert len(members) > 3 and all(OFFSET.search(row["name"]) for row in members)
    assert sum(row["self"] for row in members) == group["self"]
    assert profile.annotate(members[0]["name"])
    refusal = run(VMSCOPE, "report", profile.path, "--view", "code?group=(none)", status=None)
    assert refusal.returncode and "no group of code is called '(none)'" in refusal.stderr


def test_an_old_profile_is_grouped_too():
    rows = Profile(ROOT / "tests" / "profiles" / "version-1.vmscope").report("code")
    assert "(garbage collector)" in [row["name"] for row in rows]


def test_the_report_names_the_debug_package(profile):
    owner = run("dpkg-query", "--search", Path(LUAJIT).resolve(), status=None).stdout
    advice = f"{owner.split(':')[0]}-dbgsym installed" if owner else "its debug symbols installed"
    assert f"record with {advice}" in notes_of(profile)
    assert "record with" not in notes_of(profile, "--category", "jit")


def test_the_package_of_a_library_is_found_through_links(tmp_path):
    profile = record_code(tmp_path, """
        local ffi = require "ffi"
        ffi.cdef "int compress(void *, long *, const char *, long);"
        local zlib, text = ffi.load "libz.so.1", ("some text "):rep(1e4)
        spend(0.05, function() zlib.compress(ffi.new "char[9999]", ffi.new("long[1]", 9999), text,
          #text) end)""")
    assert "record with zlib1g-dbgsym installed" in notes_of(profile)


def test_a_file_of_no_package_gets_general_advice(tmp_path):
    copy = stripped_copy(tmp_path, "luajit")
    script = write_script(tmp_path, 'spend(0.05, loadstring, ("x = 1 "):rep(1000))')
    profile = record(tmp_path, copy, script, env=WITH_PROGRAMS)
    assert "of luajit, record with its debug symbols installed" in notes_of(profile)
