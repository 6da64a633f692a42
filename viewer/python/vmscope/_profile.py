"""A profile, with a method for each view."""

from __future__ import annotations

import os
from typing import Iterator

from ._native import Error, Handle, Path, Value, call, encode, unsampled
from ._rows import Origin, Row, Rows, html_notes, text
from ._samples import Sample, read_samples


class Profile:
    """Samples, and all that is needed to show them. Get one from `spy`, `profile` or `open`.

    Every view takes these filters as keywords: ``thread``, ``process``, ``from_``, ``to``,
    ``category``, ``name``, ``label={"key": "value"}`` and ``limit``. A function or a piece of code
    is named by its name, a part of it, or ``"file.py:12"``.
    """

    __module__ = "vmscope"

    def __init__(self, handle: int | None = None) -> None:
        self._handle = None if handle is None else Handle(handle)
        self._filters: dict[str, Value] = {}

    @property
    def _ready(self) -> Handle:
        if self._handle is None:
            raise Error("this profile is not ready until its 'with' block ends")
        return self._handle

    def _origin(self, query: str) -> Origin:
        return Origin(self._ready, self._filters, query)

    @unsampled()
    def view(self, query: str, /, **parameters: Value) -> Rows:
        """Any view, by its name or by a query such as ``"functions?order=total"``."""
        name, _, own = query.partition("?")
        return self._origin(f"{name}?{encode(self._filters)}&{own}&{encode(parameters)}").view()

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
        return self.view("instructions", code=code, **filters)

    def mixed(self, code: str | None = None, **filters: Value) -> Rows:
        """As `instructions`, with the bytecode and the JIT's operations of each stretch."""
        return self.view("mixed", code=code, **filters)

    @unsampled()
    def stack_at(self, address: int) -> Rows:
        """The guest's stack at an address in generated code, innermost call first."""
        return Rows(call("stack_at", self._ready.number, address),
                    self._origin(f"stack_at?address={address}"))

    def samples(self, **filters: Value) -> Iterator[Sample]:
        """Every sample, in order of time."""
        return read_samples(self._ready, self.filter(**filters)._filters)

    @unsampled()
    def diff(self, new: Profile, **parameters: Value) -> Rows:
        """What takes more or less time in `new`, with each change's sampling error.

        Takes ``by="line"`` or ``"category"``, ``total=True``, ``same_work=True``, and filters.
        """
        if self._filters != new._filters:
            raise Error("diff needs profiles with the same filters")
        query = encode({**self._filters, **parameters})
        return Rows(call("diff", self._ready.number, new._ready.number, query))

    def browse(self) -> None:
        """Walks the profile at a prompt; ``help`` there lists the commands."""
        self.functions().browse()

    def find_sources(self, *folders: Path) -> Profile:
        """Looks in these folders for the source files that the profile lacks. Returns itself."""
        for folder in folders:
            call("find_sources", self._ready.number, os.fsencode(folder))
        return self

    def save(self, path: Path) -> None:
        """Writes the whole profile, whatever its filters. Replaces a profile, but no other file."""
        call("save", self._ready.number, os.fsencode(path))

    def export(self, format: str, path: Path, **filters: Value) -> Rows:
        """Writes ``"folded"``, ``"pprof"``, ``"callgrind"`` or ``"html"``, and lists the files."""
        query = f"{format}?{encode({**self._filters, **filters})}"
        return Rows(call("export", self._ready.number, query, os.fsencode(path)))

    def close(self) -> None:
        """Frees the profile now, rather than when it is collected."""
        if self._handle is not None:
            self._handle.close()

    def __enter__(self) -> Profile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        """The categories, then the hottest functions and code."""
        return text("overview", self._ready.number, encode(self._filters))

    @unsampled()
    def _repr_html_(self) -> str:
        parts = call("overview", self._ready.number, encode(self._filters), "layout=parts")
        tables = [self._origin(key).view() for key, in parts.select("key")]
        body = "".join(rows._html(len(rows), notes=False) for rows in tables)
        return f"<p>{parts.title}</p>{body}{html_notes(parts)}"

    def __repr__(self) -> str:
        try:
            filters = encode({**self._filters, "limit": 0})
            summary = call("overview", self._ready.number, filters, "layout=parts").title
        except Error as error:
            summary = error
        return f"<vmscope.Profile: {summary}>"


@unsampled()
def open(path: Path, *more: Path) -> Profile:
    """Reads a saved profile. Several are merged into one."""
    if not more:
        return Profile(call("open", os.fsencode(path)))
    # Merging by halves copies each file's samples only a few times.
    half = len(more) // 2
    with open(path, *more[:half]) as first, open(*more[half:]) as second:
        return Profile(call("merge", first._ready.number, second._ready.number))
