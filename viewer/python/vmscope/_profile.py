"""A profile, with a method for each view."""

from __future__ import annotations

import os
import sys
import weakref
from typing import Iterator

from ._native import Error, Path, Value, call, encode, unsampled
from ._rows import Row, Rows, html_notes
from ._samples import Sample, read_samples

_HOTTEST = 10
_PROFILE_BYTES = 1 << 20  # about what a small profile holds outside Python's heap


class _Handle:
    """An open profile in the analysis library."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.close = weakref.finalize(self, call, "close", number)
        self.close.atexit = False
        if sys.implementation.name == "pypy":
            sys.modules["__pypy__"].add_memory_pressure(_PROFILE_BYTES)


class Profile:
    """Samples, and all that is needed to show them. Get one from `spy`, `profile` or `open`.

    Every view takes these filters as keywords: ``thread``, ``process``, ``from_``, ``to``,
    ``category``, ``name``, ``label={"key": "value"}`` and ``limit``. A function or a piece of code
    is named by its name, a part of it, or ``"file.py:12"``.
    """

    __module__ = "vmscope"

    def __init__(self, handle: int | None = None) -> None:
        self._handle = None if handle is None else _Handle(handle)
        self._filters: dict[str, Value] = {}

    @property
    def _number(self) -> int:
        if self._handle is None:
            raise Error("this profile is not ready until its 'with' block ends")
        if not self._handle.close.alive:
            raise Error("this profile is closed")
        return self._handle.number

    @unsampled()
    def view(self, query: str, /, **parameters: Value) -> Rows:
        """Any view, by its name or by a query such as ``"functions?order=total"``."""
        name, _, own = query.partition("?")
        parts = filter(None, [encode(self._filters), own, encode(parameters)])
        return Rows(call("view", self._number, f"{name}?{'&'.join(parts)}"), self)

    def filter(self, **filters: Value) -> Profile:
        """The same profile, with these filters on every view."""
        narrowed = Profile()
        narrowed._handle, narrowed._filters = self._handle, {**self._filters, **filters}
        narrowed.view("info")  # a wrong filter is reported here, not at some later view
        return narrowed

    def info(self, **filters: Value) -> Row:
        """What was recorded, how, and at what cost."""
        return self.view("info", **filters)[0]

    def categories(self, **filters: Value) -> Rows:
        """Time in compiled code, the interpreter, the collector and so on."""
        return self.view("categories", **filters)

    def libraries(self, **filters: Value) -> Rows:
        """Time by library, with all generated code as one."""
        return self.view("libraries", **filters)

    def code(self, library: str | None = None, **filters: Value) -> Rows:
        """Time by piece of machine code: loops, bridges, native functions."""
        return self.view("code", library=library, **filters)

    def functions(self, **filters: Value) -> Rows:
        """Time by function. With ``order="total"``, what each one calls counts for its rank."""
        return self.view("functions", **filters)

    def lines(self, function: str | None = None, **filters: Value) -> Rows:
        """Time by source line."""
        return self.view("lines", function=function, **filters)

    def threads(self, **filters: Value) -> Rows:
        """Time by thread."""
        return self.view("threads", **filters)

    def processes(self, **filters: Value) -> Rows:
        """Time by process."""
        return self.view("processes", **filters)

    def labels(self, **filters: Value) -> Rows:
        """Time by label."""
        return self.view("labels", **filters)

    def callers(self, function: str, **filters: Value) -> Rows:
        """The functions that call one."""
        return self.view("callers", function=function, **filters)

    def callees(self, function: str, **filters: Value) -> Rows:
        """The functions that one calls."""
        return self.view("callees", function=function, **filters)

    def tree(self, **filters: Value) -> Rows:
        """The call tree, from the outermost function in; ``min=0`` keeps its smallest branches."""
        return self.view("tree", **filters)

    def inverted_tree(self, **filters: Value) -> Rows:
        """Each function's own time, divided among its callers and theirs."""
        return self.view("inverted-tree", **filters)

    def timeline(self, **filters: Value) -> Rows:
        """Categories and compilations as time goes by, in so many ``buckets``."""
        return self.view("timeline", **filters)

    def aborts(self, **filters: Value) -> Rows:
        """Why hot code stayed interpreted."""
        return self.view("aborts", **filters)

    def source(self, function: str, **filters: Value) -> Rows:
        """A function's source, with the time of each line."""
        return self.view("source", function=function, **filters)

    def instructions(self, code: str | None = None, **filters: Value) -> Rows:
        """Annotated machine code, by default of the hottest generated code."""
        return self._listing("instructions", code, filters)

    def mixed(self, code: str | None = None, **filters: Value) -> Rows:
        """As `instructions`, with the bytecode and the JIT's operations of each stretch."""
        return self._listing("mixed", code, filters)

    def _listing(self, view: str, code: str | None, parameters: dict[str, Value]) -> Rows:
        if code is not None:
            return self.view(view, code=code, **parameters)
        filters = {name: value for name, value in parameters.items()
                   if name not in ("at", "fold", "limit")}
        listing: Rows = getattr(self.view("match", **filters)[0], view)(**parameters)
        return listing

    @unsampled()
    def stack_at(self, address: int) -> Rows:
        """The guest's stack at an address in generated code, innermost call first."""
        return Rows(call("stack_at", self._number, address), self)

    def samples(self, **filters: Value) -> Iterator[Sample]:
        """Every sample, in order of time."""
        return read_samples(self.filter(**filters))

    @unsampled()
    def diff(self, new: Profile, **parameters: Value) -> Rows:
        """What takes more or less time in `new`, with each change's sampling error.

        Takes ``by="line"`` or ``"category"``, ``total=True``, ``same_work=True``, and filters.
        """
        if self._filters != new._filters:
            raise Error("diff needs profiles with the same filters; a spy inside other sampling "
                        "is filtered to its own time")
        query = encode({**self._filters, **parameters})
        return Rows(call("diff", self._number, new._number, query))

    def browse(self) -> None:
        """Walks the profile at a prompt; ``help`` there lists the commands."""
        self.functions().browse()

    def save(self, path: Path) -> None:
        """Writes the whole profile, whatever its filters. Replaces a profile, but no other file."""
        call("save", self._number, os.fsencode(path))

    def export(self, format: str, path: Path, **filters: Value) -> Rows:
        """Writes ``"folded"``, ``"pprof"``, ``"callgrind"`` or ``"html"``, and lists the files."""
        query = f"{format}?{encode({**self._filters, **filters})}"
        return Rows(call("export", self._number, query, os.fsencode(path)))

    def close(self) -> None:
        """Frees the profile now, rather than when it is collected."""
        if self._handle is not None:
            self._handle.close()

    def __enter__(self) -> Profile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _summary(self) -> str:
        info = self.info()
        text = f"{info.samples:,} sample{'' if info.samples == 1 else 's'}"
        if info.rate and info.mode:
            text += f" at {info.rate:,} Hz of {info.mode.replace('cpu', 'CPU')} time"
        return f"{text}, {info.lost:,} lost" if info.lost else text

    def _overview(self) -> list[Rows]:
        """The top of the main rankings, down to the last row that has time of its own."""
        rankings = (self.view(name, limit=_HOTTEST) for name in ("categories", "functions", "code"))
        return [Rows(rows._table, self, range(sum(row.self > 0 for row in rows)))
                for rows in rankings]

    @unsampled()
    def __str__(self) -> str:
        """The categories, then the hottest functions and code."""
        rankings = self._overview()
        tables = [rows._render(notes=False) for rows in rankings if rows]
        notes = "\n".join(f"Note: {note}" for note in _notes_of(rankings))
        return "\n\n".join(filter(None, [self._summary(), *tables, notes]))

    @unsampled()
    def _repr_html_(self) -> str:
        rankings = self._overview()
        tables = "".join(rows._html(_HOTTEST, notes=False) for rows in rankings if rows)
        return f"<p>{self._summary()}</p>{tables}{html_notes(_notes_of(rankings))}"

    def __repr__(self) -> str:
        try:
            return f"<vmscope.Profile: {self._summary()}>"
        except Error as error:
            return f"<vmscope.Profile: {error}>"


def _notes_of(views: list[Rows]) -> list[str]:
    """Each note once, and safe to print."""
    tables = (call("render", rows._table, "layout=cells&limit=0") for rows in views)
    return list(dict.fromkeys(note for table in tables for note in table.notes))


@unsampled()
def open(path: Path, *more: Path) -> Profile:
    """Reads a saved profile. Several are merged into one."""
    if not more:
        return Profile(call("open", os.fsencode(path)))
    # Merging by halves copies each file's samples only a few times.
    half = len(more) // 2
    with open(path, *more[:half]) as first, open(*more[half:]) as second:
        return Profile(call("merge", first._number, second._number))
