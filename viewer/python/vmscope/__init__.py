"""A sampling profiler that lives inside the VM. docs/python.md is the manual.

::

    with vmscope.spy() as profile:
        work()

    print(profile)                            # categories, then the hottest functions and code
    print(profile.code()[0].instructions())   # every row opens into the next level
    profile.browse()
    profile.save("work.vmscope")
"""

from typing import TYPE_CHECKING

from ._connection import Connection, connect
from ._native import Error
from ._profile import Profile, open
from ._rows import Row, Rows
from ._samples import Frame, Sample
from ._sampling import (clear, label, listen, profile, publish, save, spy, stack_at, start, status,
                        stop)

__all__ = [
    "Connection", "Error", "Frame", "Profile", "Recording", "Row", "Rows", "Sample",
    "clear", "connect", "label", "listen", "open", "profile", "publish", "record", "save", "spy",
    "stack_at", "start", "status", "stop",
]

if TYPE_CHECKING:
    from ._recording import Recording, record
else:
    def __getattr__(name: str) -> object:
        """A program that profiles itself need not load subprocess and socket on our account."""
        if name not in ("Recording", "record"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _recording
        return getattr(_recording, name)

    def __dir__() -> "list[str]":
        return __all__
