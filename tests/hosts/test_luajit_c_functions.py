"""A stripped C function that Lua calls has the name that Lua knows it by."""

import pytest
from luajit_support import record_code
from stacks import line_of, view
from support import compile_c, expect_unseen, lua

CALLS = {"m.crunch": "m.crunch()", "Counter:step": "object:step()",
         "Counter.__len": "local _ = #object", "churn": "churn()", "m.inner.deep": "m.inner.deep()",
         "unlisted": "private.unlisted()", "m.calls": "m.calls()", "m.jumps": "m.jumps()",
         "m.left and others": "m.right()"}


def build_module(directory, *flags):
    compile_c("luajit_module.c", directory / "m.so", "-shared", "-fPIC",
              "-I/usr/include/luajit-2.1", *flags)
    return {"LUA_CPATH": f"{directory}/?.so"}


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    return build_module(tmp_path_factory.mktemp("module"), "-s")


def busy_functions(profile, library):
    expect_unseen(profile, within=0.025)  # or else a whole phase of 0.03 s may lack samples
    return {row["name"] for row in profile.report("function", "--all")
            if row["where"] == library and row["self_percent"] > 1}


def test_modules_methods_and_globals_give_their_names(tmp_path, stripped):
    profile = record_code(tmp_path, """
        local m = require "m"
        local object, private = m.object(), m.table()
        package.loaded.a, crunch = { alias = m.crunch }, m.crunch
        package.loaded["m.core"], short = m, m
        """ + "\n".join(f"spend(0.03, function() {call} end)" for call in CALLS.values()),
        env=stripped)
    assert busy_functions(profile, "m.so") == set(CALLS)
    assert {"m.crunch", "(called by m.calls)", "(called by m.jumps)"} <= {
        row["name"] for row in profile.report("code")}
    assert sum(row["self"] for row in profile.annotate("m.crunch")) > 0
    assert "m.jumps" not in [row["name"] for row in view(profile, "callers?function=m.calls")]


def test_a_module_that_is_listed_late_gives_its_names(tmp_path, stripped):
    profile = record_code(tmp_path, """
        local m = require "m"
        package.loaded.m, crunch = nil, m.crunch
        spend(0.25, churn)
        package.loaded.m = m
        spend(0.03, crunch)""", env=stripped)
    assert busy_functions(profile, "m.so") == {"churn", "m.crunch"}


@pytest.mark.parametrize("delay", [0.002, 0.01, 0.02, 0.03])
def test_a_module_that_is_loaded_during_a_long_search_gives_its_names(tmp_path, stripped, delay):
    profile = record_code(tmp_path, f"""
        for i = 1, 100 do
          local module = {{}}
          for j = 1, 100 do module["field" .. j] = {{}} end
          package.loaded["large" .. i] = module
        end
        local lfs = package.loadlib("/usr/lib/x86_64-linux-gnu/lua/5.1/lfs.so", "luaopen_lfs")()
        spend({delay}, lfs.attributes, "/")
        crunch = require "m".crunch
        spend(0.03, function() crunch() end)""", env=stripped)
    assert busy_functions(profile, "m.so") == {"m.crunch"}


def test_a_key_that_is_data_is_no_name(tmp_path, stripped):
    profile = record_code(tmp_path, """
        local by_token, token = { [arg[1]] = require "m".table().unlisted }, arg[1]
        spend(0.03, function() by_token[token]() end)""", "secret", env=stripped)
    assert [name for name in busy_functions(profile, "m.so") if name.startswith("m.so+")]


@pytest.mark.parametrize("ending", ["", "os.exit(0)"], ids=["closed", "left"])
def test_a_short_run_has_names_and_the_line_of_a_tail_call(tmp_path, stripped, ending):
    code = f"""
        local m = require "m"
        local function wrapper()
          return m.crunch()
        end
        jit.off()
        spend(0.03, function() wrapper() end)
        {ending}"""
    profile = record_code(tmp_path, code, env=stripped)
    assert busy_functions(profile, "m.so") == {"m.crunch"}
    assert profile.report("line")[0]["line"] == line_of(code, "return m.crunch")


def test_a_symbol_comes_before_the_name_in_lua(tmp_path):
    profile = record_code(tmp_path, 'local m = require "m" spend(0.03, m.jumps)',
                          env=build_module(tmp_path))
    assert profile.report("function")[0]["name"] == "helper"
    assert profile.share("function", "m.jumps", "total_percent") == 0


def test_each_profile_that_a_program_takes_has_the_names(stripped):
    assert lua("""
        local vmscope, m = require "vmscope", require "m"
        for _ = 1, 2 do
          local profile = vmscope.spy(function()
            local deadline = os.clock() + 0.05
            repeat m.crunch() until os.clock() > deadline
          end)
          print(profile:functions()[1].name)
        end""", env=stripped).split() == ["m.crunch"] * 2


def test_a_real_module_has_names(tmp_path):
    profile = record_code(tmp_path, """
        package.cpath = "/usr/lib/x86_64-linux-gnu/lua/5.1/?.so"
        local lfs = require "lfs"
        spend(0.1, function() for _ = 1, 100 do lfs.attributes "/" end end)""")
    assert profile.share("function", "lfs.attributes", "total_percent") > 50
