import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support import BUILD


@pytest.fixture(scope="module")
def public():
    """A folder that an ordinary user can use, with a copy of the build in it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for part in "bin", "lib", "share":
            shutil.copytree(BUILD / part, Path(folder) / part, symlinks=True)
        yield Path(folder)
