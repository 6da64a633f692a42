"""Whichever JDK is on PATH, with no flag from the user: shares, stacks and listings."""

import re

import pytest

from java_support import JAVA, JAVAC, SOURCES, is_cut, jdk_release, of_thread, record_java, sources
from stacks import guest_frames, line_of, names, percent, tallies, under, view
from support import (VMSCOPE, as_shares, expect_enough, expect_share, record, run)

SHARES = (SOURCES / "Shares.java").read_text()


@pytest.fixture(scope="module")
def on_javac(tmp_path_factory):
    """The compiler is a real program, and what it compiles is for the other tests."""
    folder = tmp_path_factory.mktemp("javac")
    return record(folder, *JAVAC, "-d", folder, *sources("Shares", "Ladder", "Handles", "Fibers"),
                  flags=("--rate", 2000))


@pytest.fixture(scope="module")
def on_shares(on_javac, tmp_path_factory):
    """Which tiers a method gets depends on how far the compiler threads are behind. With -Xbatch
    the program waits for them, so the tests that look at its code find the same in every run."""
    return record_java(tmp_path_factory.mktemp("shares"), on_javac.path.parent, "Shares", 1.5,
                       options=["-Xbatch", "-Xlog:jit+compilation=debug:compiled.log",
                                "-XX:CompileCommand=exclude,Shares::interpreted"])


def test_javac_is_known_and_its_stacks_are_whole(on_javac):
    found, info = tallies(on_javac), on_javac.info()
    assert (info["vm"], info["java"]) == ("HotSpot", str(jdk_release()))
    assert percent(found, lambda tally: tally.category == "unknown") <= 0.5
    assert percent(found, is_cut) <= 1
    parsing = under(found, "com.sun.tools.javac.main.JavaCompiler.attribute")
    assert percent(parsing, lambda tally: names(tally)[0] == "com.sun.tools.javac.Main.main") > 99
    compiling = [tally for tally in found if re.match("C[12] CompilerThre", tally.thread)]
    assert percent(compiling, lambda tally: tally.category in ("compiler", "system")) > 95
    assert not any(tally.category == "compiler" for tally in of_thread(on_javac, "main"))


def test_the_agents_time_is_in_the_cost(tmp_path):
    """At this rate, the agent takes most of the JVM's time that is not the program's."""
    profile = record(tmp_path, "bash", "-c", 'java "$@" && times', "bash", *JAVA[1:], "-Xcomp",
                     "-XX:TieredStopAtLevel=1", "-version", flags=("--rate", 1))
    used = sum(map(float, re.findall(r"m([.\d]+)s", profile.done.stdout.splitlines()[-1])))
    found = run("sqlite3", profile.path, "SELECT cpu, cost FROM process ORDER BY cpu DESC LIMIT 1")
    cpu, cost = (int(number) / 1e9 for number in found.stdout.split("|"))
    assert cost > (used - cpu) / 3


def test_methods_have_the_shares_of_their_own_clocks(on_shares):
    """With 12,000 samples, 1.5 points are over three standard deviations."""
    clocks = {name: int(time) for name, time in map(str.split, on_shares.done.stdout.splitlines())}
    call = line_of(SHARES, "the timed call")
    timed = [tally for tally in tallies(on_shares)
             if ("Shares.main", call) in [(frame.function, frame.line) for frame in tally.frames]]
    seconds = {name: sum(tally.seconds for tally in timed if names(tally)[-1] == name)
               for name in clocks}
    assert percent(timed, lambda tally: names(tally)[-1] in clocks) > 97
    expect_enough(sum(tally.samples for tally in timed), 12000)
    expect_share(as_shares(seconds), as_shares(clocks), within=1.5)


def test_an_inlined_method_has_its_callers_and_its_lines(on_shares):
    found = under(tallies(on_shares), "Shares.inlined")
    line = line_of(SHARES, "the inlined line")

    def is_right(tally):
        caller, callee = tally.frames[-2:]
        return (names(tally) == ["Shares.main", "Shares.phase", "Shares.outer", "Shares.inlined"]
                and caller.line == line_of(SHARES, "the inlined call")
                and callee.line in (line - 1, line) and callee.code.startswith("C2: ")
                and callee.code == caller.code and callee.file == "Shares.java")
    assert percent(found, is_right) > 80  # the rest ran before C2 had compiled it


def test_an_interpreted_method_has_its_lines_and_the_handlers_of_its_bytecodes(on_shares):
    found = under(tallies(on_shares), "Shares.interpreted")
    line = line_of(SHARES, "the interpreted line")
    assert percent(found, lambda tally: tally.category == "interpreter") > 80  # the rest: runtime
    assert percent(found, lambda tally: guest_frames(tally)[-1].line in (line - 1, line)) > 95
    for bytecode, its_line in ("ldiv", line), ("iinc", line - 1):
        handler = f"interpreter: {bytecode}"
        in_handler = [tally for tally in found if tally.frames[-1].code == handler]
        # A handler ends by stepping to the next bytecode, which after these is on the same line.
        assert {tally.frames[-2].line for tally in in_handler} == {its_line}


def test_a_listing_has_a_prolog_source_and_bytecodes(on_javac, on_shares):
    rows = on_shares.json("report", "--view", "mixed?code=Shares.heavy", "--source-path", SOURCES)
    texts = {kind: [row["text"] for row in rows if row["kind"] == kind]
             for kind in ("region", "source", "bytecode", "instruction")}
    assert texts["region"][0].startswith("prolog")
    assert any("the heavy line" in text for text in texts["source"])
    listed = run("javap", "-c", "-cp", on_javac.path.parent, "Shares").stdout
    bytecodes = {text.removeprefix("  bc  ") for text in texts["bytecode"]}
    assert bytecodes and bytecodes <= set(re.findall(r"\d+: \w+", listed))
    hottest = max(rows, key=lambda row: row["self"] if row["kind"] == "instruction" else -1)
    assert hottest["file"] == "Shares.java"
    assert hottest["line"] - line_of(SHARES, "the heavy line") in (-1, 0)


