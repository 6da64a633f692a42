"""The CPython that we run on. The recorder reads its frames by itself, and is told only of labels.
"""

from __future__ import annotations

import contextvars
import ctypes
import sys
from typing import Mapping

from ._native import Error, Value, library

_WORD, _TEXT, _SIZE = ctypes.c_uint64, ctypes.c_char_p, ctypes.c_size_t
_TRIAL_SET = 12345


class _Exports(ctypes.Structure):
    """As in the host's host.c."""

    _fields_ = [
        ("is_known", ctypes.CFUNCTYPE(ctypes.c_int)),
        ("use_variable", ctypes.CFUNCTYPE(ctypes.c_int, _WORD, _WORD, _WORD, _WORD, _WORD)),
        ("label", ctypes.CFUNCTYPE(_WORD, _WORD, _TEXT, _SIZE, _TEXT, _SIZE)),
    ]


class Host:
    """Keeps the number of each task's set of labels, plus 1, in a context variable."""

    def __init__(self, exports: _Exports) -> None:
        self._exports = exports
        self._labels = contextvars.ContextVar("vmscope_labels", default=1)
        self._are_labels_read = False

    def before_start(self, options: Mapping[str, Value]) -> None:
        """There is no hook to turn on."""

    def follow_sampling(self) -> None:
        """Nor any to turn off."""

    def _show_variable(self, context: contextvars.Context) -> bool:
        self._labels.set(_TRIAL_SET + 1)
        state = ctypes.PYFUNCTYPE(_WORD)(("PyThreadState_Get", ctypes.pythonapi))()
        return bool(self._exports.use_variable(
            id(self._labels), hash(self._labels), state, id(context), _TRIAL_SET))

    def label(self, key: str, value: str | None) -> None:
        if not self._are_labels_read:
            trial = contextvars.Context()
            if not trial.run(self._show_variable, trial):
                raise Error("cannot read context variables in this build of CPython, and so labels")
            self._are_labels_read = True
        name, text = _encode(key), _encode(value or "")
        self._labels.set(1 + self._exports.label(
            self._labels.get() - 1, name, len(name), None if value is None else text, len(text)))


def _encode(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeError:
        return text.encode("utf-8", "backslashreplace")


def load() -> Host | None:
    """None if the recorder cannot read this Python."""
    find = ctypes.CFUNCTYPE(ctypes.POINTER(_Exports), _TEXT)(("vmscope_host", library()))
    exports = find(b"cpython").contents
    return Host(exports) if sys.implementation.name == "cpython" and exports.is_known() else None
