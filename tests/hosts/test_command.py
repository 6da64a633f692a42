"""The commands that read profiles: their tables, their JSON, and what they make of bad input."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import sqlite3
import struct
import subprocess
import termios
import unicodedata

import pytest

from support import LUAJIT, PROGRAMS, VMSCOPE, Profile, record, run

COMMANDS = ["run", "info", "report", "annotate", "view"]
READERS = ["info", "report", "annotate"]
NASTY = "a\x1b[2J\x07\x7f\u009b\u202e\udcff"  # ends in a byte that is not UTF-8


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prøfile folder")
    return record(folder, LUAJIT, PROGRAMS / "phases.lua", "early", 0.45, "late", 0.15)


@pytest.fixture(scope="module")
def nasty_profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    script = shutil.copy(PROGRAMS / "phases.lua", folder / f"{NASTY}漢字.lua")
    return record(folder, LUAJIT, script.name, "early", 0.2, cwd=folder)


def on_terminal(*words, columns=80, env=None):
    """What the command writes to a terminal of that width."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = subprocess.Popen(
        ["timeout", "60", VMSCOPE, *words], stdout=terminal,
        env={**os.environ, "TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **(env or {})})
    os.close(terminal)
    output = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while piece := reader.read(4096):
            output += piece
    assert process.wait() == 0
    return output.decode().replace("\r\n", "\n")


def width(line):
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


def assert_harmless(text):
    assert not [letter for letter in text.replace("\n", "")
                if unicodedata.category(letter).startswith("C")]


def test_version_and_help():
    assert re.fullmatch(r"vmscope \d+\.\d+\.\d+\n", run(VMSCOPE, "--version").stdout)
    overview = run(VMSCOPE, "--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        text = run(VMSCOPE, command, "--help").stdout
        assert text.startswith(f"Usage: vmscope {command} ")
        assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("words, complaint", [
    ("", "Usage"), ("frobnicate", "unknown command 'frobnicate'"), ("run", "needs a command"),
    ("run --rate", "needs a value"), ("info", "needs a profile"), ("view", "needs a profile"),
    ("report -x FILE", "unknown option '-x'"), ("report FILE --by size", "not 'size'"),
    ("report FILE --limit 0", "--limit"), ("report FILE --by code --view tree", "not both"),
    ("report FILE --from soon", "'soon'"), ("report FILE --category fast", "'fast'"),
    ("annotate FILE --source --mixed", "not both")])
def test_wrong_usage(profile, words, complaint):
    words = [profile.path if word == "FILE" else word for word in words.split()]
    done = run(VMSCOPE, *words, status=2)
    assert complaint in done.stderr and done.stdout == ""


def from_a_newer_version(path, original):
    shutil.copy(original, path)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")


def another_database(path, _):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE mine (x)")


@pytest.mark.parametrize("make, complaint", [
    (lambda path, _: None, "No such file"),
    (lambda path, _: path.mkdir(), "directory|not a .*file"),
    (lambda path, _: path.touch(), "empty"),
    (lambda path, _: path.write_text("words " * 100), "not a .*profile"),
    (lambda path, original: path.write_bytes(original.read_bytes()[:9000]), "cut short"),
    (another_database, "not a .*profile"),
    (from_a_newer_version, "newer")])
def test_bad_files(profile, tmp_path, make, complaint):
    bad = tmp_path / "bad.vmscope"
    make(bad, profile.path)
    for command in READERS:
        for files in [bad], [profile.path, bad]:
            done = run(VMSCOPE, command, *files, status=1)
            assert str(bad) in done.stderr and re.search(complaint, done.stderr)
            assert done.stdout == ""


@pytest.mark.parametrize(
    "by", ["category", "library", "code", "function", "line", "thread", "process"])
def test_every_ranking_has_the_fixed_keys_and_every_sample(profile, by):
    rows = profile.report(by)
    assert set(rows[0]) >= {"name", "category", "file", "line", "self", "total", "self_percent",
                            "total_percent"}
    assert sum(row["self"] for row in rows) == profile.info()["samples"]
    assert sum(row["self_percent"] for row in rows) == pytest.approx(100)


def test_the_default_report(profile):
    assert profile.json("report") == profile.report("function")
    text = run(VMSCOPE, "report", profile.path, env={"LC_ALL": "C"}).stdout
    categories, functions, code = text.split("\n\n")[:3]
    assert re.search(r"% +#+.* jit", categories)
    assert functions.index("early") < functions.index("late")
    assert profile.report("code")[0]["name"] in code


def test_limits(profile):
    assert profile.report("function", "--limit", 1) == profile.report("function")[:1]
    short = run(VMSCOPE, "report", profile.path, "--by", "function", "--limit", 1).stdout
    assert "early" in short and "late" not in short and "--all" in short
    assert "--all" not in run(VMSCOPE, "report", profile.path, "--all").stdout


def test_rows_without_self_time_are_shown_only_when_asked_for(profile):
    def idle_rows(*words):
        text = run(VMSCOPE, "report", profile.path, *words).stdout
        return re.findall(r"^ +0\.0% +0 .*", text, re.M)

    assert not idle_rows() and not idle_rows("--by", "function")
    assert idle_rows("--view", "functions?order=total")
    rows = idle_rows("--by", "function", "--all")
    assert rows and not re.search(r"% +(jit|interpreter) ", "\n".join(rows))


def test_annotating_an_interpreted_function_says_so(tmp_path):
    interpreted = record(tmp_path, LUAJIT, "-joff", PROGRAMS / "phases.lua", "early", 0.2)
    name = interpreted.report("function")[0]["name"]
    assert f"{name} has no sampled generated code" in run(
        VMSCOPE, "annotate", interpreted.path, name).stdout


def test_filters_narrow_a_report(profile):
    def names(*filters):
        return " ".join(row["name"] for row in profile.report("function", *filters))

    assert "early" not in names("--name", "late") and "late" in names("--name", "late")
    assert "late" not in names("--to", 0.3) and "early" in names("--to", 0.3)
    assert names("--from", 1000) == ""
    assert "'a&b=%41'" in run(VMSCOPE, "report", profile.path, "--name", "a&b=%41", status=1).stderr
    assert [row["name"] for row in profile.report("category", "--category", "jit")] == ["jit"]


def test_any_view_can_be_listed_and_shown(profile):
    views = json.loads(run(VMSCOPE, "report", "--list-views", "--json").stdout)
    assert {"tree", "callers", "timeline"} <= {view["name"] for view in views}
    assert re.search(r"   +\S*early", run(VMSCOPE, "report", profile.path, "--view", "tree").stdout)
    key = profile.report("category")[0]["key"]
    assert profile.json("report", "--view", key) == profile.report("code", "--category", "jit")
    assert "tree" in run(VMSCOPE, "report", profile.path, "--view", "bush", status=1).stderr


def test_annotate_gives_every_instruction_in_order(profile):
    rows = profile.annotate()
    assert set(rows[0]) >= {"code", "offset", "bytes", "text", "self", "file", "line"}
    offset = 0
    for row in rows:
        assert row["offset"] == offset
        offset += len(bytes.fromhex(row["bytes"]))
    hottest = next(row for row in profile.report("code") if row["category"] == "jit")
    assert sum(row["self"] for row in rows) == hottest["self"]
    assert profile.annotate(hottest["name"]) == rows


def test_annotate_marks_the_hottest_line_without_colour(profile):
    hottest = max(profile.annotate(), key=lambda row: row["self"])
    lines = run(VMSCOPE, "annotate", profile.path, env={"LC_ALL": "C"}).stdout.splitlines()
    assert any("########" in line and hottest["text"] in line for line in lines)


def test_the_other_listings(profile):
    assert "x * 31" in run(VMSCOPE, "annotate", profile.path, "--source").stdout
    assert "math.sqrt" in run(VMSCOPE, "annotate", profile.path, "--source", "late").stdout
    assert {"source", "instruction"} <= {row["kind"] for row in profile.annotate("--mixed")}


def test_a_name_that_matches_nothing_or_several(profile):
    assert "matches 'nowhere'" in run(VMSCOPE, "annotate", profile.path, "nowhere", status=1).stderr
    # The name is also a file here, but no profile.
    done = run(VMSCOPE, "annotate", profile.path, "phases.lua", status=1, cwd=PROGRAMS)
    assert "matches several" in done.stderr


def test_several_files_are_merged(profile, nasty_profile, tmp_path):
    third = record(tmp_path, LUAJIT, PROGRAMS / "phases.lua", "late", 0.1)
    others = [nasty_profile.path, third.path.rename(tmp_path / "no extension")]
    total = sum(Profile(path).info()["samples"] for path in [profile.path, *others])
    assert profile.json("info", *others)["samples"] == total
    assert sum(row["self"] for row in profile.report("process", *others)) == total
    assert profile.annotate(*others)


def test_colour_only_on_a_terminal(profile):
    for command in READERS:
        assert "\x1b[" in on_terminal(command, profile.path)
        assert "\x1b" not in on_terminal(command, profile.path, env={"NO_COLOR": "1"})
        assert "\x1b" not in run(VMSCOPE, command, profile.path).stdout


@pytest.mark.parametrize("columns", [60, 80])
def test_tables_fit_the_terminal(nasty_profile, columns):
    for command in READERS:
        text = on_terminal(command, nasty_profile.path, columns=columns, env={"NO_COLOR": "1"})
        assert max(map(width, text.splitlines())) <= columns


def test_users_text_stays_text(nasty_profile):
    assert_harmless(nasty_profile.done.stderr)
    for words in [["info"], ["report"], ["annotate", "--mixed"], ["report", "--json"],
                  ["annotate", NASTY * 2], [f"--{NASTY}"], ["info", NASTY]]:
        done = run(VMSCOPE, words[0], nasty_profile.path, *words[1:], status=None)
        assert done.stdout + done.stderr
        assert_harmless(done.stdout + done.stderr)
    spelled = r"a\x1b[2J\x07\x7f\u009b\u202e\xff漢字"
    assert spelled in run(VMSCOPE, "report", nasty_profile.path).stdout
    assert nasty_profile.report("function")[0]["file"].endswith(NASTY[:-1] + "\ufffd漢字.lua")


def test_a_full_stdout_is_an_error_and_a_closed_pipe_is_quiet(profile):
    def report_to(descriptor, **options):
        done = subprocess.run([VMSCOPE, "report", profile.path], stdout=descriptor, timeout=60,
                              stderr=subprocess.PIPE, text=True, **options)
        assert done.returncode != 0
        return done.stderr

    with open("/dev/full", "w") as full:
        assert "No space left" in report_to(full)
    reader, writer = os.pipe()
    os.close(reader)
    assert report_to(writer) == report_to(writer, restore_signals=False) == ""
    os.close(writer)


def test_view_says_what_is_missing(profile):
    done = run(VMSCOPE, "view", "missing.vmscope", status=1, env={"VMSCOPE_LUAJIT": LUAJIT})
    assert "missing.vmscope" in done.stderr
    done = run(VMSCOPE, "view", profile.path, status=1, env={"PATH": "/nowhere"})
    assert "needs LuaJIT" in done.stderr


def test_the_demo_ends_in_a_hot_trace(tmp_path):
    demo = record(tmp_path, LUAJIT, PROGRAMS / "demo.lua",
                  env={"LUA_PATH": "/usr/share/lua/5.1/?.lua;/usr/share/lua/5.1/?/init.lua;;"})
    assert sum(row["self"] for row in demo.annotate()) > demo.info()["samples"] / 25
