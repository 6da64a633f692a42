"""Code that nobody announces, and perf maps that come late. tests/programs/unannounced.c explains
the steps. They take fixed CPU times, so shares are checked to within 8 points.
"""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from export_support import callgrind_top, export, folded_stacks, page_parts, pprof_top
from native import program
from servers import children_of, wait_for
from stacks import notes, tallies
from support import VMSCOPE, Profile, expect_enough, expect_share, lua, record, run
from test_fallback import play

RATE = ("--rate", 4000)
LONG_AGO = ("sleep", 3.6)  # longer than a sample waits, and than a map's entry is dated back


def subject():
    return program("unannounced.c", "-lpcre2-8")


def remove_map(output):
    Path(f"/tmp/perf-{output.split()[-1]}.map").unlink(missing_ok=True)


def match(folder, *steps, flags=()):
    profile = record(folder, subject(), *steps, flags=(*RATE, *flags))
    remove_map(profile.done.stdout)
    return profile


def ranges(profile, *filters):
    return [row for row in profile.report("code", "--category", "unknown", *filters)
            if row["self"] and row["name"].startswith("unknown code at 0x")]


def listing(profile, row):
    return [row for row in profile.json("report", "--view", row["key"])
            if row["kind"] == "instruction"]


def letters(profile, *filters):
    """The time of the code that looks for each letter, as a share of both."""
    found = {"q": 0, "z": 0}
    for row in ranges(profile, *filters):
        compared = {each["text"].split("  ;")[0].split(", ")[-1] for each in listing(profile, row)
                    if each["text"].startswith("cmp")}
        for letter in {chr(int(number, 16)) for number in compared & {"0x71", "0x7a"}}:
            found[letter] += row["self_percent"]
    return found


@pytest.fixture(scope="module")
def reused(tmp_path_factory):
    return match(tmp_path_factory.mktemp("reused"), "compile", "q", "match", 0.3, "compile", "z",
                 "match", 0.1)


def test_each_sample_has_the_instructions_of_its_own_time(reused):
    assert reused.share("category", "unknown") > 90
    rows = [each for row in ranges(reused) for each in listing(reused, row)]
    assert not [row for row in rows if row["text"].startswith(("db", "(not"))]
    assert sum(row["self"] for row in rows) > 0.9 * reused.info()["samples"]
    assert any(row["self"] != row["landed"] for row in rows)
    expect_share(letters(reused), {"q": 75, "z": 25}, within=8)


def test_the_exports_have_the_ranges(reused):
    hottest = ranges(reused)[0]
    name = hottest["name"]
    for top in (pprof_top(export(reused, ".pb.gz"))[0],
                callgrind_top(export(reused, ".callgrind"))):
        assert sum(count for each, count in top.items() if name in each) >= hottest["self"]
    assert any(name in stack[-1] for stack, _ in folded_stacks(export(reused, ".folded")))
    page = b"".join(page_parts(reused))
    assert name.encode() in page and b"movzx" in page and b", 0x71" not in page


def test_data_beside_the_code_is_not_copied(tmp_path):
    """Each of these letters is an instruction."""
    profile = match(tmp_path, "beside", secret := "PQRSTUVWXYZ" * 3)
    rows = listing(profile, ranges(profile)[0])
    assert [row["text"].split()[0] for row in rows][:3] == ["dec", "jnz", "call"]
    assert len(ranges(profile)) <= 2  # although the data changes all the time
    stored = profile.path.read_bytes().replace(secret.encode(), b"", 2)  # the command line
    assert b"PQRS" not in stored and b"WXYZ" not in stored


def test_a_program_that_samples_itself_has_listings(tmp_path):
    lua("""
        local ffi, scope = require "ffi", require "vmscope"
        ffi.cdef [[
          void *pcre2_compile_8(const char *, size_t, uint32_t, int *, size_t *, void *);
          int pcre2_jit_compile_8(void *, uint32_t);
          void *pcre2_match_data_create_8(uint32_t, void *);
          int pcre2_jit_match_8(void *, const char *, size_t, size_t, uint32_t, void *, void *);]]
        local pcre, text = ffi.load "libpcre2-8.so.0", "(?:[a-m]q|[a-z])+\\\\d"
        local pattern = pcre.pcre2_compile_8(text, #text, 0, ffi.new "int[1]",
                                             ffi.new "size_t[1]", nil)
        assert(pcre.pcre2_jit_compile_8(pattern, 1) == 0)
        local data = pcre.pcre2_match_data_create_8(2, nil)
        local subject = ("abcdefghijklmnopqrstuvwxyz "):rep(500)
        scope.start { rate = 4000 }
        while os.clock() < 0.2 do
          pcre.pcre2_jit_match_8(pattern, subject, #subject, 0, 0, data, nil)
        end
        scope.save(...)""", tmp_path / "own.vmscope")
    assert letters(Profile(tmp_path / "own.vmscope"))["q"] > 80


