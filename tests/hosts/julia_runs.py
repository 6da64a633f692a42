"""Whichever Julia is on PATH. Debian has none, so `make test-current` runs these."""

import os
import shutil
from pathlib import Path

import pytest
from stacks import line_of, names, notes, percent, tallies, under
from support import PROGRAMS, Profile, expect_none_lost, record
from switches import assert_no_files_left, expect_shares_of_own_clocks, is_cut

assert shutil.which("julia"), "these tests need julia"
SHARES = PROGRAMS / "shares.jl"


def line(text: str) -> int:
    return line_of(SHARES.read_text(), text)


@pytest.fixture(scope="module")
def profile(tmp_path_factory: pytest.TempPathFactory) -> Profile:
    """Julia's debug information takes seconds to read, so on a busy machine the ring may fill."""
    folder = tmp_path_factory.mktemp("julia")
    made = record(folder, "julia", "--startup-file=no", "--threads=2", "--gcthreads=1", SHARES,
                  cwd=folder, env={"HOME": str(folder)})
    info = made.info()
    expect_none_lost(info["lost"] + info["lost_records"])
    return made


def test_the_program_sees_nothing_and_no_file_is_left(profile: Profile) -> None:
    assert "StackOverflowError\nfalse false\n" in profile.done.stderr
    assert "ENABLE_JITPROFILING=1" in profile.done.stderr
    assert_no_files_left(profile)
    assert not os.path.exists("/vmscope-jitdump")


def test_functions_have_the_shares_of_their_own_clocks(profile: Profile) -> None:
    expect_shares_of_own_clocks(profile, within="measure")


def test_inlined_functions_have_their_callers_and_lines(profile: Profile) -> None:
    found = under(tallies(profile), "rem")
    expected = [("arithmetic", line("value = mix")), ("mix", line("@inline mix"))]
    assert percent(under(found, "arithmetic"), lambda tally: [
        (frame.function, frame.line) for frame in tally.frames[-3:-1]] == expected) > 99
    [hottest, *_] = [row for row in profile.report("line") if row["function"] == "rem"]
    assert hottest["text"].startswith("rem(")  # from Base's own file


def test_the_methods_of_a_function_stay_apart(profile: Profile) -> None:
    assert {row["line"] for row in profile.report("function", "--all")
            if row["name"] == "arithmetic"} == {line("count::Int)"), line("count::Int32")}


def test_the_listing_has_the_linked_code(profile: Profile) -> None:
    assert any("0x3f1" in row["text"] for row in profile.annotate())


def test_stacks_are_whole_and_time_has_its_category(profile: Profile) -> None:
    found = tallies(profile)
    assert percent([tally for tally in found if "endless" not in names(tally)], is_cut) < 1
    assert profile.share("category", "gc") > 0 and profile.share("category", "compiler") > 1
    assert "blocked" not in notes(profile)


def test_precompiled_functions_have_their_own_names(profile: Profile) -> None:
    found = {name for tally in under(tallies(profile), "allocating") for name in names(tally)}
    assert "print_to_string" in found
    assert not [name for name in found if name and (name.startswith("julia_") or ";" in name)]


def test_precompiled_callers_have_their_names_before_any_sample_falls_in_them(
        tmp_path: Path) -> None:
    profile = record(tmp_path, "julia", "-e", "s = zeros(UInt8, 2^20); for _ in 1:20000 "
                     "ccall(:memset, Ptr{Cvoid}, (Ptr{UInt8}, Cint, Csize_t), s, 0, 2^20) end",
                     flags=("--rate", 20))
    assert profile.share("function", "exec_options", "total_percent") > 0
