"""vmscope diff on two real runs. Its arithmetic and matching are tested in tests/unit."""

import json

import pytest

from support import LUAJIT, VMSCOPE, record, run

BEFORE = """
local function steady(n)
  local x = 1
  for i = 1, n do x = (x * 17 + i) % 65521 end
  return x
end

local function edited(n)
  local x = 0
  for i = 1, n do
    x = (x + i) % 7
  end
  return x
end

for _ = 1, 60 do steady(4e5) edited(1e5) end
"""
# LuaJIT does not compile a loop that makes a closure.
AFTER = "-- Moved down.\n\n" + BEFORE.replace("(x + i) % 7", "(function() return x + i end)() % 7")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = []
    for source in BEFORE, AFTER:
        directory = tmp_path_factory.mktemp("diff")
        (directory / "work.lua").write_text(source)
        paths.append(record(directory, LUAJIT, directory / "work.lua", flags=["--rate=4000"]).path)
    return paths


def test_the_function_that_left_the_jit_is_the_regression(files):
    done = run(VMSCOPE, "diff", *files, "--same-work", "--total", "--json")
    rows = {row["name"]: row for row in json.loads(done.stdout)}
    assert rows["edited"]["verdict"] == "slower"
    assert rows["edited"]["fell_out_of_jit"] and not rows["steady"]["fell_out_of_jit"]
    assert rows["steady"]["old_samples"] and rows["steady"]["new_samples"]
    assert "edited (work.lua:10) fell out of the JIT" in done.stderr
    assert "work.lua:13: NYI" in done.stderr


def test_the_gate_tells_a_regression_from_none_and_from_trouble(files):
    old, new = files
    failed = run(VMSCOPE, "diff", old, new, "--total", "--fail-above", "10", status=1)
    assert "edited (work.lua:10) rose by" in failed.stderr
    assert "No change" in run(VMSCOPE, "diff", old, old, "--fail-above", "0").stdout
    run(VMSCOPE, "diff", old, new, "--fail-above", "100")
    assert "gone.vmscope" in run(VMSCOPE, "diff", old, "gone.vmscope", status=2).stderr
    assert "--fail-above" in run(VMSCOPE, "diff", old, new, "--fail-above=5%", status=2).stderr


def test_two_listings_of_one_function(files):
    old, new = run(VMSCOPE, "diff", *files, "edited").stdout.split("\n+++ ")
    assert "loop body" in old and "roundsd" in old
    assert "No generated code was sampled" in new and "(function() return x + i end)" in new
    assert "nobody" in run(VMSCOPE, "diff", *files, "nobody", status=2).stderr
