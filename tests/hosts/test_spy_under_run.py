"""A program that samples itself while `vmscope run` records it: each gets what it asked for."""

from pathlib import Path

import pytest
from luajit_support import record_code
from pypy_support import record_python
from smalltalk_support import smalltalk
from support import LISP_ENVIRONMENT, SBCL, VMSCOPE, Profile, as_shares, expect_share, record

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
                      for phase in PHASES if row["name"] in
                      (phase, f"phase-{phase}", f"Work class>>{phase}")})


def check_both(folder: Path) -> None:
    assert list(phases_of(Profile(folder / "own.vmscope"))) == ["inside"]
    expect_share(phases_of(Profile(folder / "profile.vmscope")), dict.fromkeys(PHASES, 100 / 3),
                 within=5)


@pytest.mark.parametrize("flags", [(), ("--last", 60)])
@pytest.mark.parametrize("middle", [
    "scope.spy(inside)", "scope.spy({ rate = 1, mode = 'wall' }, inside)",
    "scope.stop() scope.clear() scope.start() inside() scope.stop()"])
def test_lua(tmp_path: Path, middle: str, flags: tuple[object, ...]) -> None:
    record_code(tmp_path, LUA_PHASES + f"""
        before() {middle} after()
        assert(not scope.status().running and scope.status().attached)
        scope.save "own.vmscope" """, rate=1000, flags=flags, cwd=tmp_path)
    check_both(tmp_path)


def test_python(tmp_path: Path) -> None:
    record_python(tmp_path, """
        import vmscope
        def spin(): return sum(range(10000))
        def before(): spend(0.3, spin)
        def inside(): spend(0.3, spin)
        def after(): spend(0.3, spin)
        before()
        with vmscope.spy():
            inside()
        vmscope.stop()
        after()
        vmscope.save("own.vmscope")""", cwd=tmp_path)
    check_both(tmp_path)


def test_lisp(tmp_path: Path) -> None:
    (tmp_path / "script.lisp").write_text("""
        (require :asdf)
        (asdf:load-system "vmscope")
        (defun spend ()
          (loop with end = (+ (get-internal-run-time) (* 3/10 internal-time-units-per-second))
                while (< (get-internal-run-time) end)
                sum (loop for i below 100000 sum (logand i 7))))
        (defun phase-before () (1+ (spend)))
        (defun phase-inside () (1+ (spend)))
        (defun phase-after () (1+ (spend)))
        (phase-before)
        (vmscope:with-profiling () (phase-inside))
        (phase-after)
        (vmscope:save "own.vmscope")""")
    record(tmp_path, SBCL, "--script", "script.lisp", cwd=tmp_path,
           env={**LISP_ENVIRONMENT, "XDG_CACHE_HOME": str(tmp_path)})
    check_both(tmp_path)


def test_smalltalk(tmp_path: Path) -> None:
    smalltalk(tmp_path, """
        #('before' 'inside' 'after') do: [:name |
            Work class compile: name, ' 100 timesRepeat: [self light]'].
        Work perform: #before.
        VMScope spyOn: [Work perform: #inside].
        Work perform: #after.
        VMScope save: 'FOLDER/own.vmscope'""", under=(VMSCOPE, "run", "--"))
    check_both(tmp_path)


def test_the_run_keeps_its_mode_and_the_program_is_told(tmp_path: Path) -> None:
    profile = record_code(tmp_path, LUA_PHASES + """
        before()
        print(scope.spy({ mode = "wall" }, function() inside() os.execute "sleep 1" end))""")
    assert "so it had the mode of that" in profile.done.stdout
    expect_share({name: profile.share("function", name, "total_percent") for name in PHASES[:2]},
                 {"before": 50, "inside": 50}, within=5)


def test_a_paused_run_records_what_the_program_does(tmp_path: Path) -> None:
    profile = record_code(tmp_path, LUA_PHASES + """
        scope.spy(before) scope.clear() scope.spy(inside) after()""", flags=["--paused"])
    assert list(phases_of(profile)) == ["inside"]
