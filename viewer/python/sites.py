"""For `make install`: the folders under a prefix in which this Python looks for packages."""

import site
import sys
from pathlib import Path

for folder in map(Path, [*site.getsitepackages(), site.getusersitepackages()]):
    if folder.parents[2] == Path(sys.argv[1]):  # PREFIX/lib/python3.11/site-packages
        print(folder.relative_to(sys.argv[1]))