def test_tiers_are_grouped_under_their_method(on_shares):
    pieces = [row["name"] for row in view(on_shares, "code-at?function=Shares.heavy")]
    assert any(re.fullmatch(r"C2: Shares\.\w+ \((OSR, )?#\d+\)", name) for name in pieces)
    assert [row["name"] for row in on_shares.report("function")].count("Shares.heavy") == 1
    tiers = run("sqlite3", on_shares.path, "SELECT code.name FROM code JOIN function ON function ="
                " function.id WHERE function.name = 'Shares.heavy'").stdout
    logged = {tier: number for number, tier in re.findall(
        r"(\d+) +b +(\d) +Shares::heavy", on_shares.path.with_name("compiled.log").read_text())}
    assert sorted(tiers.splitlines()) == [f"C1 tier 3: Shares.heavy (#{logged['3']})",
                                          f"C2: Shares.heavy (#{logged['4']})"]


@pytest.mark.parametrize("text, is_shown", [
    (SHARES, True), (SHARES.replace("\n", "\r\n"), True), ("// one more line\n" + SHARES, False),
    (SHARES.split("\n", 3)[3], False), ("int other() { return 1; }\n" * 200, False)],
    ids=["same", "CRLF", "down", "up", "other"])
def test_source_is_shown_only_if_it_fits(on_shares, tmp_path, text, is_shown):
    (tmp_path / "Shares.java").write_bytes(text.encode())
    shown = run(VMSCOPE, "report", on_shares.path, "--source-path", tmp_path, "--by=line").stdout
    assert ("the heavy line" in shown or "i < rounds" in shown) == is_shown
    assert ("differs from what ran" in shown) != is_shown


def matching(tally, pattern):
    return [name for name in names(tally) if re.fullmatch(pattern, name or "")]


def excluding(*rungs):
    return [f"-XX:CompileCommand=exclude,Ladder*::rung{rung}" for rung in rungs]


@pytest.mark.parametrize("options", [
    excluding(2, 5, 7), [*excluding(4, 8), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"],
    ["-XX:+UseZGC"]], ids=["C2", "C1", "ZGC"])
def test_no_stack_skips_or_repeats_a_call(on_javac, tmp_path, options):
    profile = record_java(tmp_path, on_javac.path.parent, "Ladder", 1,
                          options=["-XX:CompileCommand=dontinline,Ladder*::rung*", *options])
    found = [tally for tally in of_thread(profile, "main")
             if is_cut(tally) or "Ladder.rung1" in names(tally)]

    def is_wrong(tally):
        rungs = [int(name[-1]) for name in matching(tally, r"Ladder.*\.rung\d")]
        return not is_cut(tally) and (rungs != list(range(1, len(rungs) + 1))
                                      or names(tally)[0] != "Ladder.main")
    assert percent(found, is_wrong) < 0.1
    assert under(found, "Ladder.rung8")
    expect_share(percent(found, is_cut), 0, within=1)


def test_a_method_handles_wrappers_have_their_own_names_and_callers(on_javac, tmp_path):
    """Without inlining, every call goes through both wrappers."""
    profile = record_java(tmp_path, on_javac.path.parent, "Handles",
                          options=["-XX:+UseZGC", "-XX:-TieredCompilation", "-Xbatch",
                                   "-XX:-Inline"])
    found = [tally for tally in of_thread(profile, "main")
             if (tally.frames[-1].code or "").startswith("wrapper: java.lang.invoke.MethodHandle.")]

    def calls(tally):
        return " ".join(name.rpartition(".")[2] for name in names(tally))
    wanted = {"main call invokeExact_MT invokeBasic",
              "main call invokeExact_MT invokeStatic linkToStatic"}
    assert wanted <= set(map(calls, found))
    expect_share(percent(found, lambda tally: calls(tally) in wanted and not is_cut(tally)), 100,
                 within=3)


def test_a_virtual_thread_has_its_whole_stack(on_javac, tmp_path):
    """Before Java 21 the program uses plain threads."""
    profile = record_java(tmp_path, on_javac.path.parent, "Fibers")
    found = under(tallies(profile), "Fibers.work")
    calls = ["start", *["descend", "pass"] * 30, "descend", "work"]
    wanted = [f"Fibers.{name}" for name in calls]
    assert percent(found, lambda tally: not is_cut(tally)
                   and matching(tally, r"Fibers\.\w+") == wanted) > 99
    told = [tally for tally in tallies(profile) if any(
        re.search("VTMS_vthread_(un)?mount", frame.function or "") for frame in tally.frames)]
    assert told == [], "the JVM works at each yield for an agent that does not listen"


@pytest.mark.skipif(jdk_release() < 22, reason="foreign functions came with Java 22")
def test_a_stack_goes_on_through_calls_to_and_from_a_foreign_function(tmp_path):
    run(*JAVAC, "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, *sources("Foreign"))
    profile = record_java(tmp_path, tmp_path, "Foreign",
                          options=["--enable-native-access=ALL-UNNAMED"])
    found = under(tallies(profile), "Foreign.compare")
    wanted = ["Foreign.main", "Foreign.sort", "qsort", "Foreign.compare"]
    assert percent(found, lambda tally: wanted == list(dict.fromkeys(
        name.removesuffix("_r") for name in matching(tally, r"Foreign\.\w+|qsort(_r)?")))) > 99
    expect_share(percent(of_thread(profile, "main"), is_cut), 0, within=2)
