"""Names, lines and bytes of real processes' code are right, or else absent.

The workloads spend a fixed CPU time in one place, so shares are checked to within 15 points.
"""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import (LUAJIT, PROGRAMS, VMSCOPE, WITH_RECORDER, Profile, compile_c, expect_share,
                     record, run)

SOURCE = PROGRAMS / "symbols_library.c"


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compile_c("symbols_host.c", tmp_path_factory.mktemp("host") / "host", *WITH_RECORDER)


def library(path, *flags, source=SOURCE):
    return compile_c(source, path, "-shared", "-fPIC", "-fno-toplevel-reorder", *flags)


def work_in(directory, host, path):
    return record(directory, host, "load", path, "work", 300)


def address_of(path, name):
    lines = run("nm", path).stdout.splitlines()
    return next(int(line.split()[0], 16) for line in lines if line.endswith(f" {name}"))


def names(profile):
    return {row["name"] for row in profile.report("code")}


def expect_code(profile, **expected):
    expect_share({name: profile.share("code", name) for name in expected}, expected, within=15)


def assert_hot_line(profile):
    hottest = profile.report("line")[0]
    assert (hottest["file"], hottest["line"]) == (str(SOURCE), line_of("the hot line"))
    assert profile.share("code", "hot") > 85
    assert profile.share("function", "divide") > 85


def test_libraries_loaded_in_turn_at_one_address_keep_their_samples(tmp_path, host):
    first, second = (library(tmp_path / f"lib{name}.so", f"-DHOT=hot_{name}") for name in "ab")
    turn = ["load", first, "work", 200, "unload", "load", second, "work", 100, "unload"]
    profile = record(tmp_path, host, *turn * 3)
    assert len(set(profile.done.stdout.split()[2:])) == 1, "they did not share an address"
    expect_code(profile, hot_a=67, hot_b=33)


@pytest.mark.parametrize("flags", [
    ["-fuse-ld=bfd"], ["-fuse-ld=lld"], ["-Wl,-Ttext-segment=0x7000000"],
    ["-Wl,--build-id=none"], ["-gdwarf-4"], ["-gz"], ["-flto", "-ftoplevel-reorder"]], ids=" ".join)
def test_every_way_to_link_gives_one_answer(tmp_path, host, flags):
    profile = work_in(tmp_path, host, library(tmp_path / "libhot.so", *flags))
    assert_hot_line(profile)
    assert any(row["text"].startswith("divsd") for row in profile.annotate("hot"))


def test_clang_gives_the_same_answer(tmp_path, host):
    run("clang", "-O2", "-g", "-shared", "-fPIC", SOURCE, "-o", tmp_path / "libhot.so")
    assert_hot_line(work_in(tmp_path, host, tmp_path / "libhot.so"))


def test_stacks_have_inlined_calls_and_callers_lines(tmp_path, host):
    profile = work_in(tmp_path, host, library(tmp_path / "libhot.so"))
    with closing(sqlite3.connect(profile.path)) as database:
        frames = database.execute("""
            WITH RECURSIVE walk(stack) AS (
              SELECT * FROM (SELECT stack FROM vmscope_samples ORDER BY samples DESC LIMIT 1)
              UNION ALL SELECT caller FROM walk JOIN vmscope_stacks USING (stack))
            SELECT function, line, inlined FROM walk JOIN vmscope_stacks USING (stack)
            ORDER BY stack DESC LIMIT 3""").fetchall()
    assert frames == [("divide", line_of("the hot line"), 1),
                      ("hot", line_of("the inlined call"), 0),
                      ("work", line_of("before(HOT"), 0)]
    assert any(row["text"].endswith(" before@plt") for row in profile.annotate("work"))


