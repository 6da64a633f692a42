"""The Lua library, as a program uses it."""

import os
import re
import shutil

import pytest
from servers import started
from support import BUILD, LUA_ENVIRONMENT, LUAJIT, PROGRAMS, ROOT, VMSCOPE, Profile, lua, run

PRELUDE = f"""local scope = require "vmscope"
local harvest = dofile "{PROGRAMS}/viewer_orchard.lua"
"""
UTF8 = {"LC_ALL": "C.UTF-8"}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("viewer") / "pommes à cidre.vmscope"
    lua(PRELUDE + "scope.spy(harvest, 0.6):save(...)", path)
    return path


def with_profile(saved, code, **options):
    return lua(PRELUDE + "local profile = scope.open(...)\n" + code, saved, **options)


def test_spy_passes_arguments_and_results():
    lua(PRELUDE + """
      local function check(profile, ...)
        assert(select("#", ...) == 3 and ... == "a" and select(2, ...) == nil)
        assert(profile:info()[1].samples > 0)
        assert(scope.status().running == false)
      end
      check(scope.spy(harvest, 0.1, "a", nil, nil))
      local callable = setmetatable({}, { __call = function(_, ...) return harvest(...) end })
      check(scope.spy(callable, 0.1, "a", nil, nil))
    """)


def test_spy_takes_options_and_starts_afresh():
    lua(PRELUDE + """
      scope.spy(harvest, 0.3)
      local info = scope.spy({ rate = 100, mode = "wall" }, function() end):info()[1]
      assert(info.rate == 100 and info.mode == "wall", tostring(info))
      assert(info.samples < 50, info.samples)
    """)


def test_spy_passes_errors_on_unchanged():
    lua(PRELUDE + """
      for _, thrown in ipairs { {}, "plain\\27", 42, false } do
        local ok, caught = pcall(scope.spy, function() error(thrown, 0) end)
        assert(not ok and tostring(caught) == tostring(thrown) and type(caught) == type(thrown))
        assert(not scope.status().running)
      end
      assert(scope.spy(harvest, 0.1):info()[1].samples > 0)
    """)


def test_spy_in_a_coroutine_that_yields():
    lua(PRELUDE + """
      local step = coroutine.wrap(function()
        return scope.spy(function() return harvest(0.1, coroutine.yield "paused") end)
      end)
      assert(step() == "paused")
      local profile, result = step "resumed"
      assert(result == "resumed" and #profile:functions { name = "press" } > 0)
    """)


def test_a_spy_ends_when_its_coroutine_is_collected():
    lua(PRELUDE + """
      local function sampled()
        local before = #scope.samples()
        harvest(0.05)
        return #scope.samples() > before
      end
      local step = coroutine.wrap(function() scope.spy(coroutine.yield) end)
      step()
      collectgarbage()
      assert(sampled())
      step = nil
      collectgarbage()
      assert(not sampled())
      pcall(scope.spy, error)
      assert(not sampled())
    """)


def test_start_stop_clear_and_save(tmp_path):
    path = tmp_path / "so far.vmscope"
    taken = lua(PRELUDE + """
      scope.start { rate = 2000 }
      assert(scope.status().running == true and scope.status().rate == 2000)
      harvest(0.1)
      scope.stop()
      assert(#scope.samples() > 0 and scope.samples()[1].address > 0)
      scope.save(...)
      print(scope.profile():info()[1].samples)
      scope.clear()
      assert(scope.profile():info()[1].samples == 0)
      assert(tostring(scope.profile()):find "^0 samples")
    """, path)
    assert Profile(path).info()["samples"] == int(taken) > 0


def test_a_connection_has_the_methods_of_the_module(tmp_path):
    path = tmp_path / "other.vmscope"
    with started(LUAJIT, PROGRAMS / "servant.lua", "listen", env=LUA_ENVIRONMENT) as process:
        taken = lua(PRELUDE + """
          local pid, path = ...
          local other = scope.connect(tonumber(pid))
          other:start { rate = 2000 }
          assert(other:status().running and other:status().rate == 2000)
          assert(not scope.status().running)
          repeat harvest(0.02) until other:status().taken > 0
          other:stop()
          other:save(path)
          print(other:profile():info()[1].samples)
          other:clear()
          assert(other:profile():info()[1].samples == 0)
          assert(select(2, pcall(other.stop)):find "with a colon")
          other:close()
          assert(tostring(other) == "closed connection to process " .. pid)
          assert(select(2, pcall(other.start, other)):find "this connection is closed")
        """, process.pid, path)
    assert Profile(path).info()["samples"] == int(taken) > 0


