"""Walks a profile at a prompt."""

from __future__ import annotations

import cmd
import os
import shlex
import shutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._native import Error, call, unsampled
from ._rows import Row, Rows, format_for, render

if TYPE_CHECKING:
    from ._profile import Profile

_WAYS = ("callers", "callees", "source", "instructions", "mixed", "histogram")
_LINES_AROUND = 6  # of the screen, for the title, the headings, remarks and the prompt
_HELP = """\
N                 open row N
callers N         open it another way: callers, callees, source, instructions, mixed, histogram
row N             every cell of row N, uncut
VIEW [NAME] [K=V] any view, as in: lines | tree min=2 | source parse
views             list the views
Enter, up         the next page; the page before
hot               the page with the hottest row
back              the table before this one
filter [K=V]...   filter the views from now on, as in: filter thread=worker from=2
save PATH         write the profile to a file
quit              also Ctrl-D"""


@dataclass
class _Place:
    rows: Rows
    first: int = 0


class Browser(cmd.Cmd):
    prompt = "(vmscope) "
    identchars = cmd.Cmd.identchars + "-"

    def __init__(self, profile: Profile, rows: Rows) -> None:
        super().__init__()
        self.whole = self.profile = profile
        self.start = Rows(rows._table, profile)
        self.trail: list[_Place] = []
        self.views = {view.name: view for view in Rows(call("views"))}

    @unsampled()
    def run(self) -> None:
        self.visit(self.start)
        self.say("Type a row's number to open it, or help.")
        while True:
            try:
                return self.cmdloop()
            except KeyboardInterrupt:
                self.say("")

    def say(self, text: object) -> None:
        print(text, file=self.stdout)

    @property
    def page(self) -> int:
        columns, lines = shutil.get_terminal_size()
        for_notes = sum(len(note) // max(columns - 12, 1) + 1 for note in self.trail[-1].rows.notes)
        return max(lines - _LINES_AROUND - for_notes, 5)

    def show(self, first: int | None = None) -> None:
        place = self.trail[-1]
        if first is not None:
            place.first = max(first, 0)
        options = format_for(self.stdout)
        colour = options["width"] and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
        self.say(render(place.rows._table, first=place.first, limit=self.page, numbered=True,
                        colour=bool(colour), **options))

    def show_around(self, row: int) -> None:
        self.show(0 if row < self.page else row - self.page // 2)

    def visit(self, rows: Rows) -> None:
        self.trail.append(_Place(rows))
        focus = self.column("focus")
        self.show_around(focus.index(1) if 1 in focus else 0)

    def column(self, name: str) -> list[Any]:
        table = self.trail[-1].rows._table
        return [cell for cell, in table.select(name)] if name in table.columns else []

    def row(self, number: str) -> Row:
        rows = self.trail[-1].rows
        if not (number.isdecimal() and 1 <= int(number) <= len(rows)):
            raise Error(f"there is no row {number!r}; this table has {len(rows):,}")
        return rows[int(number) - 1]

    def onecmd(self, line: str) -> bool:
        try:
            return super().onecmd(line)
        except (Error, ValueError) as error:  # shlex raises the second
            self.say("\n".join(map(_printable, str(error).split("\n"))))
            return False

    def default(self, line: str) -> None:
        name, *words = shlex.split(line)
        names = [word for word in words if "=" not in word]
        parameters = _parameters([word for word in words if "=" in word])
        if name.isdecimal():
            self.visit(self.row(name).open(**parameters))
        elif name in _WAYS and len(names) == 1 and names[0].isdecimal():
            self.visit(getattr(self.row(names[0]), name)(**parameters))
        elif name in ("instructions", "mixed") and "code" not in parameters:
            self.visit(getattr(self.profile, name)(" ".join(names) or None, **parameters))
        elif name in self.views:
            if names:
                subject = (self.views[name].parameters or "name").split()[0]
                parameters[subject] = " ".join(names)
            self.visit(self.profile.view(name, **parameters))
        else:
            raise Error(f"{name!r} is neither a command nor a view; try help")

    def completenames(self, text: str, *ignored: Any) -> list[str]:
        return [*super().completenames(text), *(v for v in self.views if v.startswith(text))]

    def emptyline(self) -> bool:
        place = self.trail[-1]
        if place.first + self.page < len(place.rows):
            self.show(place.first + self.page)
        return False

    def do_up(self, _: str) -> None:
        self.show(self.trail[-1].first - self.page)

    def do_hot(self, _: str) -> None:
        heats = [heat or 0 for heat in self.column("self_percent")]
        for row, kind in enumerate(self.column("kind")):
            if kind == "region":  # a subtotal
                heats[row] = 0
        self.show_around(heats.index(max(heats)) if heats else 0)

    def do_back(self, _: str) -> None:
        if len(self.trail) > 1:
            self.trail.pop()
        self.show()

    def do_row(self, number: str) -> None:
        row = self.row(number)
        self.say(render(row._table, layout="record", first=row._index, title=False, notes=False))

    def do_views(self, _: str) -> None:
        self.say(render(call("views"), width=0))

    def do_filter(self, line: str) -> None:
        self.profile = self.whole.filter(**_parameters(shlex.split(line)))
        self.visit(self.profile.functions())

    def do_save(self, path: str) -> None:
        if not path:
            raise Error("save needs a path")
        self.profile.save(os.path.expanduser(path))

    def do_help(self, _: str) -> None:
        self.say(_HELP)

    def do_quit(self, _: str) -> bool:
        return True

    def do_EOF(self, _: str) -> bool:
        self.say("")
        return True

    do_b, do_q = do_back, do_quit


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _parameters(words: list[str]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise Error(f"expected KEY=VALUE, not {word!r}")
        if name == "label":  # the one that may be repeated
            key, _, value = value.partition("=")
            parameters.setdefault(name, {})[key] = value
        else:
            parameters[name] = value
    return parameters
