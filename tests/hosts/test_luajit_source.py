"""Functions have the names that they were declared with, and their own source or none."""

import re

import pytest
from luajit_support import record_code, record_lua
from stacks import names, tallies, view

LOOP = "local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % 1009 end return x"
MODULE = f"local function crunch()\n  {LOOP} -- the original\nend\nreturn crunch\n"


def source_of(profile, function):
    return "\n".join(row["text"] or "" for row in view(profile, f"source?function={function}"))


def test_every_form_of_declaration_gives_its_name(tmp_path):
    forms = {
        "plain": "local function plain() @ end",
        "assigned": "local assigned = function() @ end",
        "later": "local later later = function() @ end",
        "Global": "function Global() @ end",
        "module.field": "function module.field() @ end",
        "module.inner.deep": "function module.inner.deep() @ end",
        "module:method": "function module:method() @ end",
        "module.stored": "module.stored = function() @ end",
        "string.extra": "function string.extra() @ end",
        "upvalue": "local upvalue; (function() upvalue = function() @ end end)()",
        "listed": "local listed = ({ listed = function() @ end }).listed",
        "variadic": "local function variadic(...) @ end"}
    code = "\nlocal module = { inner = {} }\n" + "".join(
        f"{form.replace('@', LOOP)}\nspend(0.02, {name.replace(':', '.')})\n"
        for name, form in forms.items())
    rows = {row["name"]: row for row in record_code(tmp_path, code).report("function")}
    for index, name in enumerate(forms):
        assert (rows[name]["file"], rows[name]["line"]) == (
            str(tmp_path / "script.lua"), 3 + 2 * index)
        assert rows[name]["total_percent"] > 3


def test_collected_code_keeps_its_names(tmp_path):
    profile = record_code(tmp_path, f"""
        for i = 1, 40 do
          local source = "local function inner_N() {LOOP} + N end "
            .. "local function outer_N() return inner_N() + 1 end return outer_N"
          spend(0.005, loadstring((source:gsub("N", i)), "=chunk")())
          collectgarbage()
        end""", rate=10000)
    calls = {tuple(names(tally)[-2:]) for tally in tallies(profile)
             if names(tally) and (names(tally)[-1] or "").startswith("inner_")}
    assert len(calls) >= 36 and calls <= {(f"outer_{i}", f"inner_{i}") for i in range(1, 41)}


@pytest.mark.parametrize("name, file", [
    ("nil", "[string HASH]"), ("'a template'", '[string "a template"]'), ("'=named'", "named"),
    ("'@in/archive.lua'", "in/archive.lua"), ("'@module.lua'", "module.lua")])
def test_a_string_chunk_is_its_own_source(tmp_path, name, file):
    (tmp_path / "module.lua").write_text(MODULE.replace("the original", "another file"))
    profile = record_code(tmp_path, f" spend(0.1, loadstring([[{MODULE}]], {name})())",
                          cwd=tmp_path)
    hottest = profile.report("function")[0]
    found = re.sub(r" [0-9a-f]{6}\]$", " HASH]", hottest["file"])
    assert (hottest["name"], found, hottest["line"]) == ("crunch", file, 1)
    assert "the original" in source_of(profile, "crunch")


@pytest.mark.parametrize("then, has_source", [
    ("", True),
    ("ffi.C.chdir 'other'", True),
    ("os.remove 'module.lua'", False),
    ("os.rename('changed.lua', 'module.lua')", False),
    ("os.remove 'module.lua' ffi.C.chdir 'other'", False)],
    ids=["kept", "chdir", "deleted", "changed", "same-name"])
def test_a_file_is_shown_only_while_it_is_what_was_loaded(tmp_path, then, has_source):
    (tmp_path / "other").mkdir()
    (tmp_path / "module.lua").write_text(MODULE)
    (tmp_path / "other/module.lua").write_text(MODULE.replace("the original", "another file"))
    (tmp_path / "changed.lua").write_text(MODULE.replace("31", "37").replace("crunch", "other"))
    profile = record_code(tmp_path, f"""
        local ffi = require "ffi"
        ffi.cdef "int chdir(const char *path);"
        local work = dofile "module.lua"
        {then}
        spend(0.1, work)""", cwd=tmp_path)
    hottest = profile.report("function")[0]
    assert (hottest["name"], hottest["file"]) == ("crunch", "module.lua")
    source = source_of(profile, "crunch")
    assert ("the original" in source) == ("1009" in source) == has_source


@pytest.mark.parametrize("strip", ["false", "true"])
def test_bytecode_is_profiled_with_what_it_has(tmp_path, strip):
    (tmp_path / "module.lua").write_text(MODULE)
    record_lua(tmp_path, "-e", f"""io.open("module.bc", "wb"):write(
        string.dump(loadfile "module.lua", {strip}))""", cwd=tmp_path)
    profile = record_code(tmp_path, " spend(0.1, dofile 'module.bc')", cwd=tmp_path)
    hottest = profile.report("function")[0]
    assert hottest["self_percent"] > 80 and hottest["category"] == "jit"
    assert (hottest["name"] == "crunch") == (hottest["line"] == 1) == (strip == "false")


def test_noting_a_file_runs_no_finalizer(tmp_path):
    (tmp_path / "empty.lua").write_text("return 1")
    record_code(tmp_path, """
        local expected = { [loadfile] = true, [newproxy] = true, [getmetatable] = true }
        local finalized, strangers = 0, 0
        local function finalize()
          local caller = debug.getinfo(2, "fS")
          finalized = finalized + 1
          if caller and caller.what == "C" and not expected[caller.func] then
            strangers = strangers + 1
          end
        end
        for _ = 1, 2000 do
          getmetatable(newproxy(true)).__gc = finalize
          loadfile(arg[1])
        end
        assert(finalized > 0 and strangers == 0)""", tmp_path / "empty.lua")
