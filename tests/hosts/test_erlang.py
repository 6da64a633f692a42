"""Whichever Erlang is on PATH, with no flag from the user and with the user's own."""

import shutil
from pathlib import Path

import pytest
from stacks import line_of, names, notes, percent, tallies, under
from support import PROGRAMS, Profile, compile_c, record, run
from switches import (WITHHELD, as_alone, assert_library_is_named, assert_no_files_left,
                      code_maps_of, expect_shares_of_own_clocks)

WORK = """-module(work).
-export([main/1]).
-mode(compile).
crunch(0, X) -> X;
crunch(N, X) -> crunch(N - 1, (X * 31 + N) rem 1009).
outer() -> crunch(60000000, 1) + 1.
main(_) -> io:format("~p~n", [outer()]), halt().
"""


@pytest.fixture(scope="module")
def shares(tmp_path_factory: pytest.TempPathFactory) -> Profile:
    """The program's clock also counts the walking of stacks, which at a higher rate would favour
    the deepest."""
    folder = tmp_path_factory.mktemp("erlang")
    shutil.copy(PROGRAMS / "shares.erl", folder)
    (folder / "work.erl").write_text(WORK)
    run("erlc", "shares.erl", "work.erl", cwd=folder)
    return record(folder, "erl", "+S1", "+sbwt", "none", "-noshell", "-s", "shares", "main", "now",
                  flags=("--rate", 2000), cwd=folder)


def test_functions_have_the_shares_of_their_own_clocks(shares: Profile) -> None:
    expect_shares_of_own_clocks(shares)


def test_stacks_lines_and_listings(shares: Profile) -> None:
    assert "+JPperf true" in shares.done.stderr and "vmscope knows only" not in notes(shares)
    assert percent(under(tallies(shares), "shares:crunch/2"), lambda tally: names(tally)[-3:] == [
        "shares:measure/2", "shares:arithmetic/0", "shares:crunch/2"]) > 90
    hottest = shares.report("line", "--name", "shares:crunch/2")[0]
    line = line_of((PROGRAMS / "shares.erl").read_text(), "X * 31")
    assert (hottest["name"], "X * 31" in hottest["text"]) == (f"shares.erl:{line}", True)
    assert any(row["text"].startswith("imul") for row in shares.annotate("shares:crunch/2"))
    assert_no_files_left(shares, "shares.erl", "shares.beam", "work.erl", "work.beam")


def test_an_escript_and_the_compiler_that_it_runs(tmp_path: Path) -> None:
    more = "".join(f"f{number}(X) -> [Y * {number} || {{Y, _}} <- X].\n" for number in range(100))
    script = WORK.replace("-mode", "-compile([export_all, nowarn_export_all]).\n-mode") + more
    (tmp_path / "work").write_text("#!/usr/bin/env escript\n" + script)
    profile = record(tmp_path, "escript", "work", flags=("--rate", 4000), cwd=tmp_path)
    assert profile.done.stdout.strip().isdigit()
    assert_library_is_named(profile, "beam_")
    hottest = profile.report("line", "--category", "jit")[0]
    assert (hottest["name"], hottest["function"].endswith(":crunch/2")) == ("work:7", True)


def record_work(folder: Path, shares: Profile, flags: str) -> Profile:
    shutil.copy(shares.path.with_name("work.beam"), folder)
    return record(folder, "erl", "-noshell", "-s", "work", "main", "now", cwd=folder,
                  env={"ERL_FLAGS": flags})


def test_the_users_own_switch_gives_stacks_and_keeps_its_files(tmp_path: Path,
                                                               shares: Profile) -> None:
    profile = record_work(tmp_path, shares, "+JPperf true")
    files = code_maps_of(profile)
    for path in files:
        path.unlink()
    assert len(files) == 2 and "added switches" not in profile.done.stderr
    assert percent(under(tallies(profile), "work:crunch/2"), lambda tally: names(tally)[-3:] == [
        "work:main/1", "work:outer/0", "work:crunch/2"]) > 90


def test_the_users_switch_that_names_nothing_has_a_note(tmp_path: Path, shares: Profile) -> None:
    assert "Erlang has announced no code" in notes(record_work(tmp_path, shares, "+JPperf false"))


# prctl(PR_SET_MDWE) is what systemd's MemoryDenyWriteExecute uses, from Linux 6.3 on.
DENY = """#include <sys/prctl.h>
#include <unistd.h>
int main(int count, char **words) {
  return prctl(65, 1, 0, 0, 0) ? 77 : execvp(words[1], words + 1);
}
"""


def test_where_memory_may_not_be_both_written_and_run(tmp_path: Path) -> None:
    (tmp_path / "deny.c").write_text(DENY)
    deny = compile_c(tmp_path / "deny.c", tmp_path / "deny")
    if run(deny, "true", status=None).returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    profile = as_alone(tmp_path, deny, "erl", "-noshell", "-eval", "io:write(6 * 7), halt().")
    assert WITHHELD in notes(profile) and "writable and executable" in notes(profile)
