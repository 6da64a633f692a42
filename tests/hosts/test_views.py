"""The views on a real VM's code. Their arithmetic is tested in tests/unit, on imagined programs."""

import re

import pytest

from support import LUAJIT, record, run

PROGRAM = """
local function scramble(x) return (x * 1103515245 + 12345) % 2147483648 end

local function work(seconds)
  local x, kept = 1, {}
  while os.clock() < seconds do
    for i = 1, 100000 do
      x = scramble(x)
      if x % 3 == 0 then kept[i % 64 + 1] = {x} else x = x + math.floor(math.sin(x) * 9 + 9) end
    end
  end
  return x
end

print(work(0.7))
"""


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    directory = tmp_path_factory.mktemp("views")
    (directory / "branchy.lua").write_text(PROGRAM)
    return record(directory, LUAJIT, directory / "branchy.lua")


def test_boundaries_in_traces_agree_with_objdump(profile, tmp_path):
    traces = [row for row in profile.report("code") if row["name"].startswith("trace ")]
    assert len(traces) >= 2
    for trace in traces:
        instructions = profile.annotate(f"#{trace['id']}")
        raw = tmp_path / "trace.bin"
        raw.write_bytes(b"".join(bytes.fromhex(row["bytes"]) for row in instructions))
        listing = run("objdump", "-Dzw", "-b", "binary", "-m", "i386:x86-64", raw).stdout
        offsets = [int(offset, 16) for offset in re.findall(r"^ +([0-9a-f]+):\t", listing, re.M)]
        assert [row["offset"] for row in instructions] == offsets
        assert not [row for row in instructions if row["text"].startswith("db ")]
        assert sum(row["self"] for row in instructions) == trace["self"]


@pytest.mark.parametrize("by", ["category", "library", "code", "function", "line", "thread"])
def test_every_ranking_accounts_for_every_sample(profile, by):
    rows = profile.report(by)
    assert sum(row["self"] for row in rows) == profile.info()["samples"]
    assert sum(row["self_percent"] for row in rows) == pytest.approx(100, abs=0.5)
    assert all(row["self"] <= row["total"] for row in rows)
