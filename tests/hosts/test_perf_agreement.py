"""The share of samples that land on each instruction agrees with `perf annotate` within 3 points.

With 10,000 samples on each side, that is over four standard deviations of the difference.
"""

import pytest
from linux_perf import HOT_LOOPS, both_opinions
from support import expect_share


@pytest.mark.parametrize("vm", HOT_LOOPS)
def test_a_hot_loop(tmp_path, vm):
    ours, theirs, *counts = both_opinions(tmp_path, vm, 3)
    assert min(counts) > 5000
    assert len([share for share in theirs.values() if share > 1]) >= 3, "it must be a real contest"
    offsets = sorted({*ours, *theirs})
    expect_share({f"offset {offset}": ours.get(offset, 0) for offset in offsets},
                 {f"offset {offset}": theirs.get(offset, 0) for offset in offsets}, within=3)
