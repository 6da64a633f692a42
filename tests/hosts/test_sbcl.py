"""The SBCL host, on unedited programs. SOAK_SECONDS=300 gives the long form of the stress test."""

import json
import os
import re

import pytest
from stacks import line_of, names, notes, percent, tallies, under, view
from support import BUILD, PROGRAMS, SBCL, compile_c, expect_share, record, run

WORK = PROGRAMS / "sbcl_work.lisp"
SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 4))


def play(folder, scenario, seconds, *flags, **options):
    profile = record(folder, SBCL, "--script", WORK, scenario, seconds,
                     flags=flags or ("--rate", 5000), **options)
    assert re.sub("(?m)^vmscope: .*\n", "", profile.done.stderr) == ""
    assert "SBCL" not in notes(profile)
    return profile, json.loads(profile.done.stdout)


def seconds_of(found):
    return sum(tally.seconds for tally in found)


def test_code_that_moves_is_one_row_and_one_listing_with_the_share_of_its_clock(tmp_path):
    """Within 1.5 points, which is over three standard deviations."""
    profile, truth = play(tmp_path, "moving", 2.5)
    assert truth["addresses"] >= 20
    [row] = [row for row in profile.report("code") if row["name"] == "wanderer"]
    assert [row["name"] for row in profile.report("function")].count("wanderer") == 1
    assert sum(line["self"] for line in profile.annotate("wanderer")) == row["self"]
    assert len({sample["address"] >> 10 for sample in view(
        profile, "samples?name=wanderer&limit=100000")}) >= 10
    ours = [seconds_of(under(tallies(profile), name)) for name in ("wanderer", "steady")]
    expect_share(100 * ours[0] / sum(ours),
                 100 * truth["wanderer"] / (truth["wanderer"] + truth["steady"]), within=1.5)


def test_the_collectors_share_agrees_with_sbcls_own_count(tmp_path):
    """Within 2 points."""
    profile, truth = play(tmp_path, "collecting", 3, "--rate", 3000)
    found = under(tallies(profile), "churn")
    assert truth["percent"] > 10
    collecting = seconds_of(tally for tally in found if tally.category == "gc")
    expect_share(100 * collecting / seconds_of(found), truth["percent"], within=2)


def test_redefined_and_collected_functions_keep_their_own_samples(tmp_path):
    profile, truth = play(tmp_path, "redefining", 0.45)
    rows = [row for row in profile.report("code") if row["name"] in ("changeling", "mortal")]
    assert sorted(row["name"] for row in rows) == ["changeling", "changeling", "mortal"]
    assert all(row["self"] > 300 for row in rows)
    factors = [{line["text"].split()[-1] for line in view(profile, row["key"])
                if line["kind"] == "instruction" and line["text"].startswith("imul")}
               for row in rows if row["name"] == "changeling"]
    assert factors[0] != factors[1]


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_threads_that_compile_allocate_and_collect_survive_the_top_rate(tmp_path, mode):
    profile, truth = play(tmp_path, "surviving", SOAK_SECONDS, "--rate", 10000, "--mode", mode,
                          timeout=SOAK_SECONDS + 120)
    assert truth["rounds"] > 1
    assert all(profile.share("category", name) > 0.5 for name in ("gc", "compiler"))
    assert profile.share("category", "unknown") < 1


def test_sleeps_are_not_cut_short(tmp_path):
    assert play(tmp_path, "sleeping", 1, "--rate", 10000)[1]["short"] == 0


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    return play(tmp_path_factory.mktemp("named"), "naming", 0.9)[0]


def test_methods_local_functions_and_assembler_routines_have_names(named):
    found = under(tallies(named), "(flet side :in area)")
    assert percent(found, lambda tally: "(:method area (integer))" in names(tally)) > 99
    assert percent(found, lambda tally: "naming" in names(tally)) > 99
    assert any(row["name"].startswith("sb-vm::generic-") for row in named.report("code"))
    assert named.info()["whole_stacks_percent"] > 98


def test_a_line_is_that_of_the_form(named):
    hottest = max((row for row in named.report("line", "--all", "--name", "(flet side")
                   if row["function"].startswith("(flet side")), key=lambda row: row["total"])
    assert hottest["line"] == line_of(WORK.read_text(), "(isqrt i)")
    assert "(isqrt i)" in hottest["text"]


def test_lisp_and_foreign_frames_are_in_one_stack(named):
    def is_interleaved(tally):
        kinds = ["lisp" if frame.function in ("sort-in-c", "steady") else frame.library
                 for frame in tally.frames]
        return "libc.so.6" in kinds[kinds.index("lisp"):] and kinds.count("lisp") == 2
    assert percent(under(tallies(named), "steady"), is_interleaved) > 98


