"""A profile's samples, one by one."""

from __future__ import annotations

import functools
from typing import Iterator, Mapping, NamedTuple

from ._native import Handle, Value, call, encode, unsampled

_PAGE = 20_000  # samples that are fetched at a time


class Frame(NamedTuple):
    """One call in a stack. Where the JIT merged lines, `line` to `last_line` is the range."""

    name: str
    file: str | None
    line: int | None
    last_line: int | None
    inlined: bool


class Sample(NamedTuple):
    """Where one thread was at one moment. Its `stack` has the innermost call first."""

    address: int | None
    thread_id: int
    thread_name: str | None
    time: float  #: seconds, on the scale of the filters `from_` and `to`
    stack: tuple[Frame, ...]
    process: int
    category: str
    weight: float  #: the seconds that the sample stands for


def read_samples(handle: Handle, filters: Mapping[str, Value]) -> Iterator[Sample]:
    frame = functools.lru_cache(maxsize=None)(Frame)

    @functools.lru_cache(maxsize=None)
    def stack(query: str) -> tuple[Frame, ...]:
        rows = call("view", handle.number, query).select(
            "name", "file", "line", "last_line", "role")
        calls = [row for row in rows if row[-1] != "machinery"] or rows
        return tuple(frame(*place, role == "inlined") for *place, role in calls)

    @unsampled()
    def read(since: float | None, limit: int | None) -> list[Sample]:
        query = f"samples?{encode(filters)}&{encode({'from': since, 'limit': limit})}"
        rows = call("view", handle.number, query).select(
            "address", "thread", "thread_name", "time", "key", "process", "category", "weight")
        return [Sample(address, thread, name, time, stack(key.partition("&")[0]) if key else (),
                       process, category, weight / 1e9)
                for address, thread, name, time, key, process, category, weight in rows]

    if filters.get("limit") is not None:
        yield from read(None, None)
        return
    since, size = None, _PAGE
    while len(page := read(since, size)) == size:
        # The last moment may have more samples, so the next page begins with all of it.
        since = page[-1].time
        size = 2 * size if page[0].time == since else _PAGE
        yield from (sample for sample in page if sample.time < since)
    yield from page
