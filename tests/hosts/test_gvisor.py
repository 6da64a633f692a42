"""Under gVisor any signal can cut a system call short, so sampling has to be asked for by name."""

from pathlib import Path

import pytest

from native import program
from servers import IS_ROOT
from stacks import notes
from support import (LUA_ENVIRONMENT, LUAJIT, VMSCOPE, Profile, as_shares, expect_share,
                     expect_unharmed, run)

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="runsc needs root")

# It makes no system call while it works. One part in four is `light`.
WORK = """
local function spin(steps) local x = 1 for i = 1, steps do x = (x * 31 + i) % 1009 end return x end
local function light() return spin(1e5 * math.random()) + 1 end
local function heavy() return spin(3e5 * math.random()) + 1 end
local finish = os.clock() + 1.2
repeat for _ = 1, 100 do light() heavy() end until os.clock() > finish
"""


def in_gvisor(folder: Path, *command: object, status: int = 0) -> tuple[str, str]:
    done = run("runsc", "--root", folder / "state", "--network=none", "--ignore-cgroups", "do",
               "--force-overlay=false", *command, cwd=folder, env=LUA_ENVIRONMENT, status=status)
    return done.stdout, done.stderr


def test_run_says_why_it_takes_no_samples(tmp_path: Path) -> None:
    printed, said = in_gvisor(tmp_path, VMSCOPE, "run", "--", "sh", "-c",
                              "grep Threads /proc/$$/status; exit 7", status=7)
    expect_unharmed(printed.split(), ["Threads:", "1"])
    [line] = said.splitlines()
    assert "gVisor" in line and "--trigger thread" in line
    assert not list(tmp_path.glob("*.vmscope*"))


def test_a_program_is_told_why_and_can_take_the_risk(tmp_path: Path) -> None:
    (tmp_path / "own.lua").write_text(f"""
        local vmscope = require "vmscope"
        print(pcall(vmscope.start))
        vmscope.start {{trigger = "thread"}}
        {WORK}
        vmscope.stop()
        vmscope.save "own.vmscope" """)
    printed, _ = in_gvisor(tmp_path, LUAJIT, "own.lua")
    assert printed.startswith("false") and "gVisor" in printed
    profile = Profile(tmp_path / "own.vmscope")
    assert "Under gVisor" in notes(profile) and "trigger auto" not in notes(profile)
    found = {name: profile.share("function", name, "total_percent") for name in ("light", "heavy")}
    expect_share(as_shares(found), {"light": 25, "heavy": 75}, within=13)  # 3 standard deviations


def test_run_samples_when_asked_to_and_finishes_the_waits(tmp_path: Path) -> None:
    """naps gets the first process's ring. gVisor's CPU clocks all but stop unless one is busy."""
    script = 'sleep 0.1; sleep 0.3; while :; do :; done & "$0"; s=$?; kill $!; ' \
             '/sbin/ldconfig -V; exit $s'
    in_gvisor(tmp_path, VMSCOPE, "run", "--trigger", "thread", "--", "sh", "-c", script,
              program("naps.c"))
    profile = Profile(tmp_path / "profile.vmscope")
    assert profile.share("function", "main", "total_percent") > 0
    assert "Under gVisor" in notes(profile) and "overwrote" not in notes(profile)
    assert "from outside: gVisor, or a kernel like it, has no perf events" in notes(profile)