def test_the_overview_leaves_out_rows_without_self_time(saved):
    with_profile(saved, """
      assert(not tostring(profile):find "\\n +0%.0%% +0 ", tostring(profile))
      local functions = profile:functions()
      local last = functions[#functions]
      assert(last.self == 0)
      for _, row in ipairs(functions) do
        if row.self == 0 and row.category then
          assert(not tostring(row):find("%% +" .. row.category .. " "), tostring(row))
        end
      end
    """)


def test_labels_filter():
    lua(PRELUDE + """
      local profile = scope.spy(function()
        scope.label("route", "/a&b=c d")
        harvest(0.1)
        scope.label("route", nil)
        harvest(0.1)
      end)
      local function samples(filter)
        local sum = 0
        for _, row in ipairs(profile:categories(filter)) do sum = sum + row.self end
        return sum
      end
      local tagged = samples { label = { route = "/a&b=c d" } }
      assert(tagged > 0 and tagged < samples() and tagged == samples { label = "route=/a&b=c d" })
    """)


def test_stack_at_names_the_function_in_a_trace():
    assert "press" in lua(PRELUDE + """
      scope.spy(harvest, 0.2)
      for number = 1, 100 do
        local info = require("jit.util").traceinfo(number)
        if info and info.linktype == "loop" then
          local code, address = require("jit.util").tracemc(number)
          print(scope.stack_at(address + #code - 8))
        end
      end
    """)


def test_a_profile_prints_categories_functions_and_code(saved):
    printed = with_profile(saved, "print(profile)")
    assert re.match(r"[\d,]+ samples at 1,000 Hz of CPU time\n", printed)
    assert re.search(r"Categories.* jit\n.*Functions.* press .*Code.* trace ", printed, re.S)
    assert "\x1b" not in printed


def test_rows_agree_with_the_command(saved):
    printed = with_profile(saved, """
      for _, row in ipairs(profile:functions()) do print(row.name, row.self, row.total) end
    """)
    report = Profile(saved).report("function")
    assert printed.splitlines() == ["{name}\t{self}\t{total}".format(**row) for row in report]


def test_every_row_opens_into_the_next_level(saved):
    with_profile(saved, """
      local function find(rows, name)
        for _, row in ipairs(rows) do if row.name == name then return row end end
        error(name .. " is not in\\n" .. tostring(rows))
      end
      local trace = find(profile:categories(), "jit"):open()[1]
      assert(tostring(trace:instructions()) == tostring(trace:open()))
      assert(profile:instructions()[1].code == trace.name)
      assert(tostring(trace:mixed()):find "FORL" and #trace:histogram() > 1)
      local press = find(profile:functions(), "press")
      assert(tostring(press:source()):find("math.sin(apple)", 1, true))
      assert(press:instructions().query:find "^instructions")
      assert(find(find(press:callers(), "harvest"):callees(), "label").total > 0)
      assert(tostring(profile:callers "press") == tostring(press:callers()))
      assert(tostring(press):find "press")
    """)


def test_every_view_is_a_method_that_prints_and_fits(saved):
    with_profile(saved, """
      local subjects = { callers = "press", callees = "press", source = "press",
        regions = profile:code()[1].id }
      local count = 0
      for _, view in ipairs(require("vmscope.core").call "views") do
        local method = assert(profile[view.name:gsub("-", "_")], view.name)
        if view.name ~= "code-at" and view.name ~= "stack" then
          local rows = method(profile, subjects[view.name])
          assert(#tostring(rows) > 0)
          for _, width in ipairs { 20, 80, 200 } do
            for _, line in ipairs(rows:render(width)) do assert(#line <= width, line) end
          end
          count = count + 1
        end
      end
      assert(count > 20 and profile.no_such_view == nil)
    """, env={"LC_ALL": "C"})


