"""Enters the PyPy that we run on. The work is done by a module whose text is in the recorder.

`vmscope run` executes this file before the program, so it imports next to nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Optional

_MODULE = "_vmscope"


def load(recorder: str, is_first: bool = False) -> None:
    """`is_first` says that none of the program's code has run."""
    module = type(sys)(_MODULE)
    if sys.modules.setdefault(_MODULE, module) is not module:
        return
    backend: Any = __import__("_cffi_backend")
    find_host = backend.FFI().typeof("char **(*)(char *)")
    exports = backend.load_library(recorder, 0).load_function(find_host, "vmscope_host")(b"pypy")
    exec(compile(backend.string(exports[0]), "<vmscope>", "exec"), vars(module))
    module.enter(exports, is_first)


def enter() -> None:
    if _MODULE not in sys.modules:
        from . import _native
        load(_native.library()._name)


def before_start(options: "dict[str, Any]") -> None:
    sys.modules[_MODULE].before_start(options)


def follow_sampling() -> None:
    sys.modules[_MODULE].follow_sampling()


def label(key: str, value: "Optional[str]") -> None:
    sys.modules[_MODULE].label(key, value)
