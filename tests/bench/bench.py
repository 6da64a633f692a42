"""`make bench`: each figure of docs/performance.md beside its baseline from the same run.

Each NAME_bench.py lists its SECTIONS; the arguments, if any, choose among them. Run it when nothing
else runs.
"""

import importlib
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    modules = [importlib.import_module(path.stem)
               for path in sorted(Path(__file__).parent.glob("*_bench.py"))]
    by_name = {section.__name__: section for module in modules for section in module.SECTIONS}
    if set(sys.argv[1:]) - set(by_name):
        sys.exit(f"the sections are: {' '.join(by_name)}")
    for chosen in sys.argv[1:] or by_name:
        print(by_name[chosen].__doc__, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            by_name[chosen](Path(scratch))
