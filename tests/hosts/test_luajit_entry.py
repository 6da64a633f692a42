"""We get into LuaJIT wherever it is, say so where we cannot, and leave the program as it was."""

from pathlib import Path

import pytest
from luajit_support import record_lua
from stacks import guest_frames, line_of, names, notes, percent, tallies, under
from support import LUA_ENVIRONMENT, LUAJIT, Profile, compile_c, record, run

LOOP = "local x = 1 for i = 1, 2e7 do x = (x * 31 + i) % 1009 end"
SHOW = "print(os.getenv 'LUA_INIT', os.getenv 'LUA_PATH', package.path, greeting)"
ONE_LINE = 'require "vmscope"'


@pytest.mark.parametrize("init", [None, "greeting = 'it\\'s \"é\"\\n'", "@init.lua"])
def test_the_users_init_and_path_are_kept(tmp_path, init):
    (tmp_path / "init.lua").write_text("greeting = select('#', ...) print 'from the file'")
    env = {"LUA_PATH": "/nowhere/?.lua;;", **({"LUA_INIT": init} if init else {})}
    command = ["-e", f"{SHOW} {LOOP} io.flush() os.execute [['{LUAJIT}' -e \"{SHOW}\"]]"]
    profile = record_lua(tmp_path, *command, env=env, cwd=tmp_path)
    assert profile.done.stdout == run(LUAJIT, *command, env=env, cwd=tmp_path).stdout
    assert profile.share("category", "jit") > 30


@pytest.mark.parametrize("init", ["error 'broken'", "x = = 1", "@missing.lua"])
def test_a_broken_init_fails_as_it_would(tmp_path, init):
    plain = run(LUAJIT, "-e", "print(1)", env={"LUA_INIT": init}, status=1)
    profile = record_lua(tmp_path, "-e", "print(1)", env={"LUA_INIT": init}, status=1)
    assert profile.done.stderr.splitlines()[0] == plain.stderr.splitlines()[0]
    assert profile.done.stdout == ""


@pytest.mark.parametrize("options", [["-E"], ["-e", "x = 1", "-E"]])
def test_luajit_that_ignores_the_environment_is_entered(tmp_path, options):
    profile = record_lua(tmp_path, *options, "-e", f"print(os.getenv 'LUA_INIT') {LOOP}")
    assert profile.done.stdout == "nil\n"
    assert profile.share("code", "trace 1 (command line):1") > 50 and "Lua" not in notes(profile)


def test_the_program_sees_no_new_globals_or_modules(tmp_path):
    code = """local seen = {} for _, t in ipairs { _G, package.loaded, jit } do
        for key in pairs(t) do seen[#seen + 1] = key end end
        table.sort(seen) print(table.concat(seen, " "), pcall(jit.attach, print, "trace"))"""
    assert record_lua(tmp_path, "-e", code).done.stdout == run(LUAJIT, "-e", code).stdout


def test_puc_lua_is_unharmed(tmp_path):
    profile = record(tmp_path, "lua5.1", "-e", f"{LOOP.replace('2e7', '5e6')} {SHOW} print(x)")
    assert profile.done.stdout == run(
        "lua5.1", "-e", f"{LOOP.replace('2e7', '5e6')} {SHOW} print(x)").stdout
    assert profile.info()["samples"] > 10 and "LuaJIT" not in notes(profile)


def with_vmdef(directory, text):
    (directory / "jit").mkdir()
    (directory / "jit/vmdef.lua").write_text(text)
    return {"LUA_PATH": f"{directory}/?.lua;;"}


def test_an_unknown_layout_still_gives_traces_and_a_note(tmp_path):
    env = with_vmdef(tmp_path, """
        local util = require "jit.util"
        local tracemc = util.tracemc
        function util.tracemc(n) local code, at, loop = tracemc(n) return code, at + 1, loop end""")
    profile = record_lua(tmp_path, "-e", f"require 'vmscope'.label('a', 'b') {LOOP}", env=env)
    assert "memory layout is not one that vmscope knows (a trace's code" in notes(profile)
    assert profile.share("code", "trace 1 (command line):1") > 50
    assert profile.annotate()


