"""Stacks through generated code. tests/programs/generated_frames.c has the scenarios.

The code spends all but a millionth of its time in a loop, so every sample there is checked.
"""

from pathlib import Path

import pytest
from native import TOP_RATE, program, without_perf
from servers import started
from stacks import Tally, names, percent, tallies, under
from support import ROOT, VMSCOPE, WITH_RECORDER, Profile, compile_c, expect_share, record, run

INSPECTOR = """const data = Array.from({length: 300}, (_, i) => ({a: [1, {b: new Map([[i, 2]])}]}))
    function inspect() { require("util").inspect(data, {depth: 9, maxArrayLength: null}) }
    for (let i = 0; i < 30; i++) inspect()
    require("fs").writeSync(1, "ready\\n")
    for (;;) inspect()"""


def play(folder: Path, *arguments: str) -> list[Tally]:
    built = program("generated_frames.c", f"-I{ROOT}", "-fno-omit-frame-pointer",
                    "-fno-optimize-sibling-calls", *WITH_RECORDER, "-lpcre2-8")
    return tallies(record(folder, built, *arguments, flags=TOP_RATE, cwd=folder))


def is_whole(tally: Tally, *inmost: str) -> bool:
    return ("main" in names(tally) and names(tally)[-len(inmost):] == list(inmost)
            and not any(frame.cut for frame in tally.frames))


@pytest.mark.parametrize("way", ["by_sizes", "by_eh_frame", "by_flag", "by_jitdump", "by_prolog",
                                 "by_instructions", "by_stack", "moved"])
def test_stacks_are_whole(tmp_path: Path, way: str) -> None:
    found = under(play(tmp_path, way), "inner")
    assert percent(found, lambda tally: is_whole(tally, "enter", "outer", "inner")) > 99


@pytest.mark.parametrize("way", ["untold", "older_caller", "replaced", "frameless_inner"])
def test_a_step_that_cannot_be_verified_is_a_cut_and_drops_no_frame(tmp_path: Path,
                                                                    way: str) -> None:
    found = under(play(tmp_path, way), "inner")
    assert percent(found, lambda tally: tally.frames[0].cut and len(tally.frames) == 2) > 99


@pytest.mark.parametrize("way", ["stack", "prolog"])
def test_a_pointer_in_a_frame_may_lose_its_memory_at_any_moment(tmp_path: Path, way: str) -> None:
    found = under(play(tmp_path, "stale_pointer", way), "inner")
    assert percent(found, lambda tally: is_whole(tally, "outer", "inner")) > 99


def test_from_outside_a_caller_without_a_frame_pointer_is_not_passed_over(tmp_path: Path) -> None:
    static = compile_c("announcer.c", tmp_path / "static", f"-I{ROOT}", "-static",
                       "-fno-omit-frame-pointer")
    steps = "dump,0,leaf", "call,0,200,frameless", "sleep,400"  # its code is read while it lives
    found = tallies(record(tmp_path, static, *steps, cwd=tmp_path))
    whole = percent(under(found, "leaf"),
                    lambda tally: is_whole(tally, "run_loop", "caller", "leaf"))

    # Where its code cannot be read, nothing shows which word of its frame is the return address.
    run("env", "ALLOW_PERF=1", *without_perf(), VMSCOPE, "run", static, *steps[:2], cwd=tmp_path)
    found = under(tallies(Profile(tmp_path / "profile.vmscope")), "leaf")
    assert percent(found, lambda tally: tally.frames[0].cut
                   and names(tally)[1:] == ["caller", "leaf"]) > 99
    expect_share(whole, 100, within=1)


def test_from_outside_node_has_stacks_though_its_code_cannot_be_read(tmp_path: Path) -> None:
    """Old return addresses lie in its frames. Only the innermost frame is in doubt."""
    with started("node", "--perf-basic-prof", "-e", INSPECTOR, cwd=tmp_path) as process:
        run("env", "ALLOW_PERF=1", *without_perf(), VMSCOPE, "attach", process.pid, "--for", 0.6,
            cwd=tmp_path)
    found = under(tallies(Profile(tmp_path / "profile.vmscope")), "formatValue")
    assert percent(found, lambda tally: "inspect" in names(tally)) > 95


def test_a_description_that_makes_no_sense_is_refused(tmp_path: Path) -> None:
    play(tmp_path, "refused")


@pytest.mark.parametrize("frames, least", [("told", 99.5), ("untold", 95)])
def test_stacks_pass_through_pcre2s_jit(tmp_path: Path, frames: str, least: float) -> None:
    found = under(play(tmp_path, "pcre2", frames), "pattern")
    assert percent(found, lambda tally: "match" in names(tally)
                   and is_whole(tally, "pattern")) > least
