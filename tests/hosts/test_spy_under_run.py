"""A program that samples itself while `vmscope run` records it: each gets what it asked for."""

from pathlib import Path

import pytest
from luajit_support import record_code
from support import Profile, as_shares, expect_share

PHASES = "before", "inside", "after"
LUA_PHASES = """
    local scope = require "vmscope"
    local function spin() local x = 1 for i = 1, 1e5 do x = (x * 31 + i) % 1009 end return x end
    local function before() spend(0.3, spin) end
    local function inside() spend(0.3, spin) end
    local function after() spend(0.3, spin) end
"""


def phases_of(profile: Profile) -> dict[str, float]:
    """The phases that were sampled, each with its percentage of those."""
    return as_shares({phase: row["total_percent"] for row in profile.report("function")
                      for phase in PHASES if row["name"] == phase})


def check_both(folder: Path) -> None:
    assert list(phases_of(Profile(folder / "own.vmscope"))) == ["inside"]
    expect_share(phases_of(Profile(folder / "profile.vmscope")), dict.fromkeys(PHASES, 100 / 3),
                 within=5)


@pytest.mark.parametrize("flags", [(), ("--last", 60)])
@pytest.mark.parametrize("middle", [
    "scope.stop() scope.clear() scope.spy({ rate = 1, mode = 'wall' }, inside)",
    "scope.stop() scope.clear() scope.start() inside() scope.stop()"])
def test_the_run_goes_on(tmp_path: Path, middle: str, flags: tuple[object, ...]) -> None:
    record_code(tmp_path, LUA_PHASES + f"""
        before() {middle} after()
        assert(not scope.status().running and scope.status().attached)
        scope.save "own.vmscope" """, rate=1000, flags=flags, cwd=tmp_path)
    check_both(tmp_path)


def test_a_spy_leaves_the_recent_past_of_a_run(tmp_path: Path) -> None:
    record_code(tmp_path, LUA_PHASES + """
        before() scope.spy(inside) after()
        scope.save "own.vmscope" """, rate=1000, flags=("--last", 60), cwd=tmp_path)
    assert sorted(phases_of(Profile(tmp_path / "own.vmscope"))) == sorted(PHASES)


def test_the_run_keeps_its_mode_and_the_program_is_told(tmp_path: Path) -> None:
    profile = record_code(tmp_path, LUA_PHASES + """
        before()
        print(scope.spy({ mode = "wall" }, function() inside() os.execute "sleep 1" end))""")
    assert "so it had the mode of that" in " ".join(profile.done.stdout.split())
    expect_share({name: profile.share("function", name, "total_percent") for name in PHASES[:2]},
                 {"before": 50, "inside": 50}, within=5)


def test_a_paused_run_records_what_the_program_does(tmp_path: Path) -> None:
    profile = record_code(tmp_path, LUA_PHASES + """
        scope.spy(before) scope.clear() scope.spy(inside) after()""", flags=["--paused"])
    assert list(phases_of(profile)) == ["inside"]