def test_a_listing_has_a_prolog_and_is_not_derailed_by_traps(named):
    assert "prolog" in [row["name"] for row in view(named, "regions?code=checked") if row["self"]]
    theirs = re.findall(r"^; +[0-9A-F]+: (?:L\d+:)? +([0-9A-F]+) +(\w+)", run(
        SBCL, "--script",
        input=f'(load "{WORK}") (disassemble (sb-kernel:fun-code-header #\'checked))'
    ).stdout, re.MULTILINE)
    ours = [row["bytes"].upper() for row in named.annotate("checked") if row["text"][:3] != "db "]
    assert [word for _, word in theirs].count("INT3") >= 3
    instructions = ["CC" if word == "INT3" else code for code, word in theirs if word != "BYTE"]
    assert ours[:len(instructions)] == instructions


def test_a_foreign_thread_gets_its_own_samples(tmp_path):
    (tmp_path / "spin.c").write_text("""#include <pthread.h>
        static void *spin(void *unused) { for (volatile long i = 0; i < 6e8; i++); return unused; }
        void run(void) { pthread_t it; pthread_create(&it, 0, spin, 0); pthread_join(it, 0); }""")
    library = compile_c(tmp_path / "spin.c", tmp_path / "spin.so", "-shared", "-fPIC")
    profile = record(tmp_path, SBCL, "--script", input=f"""(load-shared-object "{library}")
        (alien-funcall (extern-alien "run" (function void)))""")
    assert percent(under(tallies(profile), "spin"),
                   lambda tally: all(frame.library for frame in tally.frames)) == 100


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_threads_have_their_lisp_names(tmp_path, mode):
    profile, _ = play(tmp_path, "threading", 0.15, "--mode", mode)
    rows = {row["name"]: row for row in profile.report("thread")}
    expected = {"a name of more than 15 bytes, café", "λ" * 31, "before the change", "after it"}
    assert expected | ({"a thread that only sleeps"} if mode == "wall" else set()) <= set(rows)
    assert rows["before the change"]["tid"] == rows["after it"]["tid"]
    assert "main thread" not in rows


def test_sb_sprof_works_beside_us(tmp_path):
    profile = record(tmp_path, SBCL, "--script", input=f"""(require :sb-sprof) (load "{WORK}")
        (sb-sprof:with-profiling (:report :flat) (for-seconds 1 (steady 100000)))""",
                     flags=("--rate", 2000))
    assert "STEADY" in profile.done.stdout.split("Function\n")[1].splitlines()[1]
    in_steady = [tally for tally in tallies(profile) if names(tally)[-1] == "steady"]
    assert seconds_of(in_steady) > 0.7  # of the second that is due
    assert "reached 250 Hz" in notes(profile)


def test_a_core_is_saved_while_we_sample_and_is_profiled_in_its_turn(tmp_path):
    core = tmp_path / "saved"
    record(tmp_path, SBCL, "--script", flags=("--rate", 10000), input=f"""(load "{WORK}")
        (save-lisp-and-die "{core}" :executable t :toplevel (lambda () (naming 0.3)))""")
    profile = record(tmp_path, core)
    assert profile.share("function", "(flet side :in area)", "total_percent") > 10


def test_our_reading_of_debug_information_is_sbcls_own_for_the_whole_image(tmp_path):
    decoder = BUILD / "tests/sbcl_decoder.so"
    (tmp_path / "work.lisp").write_text(WORK.read_text().replace("(third *posix-argv*)", "nil"))
    counts = json.loads(run(SBCL, "--script", PROGRAMS / "sbcl_decoder.lisp", decoder,
                            tmp_path / "work.lisp").stdout)
    assert counts["objects"] > 10000 and counts["forms"] > 100
    assert (counts["vague"], counts["different"], counts["wrong"]) == (0, 0, 0)


@pytest.mark.parametrize("place", ["(funcall #'overflow)",
                                   "(sb-thread:join-thread (sb-thread:make-thread #'overflow))"],
                         ids=["main thread", "another"])
def test_a_stack_overflow_is_survived(tmp_path, place):
    profile = record(
        tmp_path, SBCL, "--noinform", "--non-interactive", "--no-userinit",
        "--eval", "(defun down (depth) (1+ (down (1+ depth))))",
        "--eval", """(defun overflow ()
                       (loop repeat 1500
                             count (handler-case (down 0) (storage-condition () t))))""",
        "--eval", f"(princ {place})", flags=("--rate", 10000))
    assert profile.done.stdout == "1500"
    assert profile.share("function", "down", "total_percent") > 20
