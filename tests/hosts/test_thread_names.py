"""A thread that changes its name."""

from pathlib import Path

import pytest
from support import VMSCOPE, compile_c, expect_share, record, run


@pytest.mark.parametrize("flags", [(), ("--last", 600)])
def test_each_name_keeps_its_own_time(tmp_path: Path, flags: tuple[object, ...]) -> None:
    profile = record(tmp_path, compile_c("renamed_thread.c", tmp_path / "program"), flags=flags)
    rows = {row["name"]: row for row in profile.report("thread")}
    assert rows["parse"]["tid"] == rows["render"]["tid"]
    folded = run(VMSCOPE, "export", profile.path, "--format", "folded", "--thread", "render").stdout
    assert "work_as" in folded
    of_tid = profile.report("thread", "--thread", rows["parse"]["tid"])
    assert {"parse", "render"} <= {row["name"] for row in of_tid} <= {"parse", "render", "idle"}
    assert profile.info()["threads"] == len(
        {row["tid"] for row in profile.report("thread") if row["self"]})
    expect_share({name: rows[name]["self_percent"] for name in ("parse", "render")},
                 {"parse": 75, "render": 25}, within=2)
