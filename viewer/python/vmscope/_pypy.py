"""Enters the PyPy that we run on. The work is done by a module whose text is in the recorder.

`vmscope run` executes this file before the program, so it imports next to nothing.
"""

import sys

_MODULE = "_vmscope"


def load(recorder: str, is_first: bool = False) -> object:
    """Returns that module. `is_first` says that none of the program's code has run."""
    module = type(sys)(_MODULE)
    if sys.modules.setdefault(_MODULE, module) is not module:
        return sys.modules[_MODULE]
    backend = __import__("_cffi_backend")
    ffi = backend.FFI()
    find_host = ffi.typeof("char **(*)(char *)")
    exports = backend.load_library(recorder, 0).load_function(find_host, "vmscope_host")(b"pypy")
    begun = ffi.cast("uint64_t(*)(void)", exports[2])()
    exec(compile(backend.string(exports[0]), "<vmscope>", "exec"), vars(module))
    module.enter(exports, is_first, begun)
    return module