def test_from_outside_the_instructions_are_those_of_their_time_too(tmp_path):
    """The samples of the first 50 ms, and as many around the change, may lack instructions."""
    profile = play(tmp_path, subject(), "wait", "compile", "q", "match", 0.4, "compile", "z",
                   "match", 0.4, flags=RATE)
    expect_share(letters(profile), {"q": 42, "z": 42}, within=12)


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    """Three runs with a map at exit. They mostly wait, so they go on side by side."""
    subject()
    folder, listed = tmp_path_factory.mktemp, ("compile", "q", "list", "pattern")
    with ThreadPoolExecutor(3) as pool:
        return {
            "reused": pool.submit(
                match, folder("late"), "compile", "q", "list", "earlier", "match", 0.1, "compile",
                "z", "list", "later", "match", 0.2, *LONG_AGO, "match", 0.05, "sleep", 0.5),
            "outside": pool.submit(play, folder("late"), subject(), "wait", *listed, "match", 0.3,
                                   *LONG_AGO, flags=RATE),
            "rotated": pool.submit(match, folder("late"), *listed, "match", 0.2, "sleep", 2.4,
                                   "match", 0.1, flags=("--rotate", 2))}


def test_a_map_at_exit_names_only_the_samples_of_its_own_code(late):
    """The map has the earlier tenant of the address too, whose bytes are gone."""
    profile = late["reused"].result()
    assert profile.share("code", "earlier") == 0 and "had changed" in notes(profile)
    assert letters(profile)["z"] == 0 < letters(profile)["q"]
    assert all(tally.category == "jit" for tally in tallies(profile)
               if tally.frames[-1].function == "later")
    later = profile.annotate("later")
    assert any(row["self"] != row["landed"] for row in later if row["kind"] == "instruction")
    expect_share(profile.share("code", "later"), 100 * 0.25 / 0.35, within=8)


def test_a_map_at_exit_is_read_from_outside_after_the_process_has_gone(late):
    profile = late["outside"].result()
    assert profile.share("code", "pattern") > 90 and "could not be shown" in notes(profile)
    assert any(row["text"].startswith("movzx") for row in profile.annotate("pattern"))


def test_a_map_at_exit_names_the_last_file_and_the_others_keep_their_ranges(late):
    first, *others = map(Profile, sorted(late["rotated"].result().path.parent.glob("profile.*.*")))
    assert letters(first)["q"] > 50 and first.share("code", "pattern") == 0
    assert all(each.info()["samples"] == each.info()["taken"] for each in (first, *others))
    # A stall of the machine can put the last rotation after the last samples.
    expect_enough(others[-1].info()["samples"] + 1, 100)
    assert others[-1].share("code", "pattern") > 80


def test_a_map_is_read_although_the_process_leaves_no_time_for_it(tmp_path):
    profile = match(tmp_path, "compile", "q", "list", "pattern", "match", 0.5, "_exit")
    assert profile.share("code", "pattern") > 90
    assert any(row["text"].startswith("movzx") for row in profile.annotate("pattern"))


def test_a_killed_recording_has_the_listing(tmp_path):
    profile = Profile(tmp_path / "profile.vmscope")
    words = [VMSCOPE, "run", "-o", profile.path, "--", subject(), "compile", "q", "match", 20]
    with subprocess.Popen(map(str, words)) as recorder:
        try:
            wait_for(lambda: run(VMSCOPE, "report", profile.path, "--by", "code",
                                 status=None).stdout.count("unknown code at"))
        finally:
            children = children_of(recorder.pid)
            recorder.kill()
            for child in children:
                os.kill(child, signal.SIGKILL)
    assert sum(row["self"] for row in listing(profile, ranges(profile)[0])) > 0
