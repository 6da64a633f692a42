"""The table that a view returns, and its rows. Both print themselves."""

from __future__ import annotations

import sys
from typing import Any, Iterator, Mapping, NamedTuple, Sequence, overload

from ._browser import Browser
from ._native import Error, Handle, Table, Value, call, encode, format_for, unsampled

_REPR_ROWS = 40


class Origin(NamedTuple):
    """Where a table came from: a profile, that profile's filters, and the table's own query."""

    handle: Handle
    filters: Mapping[str, Value]
    query: str

    @unsampled()
    def view(self) -> Rows:
        return Rows(call("view", self.handle.number, self.query), self)


@unsampled()
def text(primitive: str, *arguments: object, **options: Value) -> str:
    """The lines of `render` or `overview`, laid out for the standard output."""
    lines = call(primitive, *arguments, encode({**format_for(sys.stdout), **options}))
    return "\n".join(line for line, in lines.select("line"))


def html_notes(table: Table) -> str:
    from html import escape
    notes = call("render", table, "layout=cells&limit=0").notes
    return "".join(f"<p><b>Note:</b> {escape(note)}</p>" for note in notes)


class Rows(Sequence["Row"]):
    """A view of a profile: a sequence of `Row`, hottest first unless it is a listing or a tree."""

    __module__ = "vmscope"

    def __init__(self, table: Table, origin: Origin | None = None,
                 span: range | None = None) -> None:
        self._table, self._origin = table, origin
        self._span = range(len(table)) if span is None else span

    @property
    def title(self) -> str:
        return self._table.title

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of each row's cells, also of those that are not printed."""
        return self._table.columns

    @property
    def notes(self) -> tuple[str, ...]:
        """What was lost or is not known. Printing shows these too."""
        return self._table.notes

    def __len__(self) -> int:
        return len(self._span)

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        if isinstance(index, slice):
            span = self._span[index]
            if span.step == 1:
                return Rows(self._table, self._origin, span)
            return [Row(self._table, self._origin, row) for row in span]
        if not -len(self) <= index < len(self):
            raise IndexError(f"no row {index} among the {len(self)} of {self.title!r}")
        return Row(self._table, self._origin, self._span[index])

    def browse(self) -> None:
        """Walks the profile at a prompt, starting from this table."""
        if self._origin is None:
            raise Error("this table is not part of a profile")
        Browser(self._origin.handle).run(encode(self._origin.filters), self._origin.query)

    def __str__(self) -> str:
        return text("render", self._table, first=self._span.start, limit=len(self), more=False)

    def __repr__(self) -> str:
        """The table, cut short if it is long; `print` shows all of it."""
        if len(self) <= _REPR_ROWS or "kind" in self.columns:
            return str(self)
        return f"{self[:_REPR_ROWS]}\n({len(self):,} rows in all; print shows every one)"

    @unsampled()
    def _html(self, limit: int, notes: bool = True) -> str:
        from html import escape
        shown = self._span[:limit]
        cells = call("render", self._table, f"layout=cells&first={shown.start}&limit={len(shown)}")
        sides = ["left" if style in ("text", "bytes") else "right" for style in cells.styles]

        def line(row: int, tag: str) -> str:
            heat = (self[row - 1].get("self_percent") or 0) if row else 0
            shade = f"background:rgba(230,90,40,{heat / 200:.3f})"
            return f'<tr style="{shade}">' + "".join(
                f'<{tag} style="text-align:{side};white-space:pre;font-family:monospace">'
                f"{escape(cells.cell(row, column))}</{tag}>"
                for column, side in enumerate(sides)) + "</tr>"

        head = line(0, "th") if len(cells) else ""
        body = "".join(line(row, "td") for row in range(1, len(cells)))
        more = f"<p>{len(self):,} rows in all</p>" if len(shown) < len(self) else ""
        return (f"<table><caption>{escape(cells.title)}</caption><thead>{head}</thead>"
                f"<tbody>{body}</tbody></table>{more}{html_notes(self._table) if notes else ''}")

    def _repr_html_(self) -> str:
        return self._html(len(self) if "kind" in self.columns else _REPR_ROWS)


class Row(Mapping[str, Any]):
    """One row. Its cells are attributes as well as items, and `None` where they are not known.

    The methods open it into further views. They keep the filters of the row's own table, and take
    more.
    """

    __module__ = "vmscope"

    def __init__(self, table: Table, origin: Origin | None, index: int) -> None:
        self._table, self._origin, self._index = table, origin, index
        with unsampled():
            self._cells = table.row(index)

    def __getitem__(self, column: str) -> Any:
        return self._cells[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    def __getattr__(self, column: str) -> Any:
        if column.startswith("_"):
            raise AttributeError(column)
        if column not in self._cells:
            raise AttributeError(f"this row has no {column!r}; it has {', '.join(self)}")
        return self._cells[column]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        if "key" not in self and len(self._table) == 1:
            return text("render", self._table, layout="record")
        return text("render", self._table, first=self._index, limit=1, title=False, notes=False,
                    more=False)

    def open(self, **filters: Value) -> Rows:
        """The next level: a category's code, a function's source, a call's target."""
        return self._open("open", filters)

    def callers(self, **filters: Value) -> Rows:
        """The functions that call this one."""
        return self._open("callers", filters)

    def callees(self, **filters: Value) -> Rows:
        """The functions that this one calls."""
        return self._open("callees", filters)

    def source(self, **filters: Value) -> Rows:
        """Annotated source."""
        return self._open("source", filters)

    def instructions(self, **filters: Value) -> Rows:
        """Annotated machine code; the hottest, if this row stands for several pieces."""
        return self._open("instructions", filters)

    def mixed(self, **filters: Value) -> Rows:
        """Source, bytecode, the JIT's operations and machine code together."""
        return self._open("mixed", filters)

    def histogram(self, **filters: Value) -> Rows:
        """Samples by address."""
        return self._open("histogram", filters)

    @unsampled()
    def _open(self, way: str, filters: Mapping[str, Value]) -> Rows:
        if self._origin is None:
            raise Error("this row is not part of a profile")
        limit = self._origin.filters.get("limit")  # the one filter that a row's key leaves out
        found = call("row_query", self._origin.handle.number, self._table, self._index,
                     f"{way}?{encode({'limit': limit, **filters})}")
        return self._origin._replace(query=found.cell(0, 0)).view()
