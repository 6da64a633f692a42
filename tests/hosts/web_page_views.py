"""Compares the rows that web_page_rows.js collected from a page with the views in C.

The page adds its samples up itself, in JavaScript. Where no view has a figure of the page's (the
flame graph's levels of recursion, the VM's own frames, the time in an instruction's calls), it is
added up here from the views `samples` and `stack`.

Usage: web_page_views.py PROFILE < what web_page_rows.js returned
"""

import bisect
import functools
import itertools
import json
import re
import sys
from collections import defaultdict, namedtuple
from typing import Any, Callable, Iterable, Iterator

import pytest
import vmscope
from vmscope import Profile, Row

Json = dict[str, Any]
Cells = list[Any]  # strings that say what a row is, and its numbers

# The page keeps weights in whole microseconds. Here a sample weighs at least 160, and the error may
# be in both a part and the whole.
ROUNDING = 0.007

Sample = namedtuple("Sample", "percent category frames")
Frame = namedtuple("Frame", "function is_machinery instruction")


def summed(rows: Iterable[Cells]) -> dict[tuple[str, ...], list[float]]:
    """Rows by their strings. The value is how many rows have those, and their numbers' sums."""
    sums = {}
    for row in rows:
        key = tuple(cell for cell in row if isinstance(cell, str))
        figures = [1, *(cell or 0 for cell in row if not isinstance(cell, str))]
        sums[key] = [a + b for a, b in zip(figures, sums.get(key, [0] * len(figures)))]
    return sums


def expect_same(what: object, shown: list[Cells], expected: list[Cells],
                count_rows: bool = True) -> None:
    shown, expected = summed(shown), summed(expected)
    assert shown.keys() == expected.keys(), (what, shown.keys() ^ expected.keys())
    first = 0 if count_rows else 1
    for key, figures in expected.items():
        for found, figure in zip(shown[key][first:], figures[first:], strict=True):
            allowed = 0 if isinstance(figure, int) else ROUNDING * figure
            assert abs(found - figure) <= allowed + 1e-6, (what, key, shown[key], figures)


def number(text: str) -> float:
    return float(text.replace(",", "").rstrip("%") or 0)


def id_in(key: str | None, parameter: str) -> int | None:
    found = re.search(rf"[?&]{parameter}=(\d+)", key or "")
    return found and int(found[1])


def identity(name: str, file: str | None, function: int | None, library: str | None) -> str:
    """As in web_page_rows.js. The view `stack` gives no id for a function without a file, so
    the profile must not have two such functions with one name in one library."""
    return f"{name} {function if file else library or ''}"


def span(row: Row) -> str:
    return f"{row.line}-{row.last_line}" if row.last_line > row.line else str(row.line)


def largest_categories(of: str, weights: dict[str, float]) -> list[Cells]:
    """The rows of a legend, which has room for four. Any that tie for its last place may show."""
    whole, ranked = sum(weights.values()), sorted(weights.values(), reverse=True)
    return [[of, name, 100 * weight / whole] for name, weight in weights.items()
            if weight and (len(ranked) < 5 or weight > (1 + ROUNDING) * ranked[4])]


def expect_legends(what: object, shown: list[Cells], weights: dict[str, dict[str, float]]) -> None:
    expected = [row for of in weights for row in largest_categories(of, weights[of])]
    assert all(weights[of][name] for of, name, _ in shown), what
    wanted = summed(expected)
    expect_same(what, [row for row in shown if tuple(row[:2]) in wanted], expected)


