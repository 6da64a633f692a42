"""jitdumps, perf maps and Intel's API, tidy or not. tests/programs/announcer.c explains the steps.

Loops run for fixed CPU times, so shares are checked to within 8 points.
"""

from pathlib import Path

import pytest
from native import program
from servers import IS_ROOT
from stacks import names, notes, percent, tallies, under
from support import ROOT, expect_enough, expect_share, record

each_way = pytest.mark.parametrize("way", ["map", "dump", "ijit"])


def announce(folder, *steps, before=()):
    profile = record(folder, *before, program("announcer.c", f"-I{ROOT}"), *steps, "pid",
                     flags=("--rate", 4000), cwd=folder)
    Path(f"/tmp/perf-{profile.done.stdout.split()[-1]}.map").unlink(missing_ok=True)
    return profile


def shares(profile):
    rows = profile.report("code", "--category", "jit")
    total = sum(row["self"] for row in rows)
    expect_enough(total, 101)
    return {row["name"]: 100 * row["self"] / total for row in rows if row["self"]}


def expect_code(profile, **expected):
    expect_share(shares(profile), expected, within=8)


def serial_of(profile, name):
    [text] = [row["text"] for row in profile.annotate(name) if row["text"].startswith("mov eax")]
    return int(text.split()[-1], 16)


@each_way
def test_code_gets_its_name_share_and_listing(tmp_path, way):
    profile = announce(tmp_path, f"{way},0,first", f"{way},1,second", "run,0,150", "run,1,50")
    assert (serial_of(profile, "first"), serial_of(profile, "second")) == (1, 2)
    assert profile.share("category", "unknown") == 0
    expect_code(profile, first=75, second=25)


@each_way
def test_an_address_that_is_used_again_keeps_both_names(tmp_path, way):
    profile = announce(tmp_path, f"{way},0,early", "run,0,150", "sleep,250",
                       f"{way},0,late", "sleep,250", "run,0,50")
    assert (serial_of(profile, "early"), serial_of(profile, "late")) == (1, 2)
    assert ("has no times" in notes(profile)) == (way == "map")
    expect_code(profile, early=75, late=25)


@pytest.mark.parametrize("way", ["map", "dump"])
@pytest.mark.parametrize("preparation", ["sleep,400", "set,buffered"], ids=["late", "buffered"])
def test_a_file_that_comes_late_or_is_not_flushed_is_read(tmp_path, way, preparation):
    assert list(shares(announce(tmp_path, preparation, f"{way},0,loop", "run,0,100"))) == ["loop"]


def test_a_jitdump_gives_lines_and_follows_a_move(tmp_path):
    (tmp_path / "loops.txt").write_text("enter\nspin\nleave\n")
    profile = announce(tmp_path, f"lines,0,{tmp_path}/loops.txt", "dump,0,loop", "run,0,50",
                       "move,0,1", "dump,0,other", "run,1,100", "run,0,50")
    assert profile.report("line")[0]["name"] == "loops.txt:2"
    expect_code(profile, loop=75, other=25)


@pytest.mark.parametrize("frames", [True, False], ids=["kept", "omitted"])
def test_stacks_come_through_with_or_without_frame_pointers(tmp_path, frames):
    profile = announce(tmp_path, *["set,frames"] * (not frames), "many,dump,9,9", "dump,0,leaf",
                       "call,0,300")
    found = under(tallies(profile), "leaf")
    assert percent(found, lambda tally: names(tally)[-3:] == ["run_loop", "caller", "leaf"]) == 100


@pytest.mark.parametrize("text, name", [
    ("0x%0 0x10 prefixed\n", "prefixed"), ("%0 10 windows\r\n", "windows"),
    ("\n  %0\t10  two  words \n", "two  words"), ("%0 10 caf\udce9 \x1b[2J\n", "caf\ufffd \x1b[2J"),
    ("%0 10 old\n%0 10 new\n", "new"), ("\ufeff%0 10 marked\n", "marked")],
    ids=["0x", "crlf", "spaces", "bytes", "repeated", "bom"])
def test_an_untidy_perf_map_gives_the_right_name(tmp_path, text, name):
    assert list(shares(announce(tmp_path, "write,0", f"text,{text}", "run,0,60"))) == [name]