def test_luajit_2_0_is_named_as_the_cause(tmp_path):
    env = with_vmdef(tmp_path, 'jit.version, jit.version_num = "LuaJIT 2.0.5", 20005')
    profile = record_lua(tmp_path, "-e", LOOP.replace("2e7", "5e6"), env=env)
    assert "(it is LuaJIT 2.0.5, not 2.1)" in notes(profile)


def test_another_builds_vmdef_is_not_believed_and_lines_do_without(tmp_path):
    path = run(LUAJIT, "-e", "io.write(package.searchpath('jit.vmdef', package.path))").stdout
    env = with_vmdef(tmp_path, Path(path).read_text().replace('"assert",', '"assert", "extra",'))
    code = """local list, x = {}, 2
        for i = 1, 1e7 do
          x = math.sqrt(math.sqrt(x + i))
          if x < 0 then break end
          list[1] = i
        end
        for _ = 1, 1e3 do ("a"):rep(200):find ".-b" end"""
    profile = record_lua(tmp_path, "-e", code, env=env)
    assert "vmdef.lua is missing or is another build's" in notes(profile)
    assert profile.share("function", "string.find", "total_percent") > 5
    root = line_of(code, "sqrt")
    assert percent([tally for tally in tallies(profile) if tally.category == "jit"],
                   lambda tally: guest_frames(tally)[-1].line in range(root + 1)) > 80


def test_a_program_that_may_not_generate_code_lives(tmp_path):
    confine = compile_c("luajit_no_code.c", tmp_path / "confine", "-lseccomp")
    profile = record(tmp_path, confine, LUAJIT, "-joff", "-e", f"{LOOP} print 'alive'")
    assert profile.done.stdout == "alive\n"
    assert "generated code is forbidden" in notes(profile) and profile.info()["samples"] > 10


