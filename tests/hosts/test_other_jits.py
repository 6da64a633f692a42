"""Node, Erlang and PHP, with no flag from the user."""

import os
from pathlib import Path

import pytest
from stacks import line_of, names, notes, percent, tallies, under
from support import PROGRAMS, as_shares, expect_share, record, run


def assert_no_files_left(profile, *files):
    assert sorted(os.listdir(profile.path.parent)) == sorted(["profile.vmscope", *files])
    for process in profile.report("process"):
        assert [path for kind in ("perf", "jit")
                for path in Path("/tmp").glob(f"{kind}-{process['pid']}[-.]*")] == []


@pytest.fixture(scope="module")
def on_node(tmp_path_factory):
    """The optimiser is held back, or `recursive` would leave its first tiers within a sample."""
    folder = tmp_path_factory.mktemp("node")
    return record(folder, "node", "--concurrent-recompilation-delay=30", PROGRAMS / "shares.js", 3,
                  flags=("--rate", 10000), cwd=folder)


def test_nodes_functions_have_the_shares_of_their_own_clocks(on_node):
    """Within 1.5 points, which is over three standard deviations."""
    truth = {name: float(time) for name, time in map(str.split, on_node.done.stdout.splitlines())}
    found = tallies(on_node)
    ours = {name: sum(tally.seconds for tally in under(found, name)) for name in truth}
    assert percent(under(found, "arithmetic"), lambda tally: "(top level)" in names(tally)) > 99
    assert on_node.share("category", "unknown") < 1
    expect_share(as_shares(ours), as_shares(truth), within=1.5)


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
    functions, code = ([row["name"] for row in on_node.report(by)] for by in ("function", "code"))
    tiers = {function: [name for name in code if f"{function} " in name]
             for function in ("arithmetic", "recursive", "sorting")}
    assert [functions.count(function) for function in tiers] == [1, 1, 1]
    assert len(tiers["recursive"]) > 1
    assert any(row["text"].startswith("call") for row in on_node.annotate(tiers["recursive"][0]))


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


ERLANG = """-module(work).
-export([main/0]).
crunch(0, X) -> X;
crunch(N, X) -> crunch(N - 1, (X * 31 + N) rem 1009).
outer() -> crunch(60000000, 1) + 1.
main() -> io:format("~p~n", [outer()]), halt().
"""


def test_erlang(tmp_path):
    (tmp_path / "work.erl").write_text(ERLANG)
    run("erlc", "work.erl", cwd=tmp_path)
    command = ["erl", "-noshell", "-s", "work", "main"]
    profile = record(tmp_path, *command, cwd=tmp_path)
    assert profile.done.stdout == run(*command, cwd=tmp_path).stdout
    assert "+JPperf true" in profile.done.stderr
    assert percent(under(tallies(profile), "work:crunch/2"), lambda tally: names(tally)[-3:] == [
        "work:main/0", "work:outer/0", "work:crunch/2"]) > 90
    assert profile.report("line", "--category", "jit")[0]["name"] == "work.erl:4"
    assert profile.annotate()[0]["code"] == "work:crunch/2"
    assert_no_files_left(profile, "work.erl", "work.beam")


PHP = """<?php
function crunch() { for ($x = 1, $i = 0; $i < 60000000; $i++) $x = ($x * 31 + $i) % 1009;
  return $x; }
echo crunch(), " ", implode(" ", $argv);
"""


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_php(tmp_path, mode):
    (tmp_path / "work.php").write_text(PHP)
    command = ["php", "-dopcache.enable_cli=1", f"-dopcache.jit={mode}",
               "-dopcache.jit_buffer_size=16M",
               "-dopcache.file_update_protection=0", "work.php", "word"]
    profile = record(tmp_path, *command, cwd=tmp_path)
    assert profile.done.stdout == run(*command, cwd=tmp_path).stdout
    assert "opcache.jit_debug" in profile.done.stderr
    assert profile.share("function", "crunch") > 70
    assert any("0x3f1" in row["text"] for row in profile.annotate())
    assert_no_files_left(profile, "work.php")


def test_php_without_its_jit_is_told_how_to_turn_it_on(tmp_path):
    assert "opcache.jit=tracing" in notes(record(tmp_path, "php", input=PHP))