def test_several_files_merge(saved):
    with_profile(saved, """
      assert(scope.open(..., ..., (...)):info()[1].samples == 3 * profile:info()[1].samples)
    """)


@pytest.mark.parametrize("call, cause", [
    ("scope.start { rate = 0 }", "rate"),
    ("scope.start { speed = 5 }", "unknown option 'speed'"),
    ("scope.start { rate = {} }", "rate must be"),
    ("scope.start { 100 }", "options need names"),
    ("scope.start(100)", "the options must be a table, not a number"),
    ("scope:start()", "call it with a dot: scope.start("),
    ("scope:spy(print)", "call it with a dot: scope.spy("),
    ("scope.spy()", "what to spy on must be a function, not nil"),
    ("scope.spy({ rate = -1 }, print)", "rate"),
    ("scope.open()", "the path must be a string"),
    ("scope.open 'absent\\27.vmscope'", "absent\\x1b.vmscope"),
    ("scope.save 'a\\0b'", "zero byte"),
    ("profile:callers 'press\\0ed'", "zero byte"),
    ("scope.stack_at 'here'", "the address must be a number"),
    ("profile.functions()", "with a colon"),
    ("profile:functions 'press'", "the filter must be a table"),
    ("profile:functions { colour = 1 }", "colour"),
    ("profile:view 'nonsense'", "nonsense"),
    ("profile:callers 'nobody'", "nobody"),
    ("profile:categories()[1]:callers()", "has no callers; it has "),
    ("profile:code()[1].open()", "call it as row:open()"),
    ("profile:close(); profile:close(); profile:code()", "this profile is closed"),
    ("scope.views.bad = type; profile:bad()", "the result of the view 'bad' must be a table"),
])
def test_mistakes_name_their_cause_at_the_callers_line(saved, call, cause):
    error = with_profile(saved, f"print(select(2, pcall(function() {call}; end)))")
    assert error.lstrip().startswith("stdin:4: vmscope: ") and cause in error


def test_a_collected_profile_is_closed_but_not_while_a_row_needs_it(saved):
    with_profile(saved, """
      local core, handle = require "vmscope.core", profile.state.handle
      local row = profile:code()[1]
      profile = nil
      collectgarbage()
      assert(#row:open() > 0)
      row = nil
      collectgarbage()
      assert(not core.call("view", handle, "info"))
    """)


def test_the_viewer_leaves_no_mark_on_the_program(saved):
    lua("""
      local ffi, globals, traces = require "ffi", {}, 0
      ffi.cdef "struct termios { int mine; }; double poll(double); typedef int wcwidth;"
      for name in pairs(_G) do globals[name] = true end
      local path, cpath = package.path, package.cpath
      local scope = require "vmscope"
      local profile = scope.open(...)
      scope.views.wide = function() return { { name = "林檎" } } end
      jit.off(true, true)
      scope.start { rate = 5000 }
      local began = os.clock()
      repeat
        assert(tostring(profile) .. tostring(profile:mixed()) .. tostring(profile:wide()))
        assert(not pcall(profile.view, profile, "nonsense"))
      until os.clock() > began + 0.5
      scope.stop()
      assert(not profile:browse())
      -- Half a second of the program's own would give 2,500.
      assert(scope.profile():info()[1].samples < 250, scope.profile():info()[1].samples)
      assert(not require("jit.util").traceinfo(1))
      for name in pairs(_G) do assert(globals[name], name) end
      assert(package.path == path and package.cpath == cpath)
      ffi.cdef "struct winsize { int mine; }; typedef int isatty;"
      local busy = scope.spy(function() repeat until os.clock() > began + 0.8 end)
      assert(busy:info()[1].samples > 0)
    """, saved, env=UTF8)


def test_a_relative_path_survives_a_change_of_directory(saved):
    run(LUAJIT, "-", saved, cwd=BUILD, env={"LUA_PATH": "share/lua/5.1/?.lua", "LUA_CPATH": ""},
        input="""
          local scope, ffi = require "vmscope", require "ffi"
          ffi.cdef "int chdir(const char *)"
          assert(ffi.C.chdir "/" == 0)
          assert(select(2, scope.open(...):browse()):find "vmscope view")
        """)


