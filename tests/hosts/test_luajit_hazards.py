"""The program does what it would have done, at the top rate; and labels follow coroutines."""

import pytest
from luajit_support import build_library, record_code, record_lua
from stacks import names, notes, percent, tallies, under
from support import LUAJIT, PROGRAMS, expect_enough, expect_share, expect_unharmed, run


@pytest.mark.parametrize("flags", [[], ["--mode", "wall"]], ids=["default", "wall"])
def test_the_output_is_as_without_us(tmp_path, flags):
    command = [PROGRAMS / "luajit_hazards.lua", build_library(tmp_path)]
    profile = record_lua(tmp_path, *command, rate=10000, flags=flags, timeout=60)
    expect_unharmed(profile.done.stdout, run(LUAJIT, *command).stdout)
    assert [line for line in profile.done.stderr.splitlines()
            if not line.startswith("vmscope: ")] == []
    found = tallies(profile)
    assert profile.share("category", "unknown") < 1
    for hazard in "builtins coroutines errors finalizers callbacks".split():
        expect_enough(sum(tally.samples for tally in under(found, f"hazards.{hazard}")), 51)


def test_very_deep_recursion_goes_on_and_is_marked_as_cut(tmp_path):
    profile = record_code(tmp_path, """
        local function bottom() local x = 1 for i = 1, 3e7 do x = (x + i) % 1009 end return x end
        local function down(depth) return depth == 0 and bottom() or down(depth - 1) + 1 end
        local function nest(depth)
          return depth == 0 and down(9000) or coroutine.wrap(nest)(depth - 1) + 1
        end
        print(nest(50))""", rate=10000)
    expect_unharmed(profile.done.stdout, run(LUAJIT, tmp_path / "script.lua", cwd=PROGRAMS).stdout)
    assert percent(under(tallies(profile), "bottom"), lambda tally: tally.frames[0].cut and
                   names(tally).count("down") > 400) == 100
    info = profile.info()
    assert info["rate_reached"] == pytest.approx(info["taken"] / info["cpu_seconds"], rel=0.05)


LABELLED = """
    local label = require "vmscope".label
    local function crunch() local x = 1 for i = 1, 2e4 do x = (x * 31 + i) % 1009 end return x end
    """


def test_each_coroutine_has_its_own_labels(tmp_path):
    profile = record_code(tmp_path, LABELLED + """
    local function search()
      label("route", "/search")
      while true do crunch() coroutine.yield() end
    end
    local function login()
      label("route", "/login")
      label("user", 7)
      while true do crunch() coroutine.yield() end
    end
    local function cleared() label("route", "/gone") label("route", nil)
      while true do crunch() coroutine.yield() end
    end
    local threads = { coroutine.wrap(search), coroutine.wrap(login), coroutine.wrap(cleared) }
    spend(0.4, function() for _, resume in ipairs(threads) do resume() end end)""")
    found = under(tallies(profile), "crunch")
    for function, labels in [("search", {"route": "/search"}), ("cleared", {}),
                             ("login", {"route": "/login", "user": "7"})]:
        assert percent(under(found, function), lambda tally: tally.labels == labels) == 100
    narrowed = [row["name"] for row in profile.report("function", "--label", "route=/login")]
    assert "login" in narrowed and "search" not in narrowed
    assert "abels" not in notes(profile)


def test_labels_go_with_their_coroutine(tmp_path):
    profile = record_code(tmp_path, LABELLED + """
    local alive = setmetatable({}, { __mode = "k" })
    local function tagged() label("job", "old") alive[coroutine.running()] = true crunch() end
    local function untagged() crunch() end
    spend(0.4, function()
      coroutine.wrap(tagged)()
      collectgarbage()
      coroutine.wrap(untagged)()
      collectgarbage()
    end)
    jit.flush()
    collectgarbage()
    print(next(alive))""")
    expect_unharmed(profile.done.stdout, "nil\n")
    found = under(tallies(profile), "crunch")
    assert percent(under(found, "tagged"), lambda tally: tally.labels == {"job": "old"}) == 100
    assert percent(under(found, "untagged"), lambda tally: not tally.labels) == 100


@pytest.mark.parametrize("call", ["loop()", "coroutine.wrap(loop)()"])
def test_labels_stay_inside_a_trace(tmp_path, call):
    profile = record_code(tmp_path, f"""
        local label, routes = require "vmscope".label, {{ [0] = "even", "odd" }}
        local function loop()
          local x = 1
          for i = 1, 2e6 do
            label("route", routes[i % 2])
            x = math.sin(x) + 1
          end
        end
        label("route", "first")
        jit.attach(function(what) io.write(what, " ") end, "trace")
        {call}
        print(require "jit.util".traceinfo(1).linktype)""")
    assert "abort" not in profile.done.stdout and "stitch" not in profile.done.stdout
    found = under(tallies(profile), "loop")
    assert percent(found, lambda tally: tally.category == "interpreter") < 20
    routes = {route: percent(found, lambda tally: tally.labels == {"route": route})
              for route in ("even", "odd")}
    expect_share(routes, {"even": 50, "odd": 50}, within=15)


def test_finding_the_source_of_chunks_with_ffi_literals_does_no_harm(tmp_path):
    code = """
        for i = 1, 100 do
          local filler = ("do local _ = { 'x" .. i .. "', function() end } end "):rep(i)
          loadstring("local _ = 1LL " .. filler .. "for _ = 1, 200 do end", "=chunk" .. i)()
        end
        spend(0.15, function() end)
        print 'alive'"""
    expect_unharmed(record_code(tmp_path, code).done.stdout, "alive\n")
