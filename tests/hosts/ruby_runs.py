"""Whichever Ruby is on PATH. Debian's have no YJIT to name code, so `make test-current` runs these.

Ruby 4.0 is assumed where a name is checked: 3.3 has the class in place of the file."""

import shutil
from pathlib import Path

import pytest
from stacks import line_of, names, notes, percent, tallies, under
from support import PROGRAMS, record, run
from switches import (as_alone, assert_no_files_left, code_maps_of, expect_shares_of_own_clocks,
                      is_cut)

assert shutil.which("ruby"), "these tests need ruby"
SHARES = PROGRAMS / "shares.rb"
CALLS = ["arithmetic", "inner", "step"]


def test_the_programs_are_free_of_warnings() -> None:
    for program in PROGRAMS.glob("*.rb"):
        assert run("ruby", "-wc", program).stderr == ""


def test_methods_have_their_names_callers_and_shares(tmp_path: Path) -> None:
    profile = record(tmp_path, "ruby", "--yjit", SHARES, 0.6, flags=("--rate", 4000))
    assert "--yjit-perf" in profile.done.stderr and "JIT is off" not in notes(profile)
    assert_no_files_left(profile)
    [row] = [row for row in profile.report("function") if row["name"] == "inner"]
    assert (Path(row["file"]), row["line"]) == (SHARES, line_of(SHARES.read_text(), "def inner"))
    assert profile.share("category", "gc") > 1
    found = tallies(profile)
    assert percent(found, is_cut) < 1
    # A call or a return takes a few instructions, in which a caller could be doubled or missed.
    assert percent(under(under(found, "arithmetic"), "step"),
                   lambda tally: [name for name in names(tally) if name in CALLS] == CALLS) > 99
    assert percent(under(found, "inner"), lambda tally: names(tally).count("inner") == 1) > 99
    expect_shares_of_own_clocks(profile)


@pytest.mark.parametrize("before, after, variables", [
    (["--jit"], [], {}), (["--zjit"], [], {}), ([], ["enable"], {}),
    ([], [], {"RUBYOPT": "--yjit"}), ([], [], {"RUBY_YJIT_ENABLE": "1"})], ids=str)
def test_it_does_not_matter_how_the_jit_is_turned_on(tmp_path: Path, before: list[str],
                                                     after: list[str],
                                                     variables: dict[str, str]) -> None:
    profile = record(tmp_path, "ruby", *before, SHARES, *after, 0.15, env=variables)
    assert len(profile.done.stdout.splitlines()) == 2
    assert profile.share("function", "inner", "total_percent") > 20
    assert profile.share("category", "unknown") < 2


def test_stacks_of_fibers_and_ractors_are_whole(tmp_path: Path) -> None:
    profile = record(tmp_path, "ruby", "-W0", "--yjit", "-e", """
        def spin = 100.times.sum { sleep 0.001; 20_000.times.sum { |i| i % 7 } }
        sleep 0.2
        Fiber.new { spin }.resume
        Ractor.new { spin }.join""", flags=("--rate", 4000))
    for start in "fiber_entry", "co_start":
        assert percent(under(tallies(profile), start), is_cut) < 1


def test_the_jit_stays_off_and_a_note_says_what_helps(tmp_path: Path) -> None:
    profile = as_alone(tmp_path, "ruby", "-e", "p RubyVM::YJIT.enabled?, RubyVM::ZJIT.enabled?; "
                       "i = 0; i += 1 while i < 30_000_000")
    assert "JIT is off" in notes(profile) and "--yjit" in notes(profile)
    assert profile.share("category", "interpreter") > 30


def test_the_generated_code_is_as_large_as_alone(tmp_path: Path) -> None:
    as_alone(tmp_path, "ruby", "--yjit", "--disable-gems", "-e", "def f(x) = x + 1; "
             "99.times { f(_1) }; p RubyVM::YJIT.runtime_stats[:compiled_block_count], "
             "RubyVM::YJIT.runtime_stats[:inline_code_size] / 64")


def test_it_is_unharmed_and_still_sampled(tmp_path: Path) -> None:
    profile = as_alone(tmp_path, "ruby", "--yjit", "--yjit-code-gc", PROGRAMS / "hazards.rb")
    assert_no_files_left(profile)
    assert "blocked" not in notes(profile)
    for name in "without_descriptors", "at_last":
        assert profile.share("function", name, "total_percent") > 0


def test_the_users_own_switch_keeps_its_file(tmp_path: Path) -> None:
    profile = record(tmp_path, "ruby", "--yjit-perf", SHARES, 0.15)
    [path] = code_maps_of(profile)
    content = path.read_text()
    path.unlink()
    assert "inner@" in content and str(path) in profile.done.stdout
    assert profile.share("function", "inner") > 0


def test_a_program_that_we_did_not_write(tmp_path: Path) -> None:
    profile = record(tmp_path, "ruby", "--yjit", "-rrdoc", "-rrdoc/markdown", "-e", """
        text = "# Title\n\n* one *word*\n* a [link](there)\n\n> `code` and more\n\n" * 300
        RDoc::Markdown.parse(text)""")
    assert sum("rdoc" in (row["file"] or "") for row in profile.report("function", "--all")) >= 10
    assert profile.share("category", "unknown") < 1
    assert percent(tallies(profile), is_cut) < 1