def test_parts_that_are_elsewhere_are_found_by_require(tmp_path):
    shutil.copy(BUILD / "share/lua/5.1/vmscope.lua", tmp_path)
    lua(PRELUDE + """
      local profile = scope.spy(harvest, 0.05)
      jit.flush()
      jit.off(true, true)
      for _ = 1, 200 do assert(#profile:code() > 0) end
      assert(not require("jit.util").traceinfo(1))
    """, env={
        "LUA_PATH": f"{tmp_path}/?.lua;{BUILD}/share/lua/5.1/?.lua",
        "LUA_CPATH": f"{BUILD}/lib/lua/5.1/?.so"})


NAMES = r"""
  scope.views.names = function()
    local rows = {}
    for i, name in ipairs {
      "plain", "林檎", "e\204\129", "\27[2J\7", "\194\155", "\226\128\174", "\255\192\175", "é\128",
    } do rows[i] = { name = name, rank = "|" } end
    return rows
  end
  print(profile:names())
"""


def test_text_is_safe_and_aligned_by_display_width(saved):
    lines = with_profile(saved, NAMES, env=UTF8).splitlines()
    assert lines[2:10] == [
        "plain         |", "林檎          |", "e\u0301             |", r"\x1b[2J\x07   |",
        r"\u009b        |", r"\u202e        |", r"\xff\xc0\xaf  |", r"é\x80         |"]


def test_other_locales_get_ascii(saved):
    printed = with_profile(saved, NAMES + "print(profile)", env={"LC_ALL": "C"})
    assert printed.isascii() and r"\u6797\u6a8e" in printed


def test_any_value_in_a_users_view_is_printed(saved):
    assert with_profile(saved, r"""
      local own = setmetatable({}, { __tostring = function() return "own\27" end })
      function scope.views.odd()
        return { { name = own, ok = false, ratio = 0.004, self = 12345, self_percent = 50 } }
      end
      function scope.views.none() return {} end
      print(unpack(profile:odd():render(), 3, 3))
      print(unpack(profile:none():render(), 2, 2))
    """, env={"LC_ALL": "C"}).split() == [
        "50.0%", "####", "12,345", "0.004", r"own\x1b", "false", "(nothing)"]


@pytest.mark.parametrize("rows, cause", [
    ("{}", "columns"),
    ("{ columns = { { name = 'a' } } }", "a name and a style"),
    ("{ 5, columns = { { name = 'a', style = 'text' } } }", "row 1 is no table"),
])
def test_a_primitive_refuses_a_table_that_is_not_rows(rows, cause):
    assert cause in lua(PRELUDE + f"print(require('vmscope.core').call('render', {rows}, ''))")


def test_the_manuals_own_view(saved):
    manual = (ROOT / "docs/lua.md").read_text().split("## A view of your own")[1]
    with_profile(saved, "".join(re.findall(r"```lua\n(.*?)```", manual, re.S)) + """
      local sum = 0
      for _, row in ipairs(profile:files()) do sum = sum + row.self end
      assert(sum == profile:info()[1].samples)
      local compiled = profile:files { category = "jit" }
      assert(compiled[1].name:find "viewer_orchard.lua" and compiled[1].self < sum)
      assert(tostring(compiled[1]:open()):find "juice")
      assert(#profile:garbage() == #profile:lines { category = "gc" })
    """)


def test_view_without_a_terminal_prints_plain_lines(saved):
    done = run(VMSCOPE, "view", saved, saved)
    assert " press " in done.stdout and "\x1b" not in done.stdout
    assert "not a terminal" in done.stderr


def test_view_of_a_process_without_a_terminal_names_the_way_out():
    assert "vmscope attach" in run(VMSCOPE, "view", os.getpid(), status=1).stderr


def test_view_reports_a_bad_file_in_one_line(tmp_path):
    path = tmp_path / "notes\x1b.txt"
    path.write_text("not a profile")
    done = run(LUAJIT, "-E", BUILD / "share/lua/5.1/vmscope/main.lua", path, status=1)
    assert re.fullmatch(r"vmscope: [^\n\x1b]*notes\\x1b\.txt[^\n\x1b]*\n", done.stderr)
