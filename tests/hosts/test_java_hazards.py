"""A JVM runs as it does alone, whatever it does and however it is started."""

import os
import re
import signal
import sqlite3
from contextlib import closing

import pytest

from java_support import JAVA, SOURCES, classes, is_cut, jdk, of_thread, record_java, with_jni
from stacks import names, notes, percent, tallies, under
from support import BUILD, ROOT, compile_c, expect_share, expect_unharmed, record, run

__all__ = ["classes"]
SURVIVAL_SECONDS = int(os.environ.get("SURVIVAL_SECONDS", 1))
INLINE_CACHE_CHECK = 32  # bytes. A call first tries the check of the class that it last called.
WAITS = "sleep\npark\nselect\naccept\n"


@pytest.mark.parametrize("collector", ["G1", "Z"])
def test_it_survives_compiling_deoptimising_unloading_and_collecting(classes, tmp_path, collector):
    """The code cache is small, so that its addresses are soon used again."""
    options = [f"-XX:+Use{collector}GC", "-XX:ReservedCodeCacheSize=8m", "-Xlog:disable"]
    profile = record_java(tmp_path, classes, "Churn", SURVIVAL_SECONDS, options=options,
                          timeout=2 * SURVIVAL_SECONDS + 120)
    expect_unharmed(profile.done.stdout, "wrong 0, unloaded true\n")
    with closing(sqlite3.connect(profile.path)) as database:
        ran = database.execute(
            "SELECT DISTINCT thread, function FROM vmscope_samples JOIN vmscope_stacks"
            " USING (stack) WHERE function GLOB 'Churn$Copy*.applyAsLong' AND thread <> 'main'"
            " AND coalesce(offset >= ?, true)", [INLINE_CACHE_CHECK]).fetchall()
        [[gone]] = database.execute("SELECT count(died) FROM code WHERE name GLOB '*Churn$Copy*'")
    assert len(ran) > 20 and gone > 0
    assert [row for row in ran if row[1] != f"Churn${row[0]}.applyAsLong"] == []
    categories = {row["name"]: row["self_percent"] for row in profile.report("category")}
    assert categories["gc"] > 1 and categories.get("unknown", 0) <= 0.5


@pytest.fixture(scope="module")
def on_life(classes, tmp_path_factory):
    """-Xcheck:jni prints a warning for any misuse of the native interface, or a changed handler."""
    folder = tmp_path_factory.mktemp("life")
    compile_c(SOURCES / "life.c", folder / "liblife.so", "-shared", "-fPIC", *with_jni())
    return record_java(
        folder, classes, "Life", "threads", "garbage", "natives", "waits", "deep", rate=2500,
        options=["-Xcheck:jni", "-XX:+UseSerialGC", f"-Djava.library.path={folder}"])


def test_waits_last_their_time_and_the_jvm_has_no_complaint(on_life):
    expect_unharmed(on_life.done.stdout, WAITS)


def test_threads_and_methods_have_their_whole_names(on_life):
    named = of_thread(on_life, "a name of more than fifteen bytes: é𝔸")
    assert percent(named, lambda tally: "Life.größe" in names(tally)) > 50
    assert under(of_thread(on_life, "renamed to something that is long"), "Life.work")


def test_a_collection_on_the_jvms_own_thread_is_gc(on_life):
    assert percent(of_thread(on_life, "VM Thread"), lambda tally: tally.category == "gc") > 80


def test_nothing_from_the_heap_is_in_the_profile(on_life):
    assert b"-word" not in on_life.path.read_bytes()


def test_a_stack_that_is_too_deep_keeps_its_inner_frames(on_life):
    found = under(under(tallies(on_life), "Life.deep"), "Life.work")
    assert found
    assert all(tally.frames[0].cut and names(tally).count("Life.deep") > 400 for tally in found)


def test_native_and_java_frames_are_interleaved(on_life):
    found = under(under(tallies(on_life), "Life.callBack"), "Life.work")
    wanted = ["Life.main", "Life.natives", "Life.callBack", "Java_Life_callBack", "Life.work"]
    assert percent(found, lambda tally: names(tally)[:5] == wanted and not is_cut(tally)) > 99


