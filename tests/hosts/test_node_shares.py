"""Whichever Node is on PATH, with no flag from the user."""

from pathlib import Path

import pytest
from stacks import line_of, names, notes, percent, tallies, under
from support import PROGRAMS, record, run
from switches import assert_library_is_named, assert_no_files_left, expect_shares_of_own_clocks


@pytest.fixture(scope="module")
def on_node(tmp_path_factory):
    """The optimiser is held back, or `recursive` would leave its first tiers within a sample."""
    folder = tmp_path_factory.mktemp("node")
    return record(folder, "node", "--concurrent-recompilation-delay=30", PROGRAMS / "shares.js", 3,
                  flags=("--rate", 10000), cwd=folder)


def test_nodes_functions_have_the_shares_of_their_own_clocks(on_node):
    assert percent(under(tallies(on_node), "arithmetic"),
                   lambda tally: "(top level)" in names(tally)) > 99
    expect_shares_of_own_clocks(on_node)


def test_the_parser_that_comes_with_node(tmp_path: Path) -> None:
    profile = record(tmp_path, "node", "--expose-internals", "-e", """
        const acorn = require("internal/deps/acorn/acorn/dist/acorn");
        const text = process.binding("natives").fs;
        for (let i = 0; i < 30; i++) acorn.parse(text, {ecmaVersion: "latest"});""",
                     flags=("--rate", 4000))
    assert_library_is_named(profile, "pp")


def test_a_switch_of_ours_that_is_overruled_has_a_note(tmp_path: Path) -> None:
    assert "has announced none" in notes(record(
        tmp_path, "node", "--no-perf-prof", "-e",
        "for (const start = process.cpuUsage(); process.cpuUsage(start).user < 15e4;);"))


@pytest.mark.parametrize("is_replaced", [False, True])
def test_source_is_not_shown_once_replaced_even_under_an_old_date(tmp_path, is_replaced):
    (tmp_path / "app.js").write_text(f"""
        function spin() {{ let x = 1; for (let i = 0; i < 4e7; i++) x = x * 3 % 7; return x }}
        const fs = require("fs");
        if ({int(is_replaced)}) {{
          const text = fs.readFileSync(__filename, "utf8");
          fs.writeFileSync(__filename, text.replace("x * 3", "x * 5"));
          fs.utimesSync(__filename, 1e9, 1e9);
        }}
        spin()""")
    hottest = record(tmp_path, "node", tmp_path / "app.js").report("line", "--name", "spin")[0]
    assert hottest["line"] == 2
    assert not hottest["text"] if is_replaced else "x * 3" in hottest["text"]


def test_node_has_lines_listings_and_one_row_for_all_tiers(on_node):
    source = (PROGRAMS / "shares.js").read_text()
    hottest = on_node.report("line", "--name", "arithmetic")[0]
    assert (hottest["line"], "x * 31" in hottest["text"]) == (line_of(source, "x * 31"), True)
    functions, code = [row["name"] for row in on_node.report("function")], on_node.report("code")
    tiers = {function: [row for row in code if f"{function} " in row["name"]]
             for function in ("arithmetic", "recursive", "sorting")}
    assert [functions.count(function) for function in tiers] == [1, 1, 1]
    assert len(tiers["recursive"]) > 1
    listing = on_node.annotate(f"#{tiers['recursive'][0]['id']}")  # a tier can be compiled twice
    assert any(row["text"].startswith("call") for row in listing)


def test_run_says_what_it_added_and_leaves_nothing_behind(on_node):
    assert "--perf-prof" in on_node.done.stderr
    assert_no_files_left(on_node)


@pytest.mark.parametrize("switches", [[], ["--jitless"], ["--perf-prof"]], ids=str)
def test_node_sees_nothing_of_our_switches(tmp_path, switches):
    command = ["node", *switches, "-p", """JSON.stringify([process.execArgv.length,
        process.env.NODE_OPTIONS,
        fs.readdirSync(".").filter((name) => /jit/.test(name)).length])"""]
    (tmp_path / "alone").mkdir()
    assert record(tmp_path, *command, cwd=tmp_path).done.stdout == run(
        *command, cwd=tmp_path / "alone").stdout