def test_a_line_that_is_written_in_two_parts_is_read_whole(tmp_path):
    profile = announce(tmp_path, "write,0", "text,%0 10 ha", "sleep,300", "text,lves\n", "run,0,60")
    assert list(shares(profile)) == ["halves"] and "record" not in notes(profile)


@pytest.mark.parametrize("steps, cause", [
    (["text,nonsense\n", "map,0,loop"], "damaged were skipped: 1 in /tmp/perf-"),
    (["text,%1 ffffffff huge\n", "map,0,loop"], "more than 8 MB"),
    (["map,0,loop", "text,%1 1"], "ends in half a record"),
    (["dump,0,loop", "record,0,500"], "ends in half a record"),
    (["dump,0,loop", "record,0,3"], "could not be read past byte"),
    (["dump,1,other", "record,0,16", "dump,0,loop"], "damaged were skipped"),
    (["set,clock,999000000000000", "dump,0,old", "dump,0,loop", "sleep,200"],
     "not CLOCK_MONOTONIC")],
    ids=lambda value: value if isinstance(value, str) else "")
def test_a_fault_is_named_and_the_rest_is_read(tmp_path, steps, cause):
    profile = announce(tmp_path, *steps, "run,0,60")
    assert list(shares(profile)) == ["loop"]
    assert cause in notes(profile)


def test_a_jitdump_with_the_inner_pid_of_a_namespace_is_found(tmp_path):
    assert list(shares(announce(tmp_path, "set,pid,1", "dump,0,loop", "run,0,60"))) == ["loop"]


def planted(commands):
    """Runs the program in a shell's process, once that has prepared the file $map."""
    return "sh", "-c", f'map=/tmp/perf-$$.map; {commands}; exec "$@"', "sh"


def test_a_map_left_over_from_an_earlier_process_is_ignored(tmp_path):
    profile = announce(tmp_path, "map,0,own", "write,1", "run,0,60", "run,1,60",
                       before=planted('echo "1000 7fffff stale" > $map; touch -d yesterday $map'))
    assert list(shares(profile)) == ["own"] and "left over" in notes(profile)


@pytest.mark.parametrize("commands, cause", [
    ("touch target; ln -s $PWD/target $map", "symbolic link"),
    *[("touch $map; chown 65534 $map", "owned by another user")] * IS_ROOT],
    ids=lambda text: text[:9])
def test_a_map_that_is_not_the_users_own_is_not_trusted(tmp_path, commands, cause):
    profile = announce(tmp_path, "write,0", "shell,echo 1000 10 forged >> /tmp/perf-$PPID.map",
                       "run,0,200", before=planted(commands))
    assert cause in notes(profile) and b"forged\0" not in profile.path.read_bytes()
    assert profile.share("category", "unknown") > 50


@each_way
def test_a_forked_child_knows_its_parents_code(tmp_path, way):
    profile = announce(tmp_path, f"{way},0,inherited", "run,0,150", "fork", "run,0,150")
    for process in profile.report("process"):
        assert profile.report("code", "--process", process["pid"])[0]["name"] == "inherited"
    Path(f"/tmp/perf-{min(row['pid'] for row in profile.report('process'))}.map").unlink(True)


@pytest.mark.parametrize("event", ["", ",21"], ids=["first form", "second form"])
def test_intels_api_gives_lines(tmp_path, event):
    profile = announce(tmp_path, f"ijit,0,loop{event}", "nonsense", "run,0,100")
    assert profile.report("line")[0]["name"] == "loops.txt:2"


def test_intels_api_gives_inlined_methods_updates_and_unloads(tmp_path):
    profile = announce(tmp_path, "ijit,0,outer", "inline,0", "run,0,100", "ijit,1,patched",
                       "update,1", "run,1,50", "ijit,2,gone", "unload,2", "run,2,50")
    assert percent(under(tallies(profile), "inner"),
                   lambda tally: names(tally)[-3:] == ["outer", "middle", "inner"]) == 100
    assert serial_of(profile, "patched") == 3
    expect_code(profile, outer=67, patched=33)


@each_way
def test_the_last_of_many_loads_is_known(tmp_path, way):
    profile = announce(tmp_path, f"many,{way},30000,30000", "run,30007,400")
    assert list(shares(profile)) == ["function_29999"]
    assert profile.info()["lost_records"] == 0
