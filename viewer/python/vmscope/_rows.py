"""The table that a view returns, and its rows. Both print themselves."""

from __future__ import annotations

import os
import sys
from typing import IO, TYPE_CHECKING, Any, Iterator, Mapping, Sequence, overload

from ._native import Error, Table, Value, call, encode, unsampled

if TYPE_CHECKING:
    from ._profile import Profile

_REPR_ROWS = 40
_DEEPEST = 6  # steps from a category down to an instruction, with some to spare


def format_for(stream: IO[str] | None) -> dict[str, Value]:
    """The options of `render` that suit a stream."""
    try:
        width = os.get_terminal_size(stream.fileno()).columns if stream else 0
    except (AttributeError, OSError, ValueError):
        width = 0
    return {"width": width, "unicode": "utf" in str(getattr(stream, "encoding", "")).lower()}


@unsampled()
def render(table: Table, **options: Value) -> str:
    lines = call("render", table, encode({**format_for(sys.stdout), **options}))
    return "\n".join(line for line, in lines.select("line"))


def html_notes(notes: Sequence[str]) -> str:
    from html import escape
    return "".join(f"<p><b>Note:</b> {escape(note)}</p>" for note in notes)


class Rows(Sequence["Row"]):
    """A view of a profile: a sequence of `Row`, hottest first unless it is a listing or a tree."""

    __module__ = "vmscope"

    def __init__(self, table: Table, profile: Profile | None = None,
                 span: range | None = None) -> None:
        self._table, self._profile = table, profile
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
                return Rows(self._table, self._profile, span)
            return [Row(self._table, self._profile, row) for row in span]
        if not -len(self) <= index < len(self):
            raise IndexError(f"no row {index} among the {len(self)} of {self.title!r}")
        return Row(self._table, self._profile, self._span[index])

    def browse(self) -> None:
        """Walks the profile at a prompt, starting from this table."""
        from ._browser import Browser
        if self._profile is None:
            raise Error("this table is not part of a profile")
        Browser(self._profile, self).run()

    def _render(self, **options: Value) -> str:
        shown: dict[str, Value] = {"first": self._span.start, "limit": len(self), "more": False}
        return render(self._table, **{**shown, **options})

    def __str__(self) -> str:
        return self._render()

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
                f"<tbody>{body}</tbody></table>{more}{html_notes(cells.notes) if notes else ''}")

    def _repr_html_(self) -> str:
        return self._html(len(self) if "kind" in self.columns else _REPR_ROWS)


class Row(Mapping[str, Any]):
    """One row. Its cells are attributes as well as items, and `None` where they are not known.

    The methods open it into further views. They keep the filters of the row's own table, and take
    more.
    """

    __module__ = "vmscope"

    def __init__(self, table: Table, profile: Profile | None, index: int) -> None:
        self._table, self._profile, self._index = table, profile, index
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
            return render(self._table, layout="record")
        return render(self._table, first=self._index, limit=1, title=False, notes=False,
                      more=False)

    def open(self, **filters: Value) -> Rows:
        """The next level: a category's code, a function's source, a call's target."""
        return self._follow(self.get("key"), "does not open any further", filters)

    def callers(self, **filters: Value) -> Rows:
        """The functions that call this one."""
        return self._follow(self.get("callers_key"), "has no callers", filters)

    def callees(self, **filters: Value) -> Rows:
        """The functions that this one calls."""
        return self._follow(self.get("callees_key"), "has no callees", filters)

    def source(self, **filters: Value) -> Rows:
        """Annotated source."""
        return self._follow(self._route("source"), "has no source", filters)

    def instructions(self, **filters: Value) -> Rows:
        """Annotated machine code; the hottest, if this row stands for several pieces."""
        return self._follow(self._route("instructions"), "has no instructions", filters)

    def mixed(self, **filters: Value) -> Rows:
        """Source, bytecode, the JIT's operations and machine code together."""
        return self._follow(self._route("mixed"), "has no machine code", filters)

    def histogram(self, **filters: Value) -> Rows:
        """Samples by address."""
        return self._follow(self._route("histogram"), "has no histogram", filters)

    def _follow(self, query: str | None, refusal: str, filters: Mapping[str, Value]) -> Rows:
        if query is None or self._profile is None:
            raise Error(f"{repr(self['name']) if self.get('name') else 'this row'} {refusal}")
        return self._profile.view(query, **filters)

    @unsampled()
    def _route(self, view: str) -> str | None:
        """The query for a view of this row, found by going down through the hottest rows."""
        def rank(row: Row) -> tuple[bool, float]:
            # Only generated code has bytecode and operations to mix in.
            return view == "mixed" and row.get("category") == "jit", row.self_percent

        row = self
        for _ in range(_DEEPEST):
            direct: str | None = row.get(f"{view}_key")
            key: str | None = row.get("key")
            if direct or not key or self._profile is None:
                return direct
            opens, _, parameters = key.partition("?")
            if opens == view:
                return key
            if opens in ("callers", "callees"):  # those lead away from the function, not into it
                key = f"code-at?{parameters}"
            warm = [row for row in self._profile.view(key)
                    if row.get("key") and row.get("self_percent")]
            if not warm:
                break
            row = max(warm, key=rank)
        return None