def test_a_stripped_static_function_is_library_plus_offset(tmp_path, host):
    path = library(tmp_path / "libhot.so")
    address = address_of(path, "hot")
    assert address_of(path, "before") < address
    run("strip", path)
    profile = work_in(tmp_path, host, path)
    assert profile.share("code", f"libhot.so+{address:#x}") > 85


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("matches", [True, False])
def test_a_separate_debug_file_is_used_only_if_it_matches(tmp_path, host, build_id, matches):
    flag = f"-Wl,--build-id={build_id}"
    path, debug = library(tmp_path / "libhot.so", flag), tmp_path / ".debug" / "libhot.debug"
    debug.parent.mkdir()
    run("objcopy", "--only-keep-debug", path, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
    if not matches:
        library(debug, flag, "-DHOT=impostor")
    profile = work_in(tmp_path, host, path)
    if matches:
        assert_hot_line(profile)
    else:
        assert profile.report("code")[0]["name"].startswith("libhot.so+0x")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("how", ["replaced", "removed", "overwritten"])
def test_a_library_that_changes_on_disk_has_the_right_names_or_none(tmp_path, host, how, build_id):
    flag = f"-Wl,--build-id={build_id}"
    path = library(tmp_path / "libhot.so", flag)
    other = library(tmp_path / "other.so", flag, "-DHOT=impostor", "-O1")
    steps = {"replaced": ["move", other, path, "work", 200],
             "removed": ["move", path, tmp_path / "away", "work", 200],
             "overwritten": ["work", 200, "unload", "copy", other, path]}
    profile = record(tmp_path, host, "load", path, *steps[how])
    assert profile.share("library", "libhot.so") > 85
    assert "impostor" not in names(profile)
    if "hot" not in names(profile):
        done = run(VMSCOPE, "report", profile.path)
        assert "libhot.so has no names" in done.stdout + done.stderr


def test_a_relative_path_is_found_after_chdir(tmp_path, host):
    library(tmp_path / "libhot.so")
    assert_hot_line(record(tmp_path, host, "chdir", tmp_path, "load", "./libhot.so", "chdir", "/",
                           "work", 600))


def test_source_that_is_newer_than_the_library_is_left_out(tmp_path, host):
    source = shutil.copy(SOURCE, tmp_path / "hot.c")
    path = library(tmp_path / "libhot.so", source=source)
    assert b"the hot line" in work_in(tmp_path, host, path).path.read_bytes()
    os.utime(source, (0, path.stat().st_mtime + 10))
    profile = work_in(tmp_path, host, path)
    assert b"the hot line" not in profile.path.read_bytes()
    assert line_of("the hot line") in [row["line"] for row in profile.annotate("hot")]


def test_reused_and_moved_code_keeps_its_name_and_bytes(tmp_path, host):
    profile = record(tmp_path, host, "generate", "early", "A", 200, "generate", "late", "B", 100)
    assert profile.share("category", "unknown") == 0
    for name, instruction in ("early", "mov al, 0x41"), ("late", "mov al, 0x42"):
        assert instruction in [row["text"].partition("  ;")[0] for row in profile.annotate(name)]
    expect_code(profile, early=67, late=33)


def test_the_vdso_has_its_bytes(tmp_path):
    profile = record(tmp_path, LUAJIT, "-e", """
        local ffi = require "ffi"
        ffi.cdef "int clock_gettime(int clock, long *time);"
        local time = ffi.new "long[2]"
        while os.clock() < 0.3 do
          for _ = 1, 1e5 do ffi.C.clock_gettime(5, time) end -- coarse, so never a system call
        end""")
    with closing(sqlite3.connect(profile.path)) as database:
        name, = database.execute("""
            SELECT code FROM vmscope_samples JOIN vmscope_stacks USING (stack)
            WHERE library GLOB '*vdso*' AND category = 'native' ORDER BY samples DESC""").fetchone()
        problem = database.execute("SELECT text FROM vmscope_notes WHERE text GLOB '*vdso*'")
        assert problem.fetchall() == []
        assert database.execute("""
            SELECT count(*) FROM code JOIN library ON library.id = library
            JOIN code_version ON code = code.id
            WHERE library.name GLOB '*vdso*' AND code.name = ?""", [name]).fetchone() == (1,)


def test_a_copy_needs_neither_script_nor_libraries(tmp_path):
    origin = tmp_path / "origin"
    origin.mkdir()
    library(origin / "libhot.so", source=shutil.copy(SOURCE, origin / "hot.c"))
    (origin / "main.lua").write_text("""
        local ffi = require "ffi"
        ffi.cdef "double work(long rounds);"
        local hot, x = ffi.load(arg[1]), 0
        while os.clock() < 0.5 do
          for i = 1, 1e6 do x = x / 1.0001 + i end
          hot.work(10000)
        end""")
    profile = record(origin, shutil.copy(LUAJIT, origin), origin / "main.lua", origin / "libhot.so")

    def listings(profile):
        return [run(VMSCOPE, "annotate", profile.path, *name).stdout for name in ([], ["hot"])]

    before = listings(profile), profile.report("line")
    copy = Profile(shutil.copy(profile.path, tmp_path / "a copy é.vmscope"))
    shutil.rmtree(origin)
    assert (listings(copy), copy.report("line")) == before
    assert "x / 1.0001 + i" in before[0][0] and "the hot line" in before[0][1]
