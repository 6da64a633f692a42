"""Where announced code and its lines lie: entries that overlap, and line tables that are shifted.

In tests/programs/announcer.c, a slot's code has 16 bytes, and its loop lies in bytes 9 to 13.
"""

from pathlib import Path

import pytest
from stacks import notes
from support import expect_share, record, run
from test_code_maps import announce, shares


@pytest.mark.parametrize("way, parts", [
    ("map", ["14,16"]), ("map", ["-12,16"]), ("map", ["4,5"]), ("dump", ["14,16", "0,4"]),
    ("ijit", ["14,16", "0,4"])], ids=["end", "start", "middle", "jitdump", "ijit"])
def test_code_keeps_the_part_that_is_not_overlapped(tmp_path: Path, way: str,
                                                    parts: list[str]) -> None:
    profile = announce(tmp_path, f"{way},1,earlier", *(f"claim,{way},{part}" for part in parts),
                       "run,1,50")
    assert shares(profile)["earlier"] > 95
    assert parts != ["14,16"] or "has no times" not in notes(profile)


@pytest.mark.parametrize("way", ["map", "dump"])
def test_the_part_that_is_overlapped_changes_its_name(tmp_path: Path, way: str) -> None:
    profile = announce(tmp_path, f"{way},1,earlier", "run,1,250", "sleep,250", f"claim,{way},9,5",
                       "sleep,250", "run,1,250")
    expect_share(shares(profile), {"earlier": 50, "later": 50}, within=10)


@pytest.mark.parametrize("way, part", [("map", "0,4"), ("dump", "14,16"), ("ijit", "0,4")])
def test_memory_that_is_used_again_keeps_no_old_name(tmp_path: Path, way: str, part: str) -> None:
    profile = announce(tmp_path, f"{way},1,earlier", "sleep,250", "set,frames", "write,1",
                       f"claim,{way},{part}", "sleep,250", "run,1,50")
    assert profile.share("code", "earlier") == 0 and profile.share("category", "unknown") > 50


@pytest.mark.parametrize("shifts", [[64, 0], [0, 64]], ids=str)
def test_lines_are_right_whether_or_not_they_are_shifted(tmp_path: Path, shifts: list[int]) -> None:
    steps = [step for slot, shift in enumerate(shifts) for step in (
        f"lines,{slot},loops.txt,{shift}", f"dump,{slot},loop{slot}", f"run,{slot},30")]
    rows = announce(tmp_path, *steps).report("line", "--category", "jit")
    assert sum(row["self"] for row in rows if row["line"] == 2) > 0.95 * sum(
        row["self"] for row in rows) > 0


def test_a_line_table_of_the_wrong_size_loses_nothing(tmp_path: Path) -> None:
    steps = [step for slot, error in enumerate([5, -30]) for step in (
        f"set,miscount,{error}", f"lines,{slot},loops.txt", f"dump,{slot},loop{slot}")]
    profile = announce(tmp_path, *steps, "run,1,50")
    assert list(shares(profile)) == ["loop1"] and profile.report("line")[0]["line"] == 2


LOOPS = """static volatile long sink;
static void work(void) {
  for (long i = 0; i < 90000000; i++) sink = i;
  sink += 1; sink *= 3; sink ^= 5; sink -= 7; sink += 2; sink *= 5; sink ^= 9; sink -= 4;
  for (long i = 0; i < 30000000; i++) sink = i;
  sink += 3; sink *= 7; sink ^= 6; sink -= 8; sink += 4; sink *= 9; sink ^= 3; sink -= 2;
}
int main(void) { work(); return 0; }
"""


def test_llvms_loops_are_on_their_own_lines(tmp_path: Path) -> None:
    (tmp_path / "loops.c").write_text(LOOPS)
    run("clang", "-g", "-S", "-emit-llvm", "loops.c", cwd=tmp_path)
    profile = record(tmp_path, "lli", "--jit-kind=mcjit", "loops.ll", cwd=tmp_path,
                     flags=("--rate", 4000), env={"JITDUMPDIR": str(tmp_path)})
    rows = profile.report("line", "--category", "jit")
    assert {row["line"] for row in rows[:2]} == {3, 5}
    assert rows[0]["self"] + rows[1]["self"] > 0.98 * sum(row["self"] for row in rows)