class Comparison:
    """A whole page beside its profile."""

    def __init__(self, page: Json, profile: Profile) -> None:
        self.page, self.profile = page, profile
        self.periods = profile.timeline(buckets=len(page["screens"][0]["periods"]))
        self.seconds = sum(row.weight for row in profile.view("samples", limit=1 << 30)) / 1e9

    @functools.cache
    def frames(self, query: str) -> list[Frame]:
        return [Frame(identity(row.name, row.file, id_in(row.source_key, "function"), row.where),
                      row.role == "machinery", self.instruction(id_in(row.key, "code"), row.offset))
                for row in self.profile.view(query)]

    def instruction(self, code: int | None, offset: int) -> tuple[int, int] | None:
        """The code and the start of the instruction in which an offset lies."""
        offsets = self.listing(code)[0] if code else []
        return (code, offsets[bisect.bisect(offsets, offset) - 1]) if offsets else None

    @functools.cache
    def listing(self, code: int) -> tuple[list[int], list[int]]:
        """The offsets of the instructions, and the indexes of the rows that have samples."""
        rows = list(self.profile.view("instructions", code=code))
        return ([row.offset for row in rows if row.kind == "instruction"],
                [at for at, row in enumerate(rows) if row.self or row.in_calls])

    def tasks(self) -> Iterator[tuple[Json, Cells]]:
        """The filter for each choice of the list of threads, and what that choice should say."""
        threads = sorted(self.profile.threads(), key=lambda row: -row.self_percent)
        for text, _ in self.page["threads"]:
            task = int(text.split()[-1])
            if text.startswith("process "):
                rows = [row for row in self.profile.processes() if row.pid == task]
                yield {"process": task}, [text, sum(row.self_percent for row in rows)]
            else:
                threads.remove(row := next(row for row in threads if row.tid == task))
                yield {"thread": row.key.partition("thread=")[2]}, [text, row.self_percent]
        assert len(threads) == (0 if self.page["threads"] else 1)

    def check(self) -> None:
        self.check_facts()
        tasks = list(self.tasks())
        self.check_choices([choice for _, choice in tasks])
        for screen in self.page["screens"]:
            Screen(self, screen, self.filters(screen["filter"], tasks)).check()

    def check_facts(self) -> None:
        info, about = self.profile.info(), self.page["about"]
        assert f" {info.samples:,} samples · " in self.page["facts"]
        seconds = re.search(r"([\d.]+) s of", self.page["facts"])[1]
        assert float(seconds) == pytest.approx(self.seconds, rel=0.01)
        facts = [fact for fact in info.items() if fact[1] is not None and fact[0] != "command"]
        for title, text, (name, value) in zip(about[::2], about[1::2], facts, strict=True):
            assert name.replace("_", " ").startswith(title)
            rounding = 0.051 if text.endswith("%") else 0.00051
            assert text == value or abs(number(text.rstrip(" s")) - value) < rounding

    def check_choices(self, choices: list[Cells]) -> None:
        """These were written before the script took over, so they have one decimal."""
        choices += [[row.name, row.self_percent] for row in self.profile.labels() if row.key]
        shown = self.page["threads"] + self.page["labels"]
        for found, expected in zip(sorted(shown), sorted(choices), strict=True):
            assert found == [expected[0], pytest.approx(expected[1], abs=0.1)]

    def filters(self, chosen: Json, tasks: list[tuple[Json, Cells]]) -> Json:
        """The views' filters for what was chosen in the page."""
        filters = {"category": chosen.get("category")}
        if "thread" in chosen:
            filters |= tasks[chosen["thread"] - 1][0]
        if "label" in chosen:
            filters["label"] = self.page["labels"][chosen["label"] - 1][0]
        if "time" in chosen:
            first, end = chosen["time"]
            filters |= {"from": self.periods[first]["from"], "to": self.periods[end - 1].to}
        return filters


