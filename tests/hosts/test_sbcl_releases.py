"""What each release of SBCL must give, and what is said of one that is not known."""

import json
import re
import shutil
from pathlib import Path

import pytest
from stacks import names, notes, percent, tallies, under
from support import PROGRAMS, SBCL, as_shares, expect_share, record, run


def test_sbcls_own_libraries_have_the_shares_of_their_clocks(tmp_path):
    """Within 1.5 points, which is over three standard deviations."""
    profile = record(tmp_path, SBCL, "--script", PROGRAMS / "sbcl_libraries.lisp",
                     flags=("--rate", 10000))
    truth, found = json.loads(profile.done.stdout), tallies(profile)
    assert profile.share("category", "unknown") < 1
    assert profile.info()["whole_stacks_percent"] > 99
    assert "SBCL" not in notes(profile)
    assert percent(under(found, "hashing"),
                   lambda tally: "sb-md5::update-md5-block" in names(tally)) > 50
    ours = {name: sum(tally.seconds for tally in under(found, name)) for name in truth}
    expect_share(as_shares(ours), as_shares(truth), within=1.5)


def test_a_thread_that_waits_has_its_lisp_stack(tmp_path):
    profile = record(tmp_path, SBCL, "--script", flags=("--mode", "wall"), input="""
        (defun sleeper () (sleep 0.3) t)
        (defun joiner () (sb-thread:join-thread (sb-thread:make-thread #'sleeper)) t)
        (joiner)""")
    for function in "sleeper", "joiner":
        found = under(tallies(profile), function)
        assert sum(tally.seconds for tally in found) > 0.2
        assert percent(found, lambda tally: any(frame.cut for frame in tally.frames)) < 5


@pytest.mark.parametrize("text, first, note", [
    (rb"\d\.\d+\.\d", b"9", "does not know SBCL 9."),
    (rb"\d\.\d+\.\d", b"x", "could not find which release"),
    (rb"asm_routines_end\0", b"x", "does not lay out its heap")],
    ids=["newer", "no version", "a variable is gone"])
def test_a_release_that_is_not_known_gets_a_note(tmp_path, text, first, note):
    """A copy of the runtime stands for it, with another first letter in one of its strings."""
    runtime, core = run(SBCL, "--script", input="""
        (format t "~A~%~A" *runtime-pathname* (native-namestring *core-pathname*))"""
                        ).stdout.split("\n")
    copy = Path(shutil.copy(runtime, tmp_path))
    copy.write_bytes(re.sub(rb"(?<=\0)" + text, lambda found: first + found[0][1:],
                            copy.read_bytes()))
    profile = record(tmp_path, copy, "--core", core, "--script",
                     input="(loop with end = (+ (get-internal-run-time) 100000)"
                           " until (> (get-internal-run-time) end))")
    assert note in notes(profile)
