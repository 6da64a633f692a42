"""A slow instruction that ends its line keeps its time on that line, on every VM that has lines.

The loops of slow_lines.* wait for one line nearly all the time: 93% or more, where a
division takes 14 cycles. With 800 samples, 90% is then over three standard deviations away. That
line's last instruction has at least 10% of the time, so the loss of its samples shows.
"""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import LUAJIT, PROGRAMS, PYPY, SBCL, Profile, compile_c, expect_share, record

VMS = {"lua": [LUAJIT], "py": [PYPY], "lisp": [SBCL, "--script"], "js": ["node"]}


def run_slow_lines(folder: Path, language: str, kind: str) -> Profile:
    source = PROGRAMS / f"slow_lines.{language}"
    command = [*VMS[language], source] if language in VMS else [compile_c(source, folder / "slow")]
    return record(folder, *command, kind, 0.8)


def slow_line(language: str, kind: str) -> int:
    lines = (PROGRAMS / f"slow_lines.{language}").read_text().splitlines()
    [number] = [at for at, text in enumerate(lines, 1) if f" slow {kind}" in text]
    return number


@pytest.mark.parametrize("kind", ["divide", "load"])
@pytest.mark.parametrize("language", ["c", *VMS])
def test_a_slow_last_instruction_keeps_its_line(tmp_path: Path, language: str, kind: str) -> None:
    profile = run_slow_lines(tmp_path, language, kind)
    rows = [row for row in profile.report("line") if (row["function"] or "").startswith(kind)]
    line = slow_line(language, kind)
    own = sum(row["self_percent"] for row in rows if row["line"] == row["last_line"] == line)
    expect_share(100 * own / sum(row["self_percent"] for row in rows), 100, within=10)


def test_the_listing_and_sql_have_both_the_charge_and_the_landing(tmp_path: Path) -> None:
    profile = run_slow_lines(tmp_path, "c", "load")
    rows = profile.annotate("load")
    assert sum(row["landed"] for row in rows) == sum(row["self"] for row in rows)
    slow, after = max(zip(rows, rows[1:]), key=lambda pair: pair[0]["self"])
    assert "*4]" in slow["text"] and slow["line"] == slow_line("c", "load") != after["line"]
    assert slow["self"] - slow["uncertain"] <= after["landed"]
    with closing(sqlite3.connect(profile.path)) as database:
        assert database.execute(
            "SELECT line, offset, landed FROM vmscope_samples JOIN vmscope_stacks USING (stack)"
            " WHERE code = 'load' ORDER BY samples DESC").fetchone() == (
                slow["line"], slow["offset"], after["offset"])


def test_the_time_of_a_page_fault_stays_with_its_store(tmp_path: Path) -> None:
    profile = run_slow_lines(tmp_path, "c", "fault")
    rows = profile.annotate("fault")
    store = max(rows, key=lambda row: row["self"])
    assert store["text"].startswith("mov byte ptr") and store["line"] == slow_line("c", "fault")


def test_pypy_finds_the_instruction_of_a_field_by_its_place_in_the_code(tmp_path: Path) -> None:
    """The operation says at which offset the field lies, which the search does not look at.
    A load whose result nothing uses has none, and may stand above the next operation's spill."""
    program = "import json, difflib; t = json.dumps(list(range(300)), indent=1).split()\n" \
              "for _ in range(30): list(difflib.ndiff(t, t[::-1][:9])); json.dumps(t, indent=1)"
    profile = record(tmp_path, PYPY, "-c", program)
    checked = 0
    for code in profile.report("code", "--category", "jit", "--limit", 20):
        if not code["self"]:
            continue
        rows = [row for row in profile.json("report", "--view", f"mixed?code={code['id']}")
                if row["kind"] in ("ir", "instruction")]
        used = set(re.findall(r"[( ]([ipf]\d+)[,)]", "\n".join(row["text"] for row in rows)))
        for before, ir, instruction, after in zip(rows, rows[1:], rows[2:], rows[3:]):
            result = re.search(r"([ipf]\d+) = ", ir["text"])
            if result and result[1] not in used:
                continue
            field = re.search(r"etfield_gc.*<Field\w \S+ (\d+)", ir["text"])
            if field and ir["kind"] == after["kind"] != before["kind"] == instruction["kind"]:
                assert f"+{int(field[1]):#x}]" in instruction["text"] or field[1] == "0"
                checked += 1
    assert checked > 20