class Screen:
    """All that the page shows under one filter."""

    def __init__(self, whole: Comparison, shown: Json, filters: Json) -> None:
        self.whole, self.shown, self.filters = whole, shown, filters
        self.machinery = "machinery" in shown["filter"]
        profile = whole.profile.filter(**filters)
        self.lazy_view = profile.view
        self.view = functools.cache(lambda *name, **query: list(profile.view(*name, **query)))
        rows = self.view("samples", limit=1 << 30)
        self.weight = sum(row.weight for row in rows)
        self.samples = [Sample(100 * row.weight / self.weight, row.category,
                               whole.frames(row.key.partition("&")[0]))
                        for row in rows]

    def expect(self, what: object, shown: list[Cells], expected: list[Cells],
               **options: bool) -> None:
        expect_same((what, self.filters, self.machinery), shown, expected, **options)

    def without(self, *names: str) -> Profile:
        kept = {name: value for name, value in self.filters.items() if name not in names}
        return self.whole.profile.filter(**kept)

    def check(self) -> None:
        self.check_header()
        self.check_timeline()
        self.check_flame_graph()
        if self.machinery:
            self.check_functions_with_machinery()
        else:
            self.check_tree()
            self.check_functions()
        self.check_search()
        self.check_lines()
        self.check_code()
        self.expect("aborts", [
            [cells["Outcome"], cells["Began at"], cells["Stopped at"], cells["Reason"],
             number(cells["Share"]), number(cells["Attempts"])]
            for cells in (row["cells"] for row in self.shown["aborts"])
        ], [[row.outcome, row.name, row.stopped or "", row.reason, row.self_percent, row["count"]]
            for row in self.whole.profile.aborts()])

    def check_header(self) -> None:
        self.expect("selection", [self.shown["selection"]],
                    [[len(self.samples), self.weight / 1e7 / self.whole.seconds]])
        self.expect("categories", [row for row in self.shown["categories"] if row[1]],
                    [[row.name, row.self_percent] for row in self.without("category").categories()])

    def check_timeline(self) -> None:
        """It always shows the whole time, and what the JIT did in all processes."""
        everything, profile = self.whole.periods, self.without("from", "to")
        periods = profile.timeline(buckets=len(everything), from_=everything[0]["from"],
                                   to=everything[-1].to)
        seconds = sum(row.weight for row in profile.view("samples", limit=1 << 30)) / 1e9
        self.expect("timeline", self.shown["periods"], [
            [str(at), row.self, row.self_percent * seconds / 100, jit.compiles, jit.aborts,
             jit.flushes] for at, (row, jit) in enumerate(zip(periods, everything, strict=True))])
        names = [name for name, _ in self.shown["categories"]]
        expect_legends(("timeline", self.filters), self.shown["period categories"],
                       {str(at): {name: row[name] for name in names}
                        for at, row in enumerate(periods)})

    def calls(self, sample: Sample) -> list[str]:
        """The innermost machinery stays if it reaches up to the root or to a cut."""
        shown = [frame for frame in sample.frames if self.machinery or not frame.is_machinery]
        if not shown or (not self.machinery and shown[0].function.startswith("(cut)")):
            shown[:0] = itertools.takewhile(lambda frame: frame.is_machinery, sample.frames)
        return [frame.function for frame in shown]

    def check_flame_graph(self) -> None:
        frames, weights = [], defaultdict(lambda: defaultdict(float))
        for sample in self.samples:
            calls = self.calls(sample)[::-1]
            for depth in range(1, len(calls) + 1):
                path = "\n".join(calls[:depth])
                frames.append([path, sample.percent, sample.percent * (depth == len(calls)), 1,
                               sample.percent])
                weights[path][sample.category] += sample.percent
        self.expect("flame graph", self.shown["frames"], frames, count_rows=False)
        expect_legends(("flame graph", self.filters), self.shown["frame categories"], weights)

    def check_tree(self) -> None:
        """The view has one row for a function and its direct calls to itself."""
        shown, rows, path = [], [], []
        for calls, total, own, samples, _ in self.shown["frames"]:
            calls = calls.split("\n")
            folded = [name for name, caller in zip(calls, [None, *calls]) if name != caller]
            is_outermost = calls[-2:-1] != calls[-1:]
            shown.append([*folded, own, total * is_outermost, samples * is_outermost])
        for row in self.view("tree", min=0):
            path[row.depth:] = [identity(row.name, row.file, row.id, row.where)]
            rows.append([*path, row.self_percent, row.total_percent, row.total])
        self.expect("tree", shown, rows, count_rows=False)

    def check_table(self, tab: str, titles: tuple[str, ...], rows: Iterable[Row],
                    describe: Callable[[Row], tuple[str, ...]]) -> None:
        """`describe` gives the cells of a view's row that the page has under `titles`."""
        shown = [[*(row["cells"][title] for title in titles),
                  *(number(row["cells"][title]) for title in ("Self", "Samples", "Total"))]
                 for row in self.shown[tab]]
        assert [row[-3] for row in shown] == sorted((row[-3] for row in shown), reverse=True)
        self.expect(tab, shown, [[*describe(row), row.self_percent, row.self, row.total_percent]
                                 for row in rows])

    def check_bars(self, tab: str, title: str, name: Callable[[Row], str]) -> None:
        """A bar divides a row's own time among the categories."""
        shown = [[row["cells"][title], piece.split()[0],
                  number(piece.split()[1]) * number(row["cells"]["Self"]) / 100]
                 for row in self.shown[tab] for piece in row["bar"]]
        self.expect(f"bars of {tab}", shown, [
            [name(row), category.name, row.self_percent * category.self_percent / 100]
            for category in self.view("categories")
            for row in self.without("category").view(tab, category=category.name) if row.self])

    def check_functions(self) -> None:
        rows = {(row.name, row.id or 0): row for row in self.view("functions")}
        is_filtered = any(self.filters.values())
        self.check_table("functions", ("Function", "Where"),
                         [row for row in rows.values() if row.total or not is_filtered],
                         lambda row: (row.name, row.where or ""))
        self.check_bars("functions", "Function", lambda row: row.name)
        for shown in self.shown["functions"]:
            function, detail = shown["function"]["id"], shown["detail"]
            row = rows[shown["cells"]["Function"], function]
            bound = shown["cells"].get("Up to", "")
            if is_filtered:
                assert bound == "?" or not (bound or row.up_to_percent), row.name
            else:
                self.expect("up to", [[row.name, number(bound)]], [[row.name, row.up_to_percent]])
            if not function or not row.total:
                continue
            self.expect("heading", detail["heading"],
                        [[row.name, row.self_percent, row.self, row.total_percent]])
            for title, view in ("Called by", "callers"), ("Calls", "callees"):
                self.expect(f"{view} of {row.name}", detail[title],
                            [[identity(other.name, other.file, other.id, other.where),
                              other.total_percent]
                             for other in self.view(view, function=function)])
            self.check_source(function, detail["source"])
            self.check_code_at(row.name, detail, self.view("code-at", function=function))

    def check_functions_with_machinery(self) -> None:
        table, calls = [], defaultdict(list)
        for sample in self.samples:
            names = self.calls(sample)
            table.append([names[0], sample.percent, 1, 0])
            table += [[name, 0, 0, sample.percent] for name in set(names)]
            for callee, caller in set(zip(names, names[1:])):
                calls["Called by", callee].append([caller, sample.percent])
                calls["Calls", caller].append([callee, sample.percent])
        self.expect("functions", [
            [row["identity"],
             *(number(row["cells"][title]) for title in ("Self", "Samples", "Total"))]
            for row in self.shown["functions"] if number(row["cells"]["Total"])
        ], table, count_rows=False)
        for row in self.shown["functions"]:
            name = row["identity"]
            for title in "Called by", "Calls":
                self.expect((title, name), row["detail"][title], calls[title, name],
                            count_rows=False)
            if row["function"]["id"]:
                self.check_source(row["function"]["id"], row["detail"]["source"])

    def check_search(self) -> None:
        found = {row["identity"]: number(row["cells"]["Self"]) for row in self.shown["functions"]
                 if "ti" in f"{row['cells']['Function']} {row['cells']['Where']}".lower()}
        total = sum(sample.percent for sample in self.samples if found.keys() & self.calls(sample))
        self.expect("search", [self.shown["search"]], [[total, len(found), sum(found.values())]])

    def check_source(self, function: int, shown: list[Cells]) -> None:
        """The page's shares are of all the time, as in `lines`; those of `source` are not."""
        self.expect(f"source of {function}", shown, [
            [span(row), "" if row.last_line > row.line else row.text or "(no source)",
             row.self_percent, row.total_percent]
            for row in self.view("lines", function=function) if row.line])

    def check_code_at(self, what: str, detail: Json, rows: list[Row]) -> None:
        expected = [[str(row.id), row.self_percent] for row in rows if row.id]
        self.expect(f"code of {what}", detail["code"], expected, count_rows=False)
        for code, percent in detail.get("shared code", []):
            self.expect(f"instructions of {what}", [[code, percent]],
                        [row for row in expected if row[0] == code], count_rows=False)

    def check_lines(self) -> None:
        rows = self.view("lines")
        self.check_table("lines", ("Line", "Function"), rows,
                         lambda row: (row.name.replace("-", "–") if row.last_line != row.line
                                      else row.name, row.function or ""))
        self.check_bars("lines", "Function", lambda row: row.function or "")
        for shown in self.shown["lines"]:
            if shown["detail"] and "line" in shown:
                covering = [row for row in self.view("lines", function=shown["function"]["id"])
                            if row.self and row.line and row.line <= shown["line"]
                            and shown["lastLine"] <= row.last_line]
                self.check_code_at(shown["cells"]["Line"], shown["detail"],
                                   [code for row in covering for code in row.open()])

    def check_code(self) -> None:
        self.check_table("code", ("Machine code",), self.view("code"), lambda row: (row.name,))
        self.check_bars("code", "Machine code", lambda row: row.name)
        in_calls = defaultdict(float)
        for sample in self.samples:
            places = [frame.instruction for frame in sample.frames]
            for place in set(places) - {places[0]}:
                in_calls[place] += sample.percent
        for shown in self.shown["code"]:
            if code := shown["code"]["id"]:
                row, = self.view("match", text=f"#{code}")
                self.check_instructions(row, shown["detail"]["instructions"], in_calls)

    def check_instructions(self, code: Row, shown: list[Cells],
                           in_calls: dict[tuple[int, int], float]) -> None:
        """Unfiltered, every row of a listing that is not folded. Otherwise those with samples."""
        is_whole = not self.shown["filter"] and not any(
            text.endswith("without samples") for _, text, *_ in shown)
        rows = self.lazy_view("instructions", code=code.id)
        _, sampled = self.whole.listing(code.id)
        expected = []
        for row in rows if is_whole else (rows[at] for at in sampled):
            if is_whole or row.self or row.in_calls:
                percent = (row.self_percent or 0) * code.self_percent / 100
                expected.append([f"{row.offset:x}", row.text.split()[0], percent,
                                 row.in_calls and in_calls[code.id, row.offset], row.self]
                                if row.kind == "instruction"
                                else ["", row.text.split("  ")[0], percent, 0, 0])
        self.expect(f"instructions of {code.name}",
                    [row for row in shown if is_whole or row[2] or row[3]], expected)


if __name__ == "__main__":
    Comparison(json.load(sys.stdin), vmscope.open(sys.argv[1])).check()