def test_java_frames_are_found_beyond_native_code_that_cannot_be_unwound(on_life):
    found = under(tallies(on_life), "count_down")
    wanted = ["Life.main", "Life.natives", "Life.withoutTables"]
    assert percent(found, lambda tally: names(tally)[:3] == wanted) > 99


def test_in_wall_mode_waits_last_and_have_their_java_stacks(classes, tmp_path):
    profile = record_java(tmp_path, classes, "Life", "waits", rate=1000, flags=["--mode", "wall"])
    expect_unharmed(profile.done.stdout, WAITS)
    found = tallies(profile)
    assert percent(under(found, "Life.nap"), lambda tally: names(tally)[0] == "Life.main") > 99
    assert percent(under(found, "Life.waits"), is_cut) < 5
    assert percent(found, lambda tally: tally.category == "gc") < 1  # its threads only wait


def test_options_threads_and_children_are_as_without_us(classes, tmp_path):
    """The flags say how code is generated. An agent among the options would stop the archive."""
    options = ["-XX:+PrintFlagsFinal", "-XX:-UseDynamicNumberOfCompilerThreads",
               "-XX:ArchiveClassesAtExit=life.jsa", "-Xlog:disable"]
    jar = tmp_path / "life.jar"
    run("jar", "-J-XX:TieredStopAtLevel=1", "cf", jar, "-C", classes, ".")
    alone = run(*JAVA, *options, "-cp", jar, "Life", "surroundings", cwd=tmp_path)
    (tmp_path / "life.jsa").unlink()
    profile = record_java(tmp_path, jar, "Life", "surroundings", options=options, rate=1000)
    assert (tmp_path / "life.jsa").exists()

    def output(done):
        return re.sub(r"SharedBaseAddress.*|(?m:^)vmscope: .*\n", "", done.stdout + done.stderr)
    expect_unharmed(output(profile.done), output(alone))
    assert under(tallies(profile), "Life.step"), "the child is profiled too"


@pytest.mark.parametrize("way, status", [
    ("exit", 3), ("halt", 3), ("TERM", 128 + signal.SIGTERM), ("KILL", None)])
def test_however_it_ends_its_methods_have_names(classes, tmp_path, way, status):
    found = tallies(record_java(tmp_path, classes, "Life", "work", way, rate=1000, status=status))
    # Its first reading of the clock loads many classes.
    working = [tally for tally in under(found, "Life.work") if "Life.cpu" not in names(tally)]
    expect_share(percent(working, lambda tally: names(tally)[-1] == "Life.step"), 100, within=10)
    expect_share(percent(found, lambda tally: tally.category == "unknown"), 0, within=2)


@pytest.mark.parametrize("way", [
    "linked", "linked at a fixed address", "opened", "opened with the agent"])
def test_a_jvm_in_another_program(classes, tmp_path, way):
    """A program at a fixed address gives a function that it imports an address of its own."""
    library = jdk() / "lib/server/libjvm.so"
    with_jvm = ["-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}"]
    program = compile_c(SOURCES / "embedder.c", tmp_path / "embedder", f"-I{ROOT}", *with_jni(),
                        *(["-DLINKED", *with_jvm] if "linked" in way else []),
                        *(["-fno-pic", "-no-pie"] if "fixed" in way else []))
    if way == "opened":
        library = compile_c(SOURCES / "slow_start.c", tmp_path / "libslow.so", "-shared", "-fPIC",
                            *with_jvm)
    option = f"-agentpath:{BUILD.resolve()}/lib/vmscope/jvm-agent.so"
    profile = record(tmp_path, program, library, f"-Djava.class.path={classes}",
                     env={"JAVA_TOOL_OPTIONS": option} if "agent" in way else {})
    found = under(tallies(profile), "Life.work")
    assert percent(found, lambda tally: "main" in names(tally) and not is_cut(tally)) > 95
    assert (option in notes(profile)) == (way == "opened")
    stepping = under(found, "Life.step")
    assert way == "opened" or percent(stepping, lambda tally: tally.frames[-1].code) > 95
    assert stepping