def build_embedder(directory, linking, *flags):
    """Links the LuaJIT under test; one that has no static library is stood in for by Debian's."""
    prefix = Path(LUAJIT).resolve().parents[1]
    libraries = {"shared": [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lluajit-5.1"],
                 "static": [f"-L{prefix}/lib", "-l:libluajit-5.1.a", "-lm"]}
    return compile_c("luajit_embedder.c", directory / "embedder", f"-I{prefix}/include/luajit-2.1",
                     *libraries[linking], *flags)


STATE = """local number = ...
    local source = [[local function work_N()
      local x = 1
      for i = 1, 3e5 do x = (x * 31 + i) % 1009 end
      for _ = 1, 10 do host_function() end
    end return work_N]]
    loadstring(source:gsub("N", number) .. "")()()"""


@pytest.mark.parametrize("linking, way", [("shared", "run"), ("shared", "require"),
                                          ("static", "run"), ("static", "require"),
                                          ("static", "both")])
def test_states_come_and_go_on_several_threads(tmp_path, linking, way):
    embedder = build_embedder(tmp_path, linking, "-Wl,-E")
    code = "local scope = require 'vmscope' scope.label('thread', ...)" + STATE
    if way == "require":
        profile = Profile(tmp_path / "profile.vmscope")
        code = f"""require 'vmscope'.start {{ rate = 5000 }} {code}
            local file = io.open("count" .. number, "a") file:write "x"
            if file:seek "end" == 25 then scope.save("thread" .. number) end file:close()"""
        run(embedder, 3, 25, code, env=LUA_ENVIRONMENT, cwd=tmp_path)
        max(tmp_path.glob("thread?"), key=lambda path: Profile(path).info()["samples"]).rename(
            profile.path)
    else:
        profile = record(tmp_path, embedder, 3, 25, code, flags=["--rate", 5000],
                         env=LUA_ENVIRONMENT if way == "both" else {})
    found = tallies(profile)
    for number in "012":
        work = under(found, f"work_{number}")
        assert percent(work, lambda tally: tally.labels == {"thread": number}) == 100
        assert percent(work, lambda tally: tally.category == "jit") > 30
    assert percent(under(found, "host_function"), lambda tally: tally.category == "native" and
                   any(name.startswith("work_") for name in names(tally)[:-1])) > 95
    beside = [tally for tally in found if tally.thread == "embedder"]
    assert percent(beside, lambda tally: not guest_frames(tally) and not tally.labels) == 100
    assert percent(beside, lambda tally: "work_in_c" in names(tally)) > 95
    assert profile.info()["whole_stacks_percent"] >= 97 and ONE_LINE not in notes(profile)


SELF_PORTRAIT = """local name = io.open "/proc/self/cmdline":read "*a":match "[^%z]+"
    for line in io.lines "/proc/self/maps" do
      local rights = line:find(name, 1, true) and line:match " (....) "
      if rights and rights ~= last then print(rights) last = rights end
    end
    print(os.getenv "LUA_INIT", type(package.loaded.jit.attach), (jit.status()))
"""


@pytest.mark.parametrize("flags", [
    "-s -DOWN_ALLOCATOR", "-no-pie", "-no-pie -Wl,-z,noseparate-code", "-DUNSEEN",
    "-DUNSEEN -no-pie", "-DUNSEEN -no-pie -fno-pie", "-fsanitize=address"])
def test_a_luajit_that_is_linked_in_is_entered_and_left_as_it_was(tmp_path, flags):
    embedder = build_embedder(tmp_path, "static", "-Wl,-E", *flags.split())
    embedder = embedder.rename(tmp_path / "luajit_host")
    code = f"{SELF_PORTRAIT} local function work() {LOOP.replace('2e7', '1e7')} end work()"
    profile = record(tmp_path, embedder, 1, 1, code, flags=["--rate", 5000])
    assert profile.done.stdout == run(embedder, 1, 1, code).stdout
    assert "r-xp" in profile.done.stdout
    assert percent(under(tallies(profile), "work"), lambda tally: any(
        (frame.code or "").startswith("trace") for frame in tally.frames)) > 30
    assert profile.share("category", "native") > 10, "the program's own C is not the VM's"
    assert "Lua" not in notes(profile)


@pytest.mark.parametrize("linking, flags, cause, remedy", [
    ("static", "-s -DCONSTANTS=5000000", "without exported symbols", "-Wl,-E"),
    ("static", "-Wl,-z,noseparate-code", "without exported symbols", "-Wl,-E"),
    ("static", "-Wl,--export-dynamic-symbol=luaJIT_setmode", "only a part of", "-Wl,-E"),
    ("shared", "-DUNSEEN", "saw no call of its luaL_openlibs", ONE_LINE)])
def test_a_host_that_we_cannot_enter_is_told_why(tmp_path, linking, flags, cause, remedy):
    profile = record(tmp_path, build_embedder(tmp_path, linking, *flags.split()), 1, 1, LOOP)
    assert profile.done.stdout == "done\n"
    assert cause in notes(profile) and remedy in notes(profile) and remedy in profile.done.stderr


def test_require_names_the_missing_link_option(tmp_path):
    done = run(build_embedder(tmp_path, "static"), 1, 1, ONE_LINE, env=LUA_ENVIRONMENT, status=1)
    assert "-Wl,-E" in done.stderr


def test_a_finalizer_may_use_us_while_its_state_closes(tmp_path):
    code = """local scope
        early = newproxy(true)
        getmetatable(early).__gc = function()
          scope.label("late", "yes")
          jit.attach(print)
          for i = 1, 200 do debug.getregistry()[i + 0.5] = loadstring "return 1" end
          scope.stop()
          print "finalized"
        end
        scope = require "vmscope"
        scope.start()"""
    done = run(build_embedder(tmp_path, "shared"), 3, 10, code, env=LUA_ENVIRONMENT)
    assert done.stdout.count("finalized") == 30 and done.stderr == ""
