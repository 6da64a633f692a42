"""Finds the recorder, calls its primitives, and reads the tables that they return."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
import sys
import weakref
from typing import IO, Any, Iterator, Mapping, Sequence, Union

Value = Union[str, int, float, Mapping[str, object], "os.PathLike[str]",
              Sequence[Union[str, "os.PathLike[str]"]], None]
Path = Union[str, "os.PathLike[str]"]

_SONAME = "libvmscope.so.0"
_PROFILE_BYTES = 1 << 20  # about what a small profile holds outside Python's heap
_NOTHING, _INTEGER, _DOUBLE, _STRING, _BYTES, _ROWS = range(6)


class Error(Exception):
    """Something that vmscope cannot do. The message names the cause."""

    __module__ = "vmscope"


class _Value(ctypes.Structure):
    # In C the last field is a union, which ctypes cannot return by value.
    _fields_ = [("type", ctypes.c_int), ("size", ctypes.c_size_t), ("bits", ctypes.c_int64)]


_ADDRESS, _INDEX, _TEXT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
_SIGNATURES: dict[str, list[Any]] = {
    "call": [ctypes.c_int, _TEXT, _ADDRESS, _INDEX, _ADDRESS],
    "error": [_TEXT],
    "rows_count": [_INDEX, _ADDRESS],
    "rows_value": [_Value, _ADDRESS, _INDEX, _INDEX],
    "rows_column_name": [_TEXT, _ADDRESS, _INDEX],
    "rows_column_style": [_TEXT, _ADDRESS, _INDEX],
    "rows_title": [_TEXT, _ADDRESS],
    "rows_note": [_TEXT, _ADDRESS, _INDEX],
    "rows_free": [None, _ADDRESS],
}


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


def installed(part: str) -> str:
    """The path of a part such as ``bin/vmscope``, or else its bare name for the system to find."""
    paths = (os.path.join(prefix, part) for prefix in _prefixes())
    return next(filter(os.path.isfile, paths), os.path.basename(part))


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    """The recorder. A process must have only one, so one that is loaded already comes first."""
    with open("/proc/self/maps", "rb") as mappings:
        is_loaded = b"/libvmscope.so" in mappings.read()
    try:
        loaded = ctypes.CDLL(_SONAME if is_loaded else installed(f"lib/{_SONAME}"))
    except OSError as error:
        raise Error(f"cannot load vmscope's recorder: {error}. Install vmscope, or put the "
                    "vmscope command of a build on the PATH") from None
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(loaded, f"vmscope_{name}")
        function.restype, function.argtypes = result, parameters
    return loaded


class Table:
    """Rows that the recorder holds for us. Cells are read only when they are asked for."""

    def __init__(self, address: int) -> None:
        self.address = address
        weakref.finalize(self, library().vmscope_rows_free, address).atexit = False

    def __len__(self) -> int:
        return int(library().vmscope_rows_count(self.address))

    def _strings(self, read: Any) -> tuple[str, ...]:
        strings: list[str] = []
        while (string := read(self.address, len(strings))) is not None:
            strings.append(_decode(string))
        return tuple(strings)

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        return self._strings(library().vmscope_rows_column_name)

    @property
    def styles(self) -> tuple[str, ...]:
        return self._strings(library().vmscope_rows_column_style)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._strings(library().vmscope_rows_note)

    @property
    def title(self) -> str:
        return _decode(library().vmscope_rows_title(self.address))

    def cell(self, row: int, column: int) -> Any:
        return _unpack(library().vmscope_rows_value(self.address, row, column))

    def row(self, row: int) -> dict[str, Any]:
        return {name: self.cell(row, column) for column, name in enumerate(self.columns)}

    def select(self, *names: str) -> list[list[Any]]:
        """These cells of every row."""
        columns = [self.columns.index(name) for name in names]
        read, address = library().vmscope_rows_value, self.address
        return [[_unpack(read(address, row, column)) for column in columns]
                for row in range(len(self))]


class Handle:
    """An open profile in the analysis library."""

    def __init__(self, number: int) -> None:
        self._number = number
        self.close = weakref.finalize(self, call, "close", number)
        self.close.atexit = False
        if sys.implementation.name == "pypy":
            sys.modules["__pypy__"].add_memory_pressure(_PROFILE_BYTES)

    @property
    def number(self) -> int:
        if not self.close.alive:
            raise Error("this profile is closed")
        return self._number


def _decode(text: bytes) -> str:
    return text.decode("utf-8", "surrogateescape")


def _unpack(value: _Value) -> Any:
    kind, bits = value.type, value.bits
    if kind == _DOUBLE:
        return struct.unpack("d", struct.pack("q", bits))[0]
    if kind in (_STRING, _BYTES):
        data = ctypes.string_at(bits, value.size)
        return _decode(data) if kind == _STRING else data
    return None if kind == _NOTHING else Table(bits) if kind == _ROWS else bits


def _pack(argument: object, kept: list[object]) -> _Value:
    if isinstance(argument, str):
        argument = argument.encode("utf-8", "surrogateescape")
    if isinstance(argument, bytes):
        kept.append(text := ctypes.create_string_buffer(argument))
        return _Value(_STRING, len(argument), ctypes.addressof(text))
    if isinstance(argument, Table):
        return _Value(_ROWS, 0, argument.address)
    if not isinstance(argument, int):
        raise TypeError(f"expected a string or an integer, not {type(argument).__name__}")
    if not -1 << 63 <= argument < 1 << 64:
        raise OverflowError(f"{argument} does not fit in 64 bits")
    return _Value(_INTEGER, 0, argument)


def call(primitive: str, *arguments: object) -> Any:
    """Calls a primitive of docs/protocol.md."""
    kept = list(arguments)
    values = (_Value * (len(arguments) + 1))(*(_pack(argument, kept) for argument in arguments))
    result = _Value()
    failed = library().vmscope_call(
        primitive.encode(), ctypes.addressof(values), len(arguments), ctypes.addressof(result))
    del kept, values  # PyPy frees what no later line names, even during a call
    if failed:
        raise Error(_decode(library().vmscope_error()))
    return _unpack(result)


_WORKING, _DONE = _Value(_INTEGER, 0, 1), _Value(_INTEGER, 0, 0)


@contextlib.contextmanager
def unsampled() -> Iterator[None]:
    """Keeps the viewer's own work out of the samples. Also a decorator."""
    raw_call = library().vmscope_call
    working, done = ctypes.addressof(_WORKING), ctypes.addressof(_DONE)
    raw_call(b"viewer", working, 1, None)
    try:
        yield
    finally:
        raw_call(b"viewer", done, 1, None)


def encode(parameters: Mapping[str, Value]) -> str:
    """Keyword arguments as a query: ``from_=2, label={"a": "b"}`` is ``from=2&label=a=b``."""
    pairs = []
    for name, value in parameters.items():
        if isinstance(value, Mapping):
            pairs += [(name, f"{key}={item}") for key, item in value.items()]
        elif isinstance(value, (list, tuple)):
            pairs += [(name, str(item)) for item in value]
        elif value is not None:
            pairs.append((name, str(int(value) if isinstance(value, bool) else value)))
    escapes = str.maketrans({"%": "%25", "&": "%26"})
    return "&".join(f"{name.rstrip('_')}={text.translate(escapes)}" for name, text in pairs)


def format_for(stream: IO[str] | None) -> dict[str, Value]:
    """The options of `render` that suit a stream."""
    try:
        width = os.get_terminal_size(stream.fileno()).columns if stream else 0
    except (AttributeError, OSError, ValueError):
        width = 0
    return {"width": width, "unicode": "utf" in str(getattr(stream, "encoding", "")).lower()}
