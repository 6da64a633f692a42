"""What `run` and `report` say when much is unknown or cut. tests/unit/hints_test.c has the rules.
"""

import re

import pytest
from native import program
from support import LUAJIT, VMSCOPE, compile_c, record, run
from test_fallback import GATE, play

FIBONACCI = "(define (f n) (if (< n 2) n (+ (f (- n 1)) (f (- n 2))))) (f 33)"


def hints(profile):
    """`report` wraps no line when it writes to a pipe."""
    report = run(VMSCOPE, "report", profile.path).stdout
    return re.findall(r"^Note: (In \S+, \d+% .*)", report, re.M)


def said(folder, *command, **options):
    """The one hint of a run, which `report` has too."""
    profile = record(folder, *command, flags=("--rate", 4000), **options)
    [hint] = hints(profile)
    assert profile.done.stderr.count(f"vmscope: {hint}\n") == 1
    return hint


def test_guile_is_named_and_its_hottest_code_has_a_listing(tmp_path):
    (tmp_path / "work.scm").write_text(FIBONACCI)
    hint = said(tmp_path, "guile", tmp_path / "work.scm", env={"XDG_CACHE_HOME": str(tmp_path)})
    assert "unknown code" in hint and "Guile" in hint and "statprof" in hint
    listing = run(VMSCOPE, "annotate", tmp_path / "profile.vmscope").stdout
    assert listing.startswith("unknown code at 0x") and " jmp " in listing


def test_grep_is_told_of_its_regular_expressions(tmp_path):
    (tmp_path / "text").write_text(("abcdefghijklmnopqrstuvwxyz " * 9 + "1\n") * 20000)
    hint = said(tmp_path, "grep", "-cP", r"(?:[a-m]q|[a-z])+\d", tmp_path / "text", status=1)
    assert hint.startswith("In grep, ") and "PCRE2's JIT" in hint


@pytest.mark.parametrize("command, vm", [
    (("lua5.4", "-e", "for i = 1, 2e7 do end"), "Lua."), (("perl", "-e", "1 for 1..4e6"), "Perl.")],
    ids=["lua", "perl"])
def test_an_interpreter_without_a_host_is_named(tmp_path, command, vm):
    hint = said(tmp_path, *command)
    assert "its own C functions" in hint and vm in hint


def test_a_vm_that_is_sampled_from_outside_is_told_of_run(tmp_path):
    [hint] = hints(play(tmp_path, *GATE, LUAJIT, "-e", "for i = 1, 3e8 do end"))
    assert "LuaJIT" in hint and "`vmscope run`" in hint


def test_a_stripped_program_without_tables_is_told_how_to_build(tmp_path):
    bare = compile_c("shares.c", tmp_path / "bare", "-s", "-fno-asynchronous-unwind-tables")
    profile = record(tmp_path, bare, "functions", 0.1, flags=("--rate", 4000))
    assert "Most end in bare" in profile.done.stderr
    assert "-fasynchronous-unwind-tables" in profile.done.stderr
    assert "with an unstripped build" in profile.done.stderr


def test_a_stack_that_is_too_deep_is_told_apart(tmp_path):
    assert "innermost 511 frames" in said(tmp_path, program("awkward_stacks.c"), "deep_recursion")


def test_a_whole_profile_has_no_hint(tmp_path):
    assert hints(record(tmp_path, program("shares.c"), "functions", 0.1)) == []
    assert hints(record(tmp_path, LUAJIT, "-e", "for i = 1, 2e8 do end")) == []
