"""On SBCL, lines survive reader macros, and sources are found behind logical pathnames."""

import json
import re
import shutil
from pathlib import Path

import pytest
from stacks import line_of, percent, tallies, under
from support import BUILD, PROGRAMS, SBCL, expect_share, record, run

READER = PROGRAMS / "sbcl_reader.lisp"
PPCRE = Path("/usr/share/common-lisp/source/cl-ppcre")


def record_lisp(folder, code):
    return record(folder, SBCL, "--script", input=code, flags=("--rate", 5000))


def is_on_line(tally, function, line):
    frame = next(frame for frame in tally.frames[::-1] if frame.function == function)
    return frame.line == frame.last_line == line


@pytest.fixture(scope="module", params=["source", "compiled"])
def read(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("read")
    file = f'"{shutil.copy(READER, folder)}"'
    return tallies(record_lisp(
        folder, f"(load {file})" if request.param == "source" else f"(load (compile-file {file}))"))


@pytest.mark.parametrize("function", re.findall(r"; hot: (\S+)", READER.read_text()))
def test_the_hot_line_is_exact_after_reader_syntax(read, function):
    line = line_of(READER.read_text(), f"; hot: {function}")
    exact = percent(under(read, function), lambda tally: is_on_line(tally, function, line))
    expect_share(exact, 100, within=10)


def test_code_from_a_variable_does_not_shift_the_lines_after_it(tmp_path):
    code = """(defvar *check* '(cheap n))
        (defun slow (x) (dotimes (i 3000 x) (setf x (logand (+ (* x 31) i) 65535))))
        (defun cheap (n) n)
        (defun caller (n)
          #.*check*
          (slow n)
          (cheap n)
          (values))
        (dotimes (i 5000) (caller i))"""
    (tmp_path / "shift.lisp").write_text(code)
    found = tallies(record_lisp(tmp_path, f'(load "{tmp_path}/shift.lisp")'))
    assert percent(under(found, "slow"), lambda tally: any(
        frame.function == "caller" and frame.line
        and frame.line <= line_of(code, "(slow n)") <= frame.last_line
        for frame in tally.frames)) > 99


def test_the_forms_of_a_real_library_are_those_that_the_compiler_numbered(tmp_path):
    """cl-ppcre begins nearly every function with #. in a declaration."""
    files = [shutil.copy(PPCRE / f"{name}.lisp", tmp_path)
             for name in ("packages", "specials", "util", "errors", "charset", "charmap", "lexer")]
    counts = json.loads(run(SBCL, "--script", PROGRAMS / "sbcl_decoder.lisp",
                            BUILD / "tests/sbcl_decoder.so", "--only", *files).stdout)
    assert counts["wrong"] == 0
    assert counts["forms"] > 1000 and counts["forms"] > 9 * counts["unfound"]


def test_sbcls_own_functions_have_their_source(tmp_path):
    profile = record_lisp(tmp_path, """
        (princ (probe-file "SYS:SRC;CODE;SORT.LISP"))
        (dotimes (i 80) (sort (loop repeat 20000 collect (random 1000)) #'<))""")
    if profile.done.stdout == "NIL":
        pytest.skip("this SBCL's sources are not installed")
    rows = [row for row in profile.report("line") if row["file"] == profile.done.stdout]
    assert sum(row["self"] for row in rows) > 50
    lines = Path(profile.done.stdout).read_text().split("\n")
    exact = next(row for row in rows if row["text"])
    assert exact["text"].strip() == lines[exact["line"] - 1].strip()


def test_a_programs_own_logical_pathnames_are_translated(tmp_path):
    (tmp_path / "Code/deep").mkdir(parents=True)
    (tmp_path / "Code/deep/hot-file.lisp").write_text(
        "(defun hot (n)\n  (dotimes (i n)\n    (print (isqrt i) (make-broadcast-stream))))\n")
    profile = record_lisp(tmp_path, f"""
        (setf (logical-pathname-translations "APP")
              '(("OTHER;**;*.*.*" "/nowhere/**/*.*") ("SRC;**;*.FASL.*" "{tmp_path}/**/*.fasl")
                ("SRC;**;*.*.*" "{tmp_path}/Code/**/*.*")))
        (load (compile-file "APP:SRC;DEEP;HOT-FILE.LISP" :output-file "{tmp_path}/hot.fasl"))
        (hot 1000000)""")
    assert percent(under(tallies(profile), "hot"), lambda tally: any(
        frame.file == f"{tmp_path}/Code/deep/hot-file.lisp" and frame.line
        for frame in tally.frames)) > 95
