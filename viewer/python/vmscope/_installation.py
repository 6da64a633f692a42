"""Finds the recorder and the command that belong with this package."""

from __future__ import annotations

import os
from typing import Iterator


def _prefixes() -> Iterator[str]:
    packages = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    yield packages  # as after pip install --target
    above = os.path.dirname(os.path.dirname(packages))
    if os.path.basename(above) in ("lib", "lib64", "share"):
        yield os.path.dirname(above)  # PREFIX/lib/python3/dist-packages, or the build tree
    for folder in os.get_exec_path():
        command = os.path.join(folder, "vmscope")
        if os.path.isabs(command) and os.path.isfile(command):
            yield os.path.dirname(os.path.dirname(os.path.realpath(command)))


def find(part: str) -> str:
    """The path of a part such as ``bin/vmscope``, or else its bare name for the system to find."""
    paths = (os.path.join(prefix, part) for prefix in _prefixes())
    return next(filter(os.path.isfile, paths), os.path.basename(part))
