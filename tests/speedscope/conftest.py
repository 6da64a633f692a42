"""These tests share the helpers of tests/hosts."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "hosts"))
