"""Sampling this process."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import sys
import warnings
from threading import RLock, get_ident
from typing import Any, Callable, Iterator, Protocol, TypeVar, cast, overload

from . import _cpython, _pypy
from ._native import Path, Value, call, encode, library, unsampled
from ._profile import Profile
from ._rows import Row, Rows

Function = TypeVar("Function", bound=Callable[..., Any])


_lock = RLock()  # for loading the host, and keeping it in step with sampling


def _renew_lock() -> None:
    global _lock
    _lock = RLock()


os.register_at_fork(after_in_child=_renew_lock)


@functools.lru_cache(maxsize=None)
def _host() -> Any:
    """The module that knows this VM's frames, or None."""
    with unsampled(), _lock:
        host = (_pypy.load(library()._name) if sys.implementation.name == "pypy"
                else _cpython.load())
    if not host:
        warnings.warn("vmscope cannot read the functions and labels of this Python, so the profile "
                      "will show native code alone", RuntimeWarning, stacklevel=_depth_of_caller())
    return host


def _depth_of_caller() -> int:
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, depth = frame.f_back, depth + 1
    return depth


def _begin(primitive: str, options: dict[str, Value]) -> Any:
    with unsampled(), _lock:
        if host := _host():
            host.before_start(options)
        return _switch(primitive, encode(options))


def _switch(primitive: str, *arguments: int | bytes | str) -> Any:
    """Calls a primitive that changes how sampling runs, and lets the host follow."""
    with unsampled(), _lock:
        try:
            return call(primitive, *arguments)
        finally:
            if _host.cache_info().currsize and (host := _host()):
                host.follow_sampling()


def start(**options: Value) -> None:
    """Starts sampling all threads, or goes on after `stop`.

    :param rate: samples a second, from 1 to 10,000; 1,000 by default
    :param mode: ``"cpu"``, or ``"wall"`` to see where threads wait too
    :param budget: lowers the rate to keep the cost under this percentage
    :param last: keeps only this many seconds of the recent past
    :param trigger: ``"auto"``, ``"timer"``, ``"perf"`` or ``"thread"``
    :param source_path: a folder, or a list of them, in which to look for source files
    """
    _begin("start", options)


def stop() -> None:
    """Pauses sampling and keeps the samples."""
    _switch("stop")


def clear() -> None:
    """Discards the samples taken so far."""
    call("clear")


def status() -> Row:
    """Whether sampling is `running`, how, and what it has `taken`, `lost` and `cost`."""
    with unsampled():
        return Rows(call("status"))[0]


def profile() -> Profile:
    """A profile of what has been sampled so far. Sampling goes on if it was on."""
    with unsampled():
        return Profile(call("profile"))


def save(path: Path) -> None:
    """Writes what has been sampled so far to a file."""
    call("save_samples", os.fsencode(path))


def stack_at(address: int) -> Rows:
    """The Python stack at an address in generated code, innermost call first."""
    _host()
    return profile().stack_at(address)


def label(key: str, value: str | None) -> None:
    """Tags the samples of this thread, greenlet or task. `None` takes the tag off."""
    if host := _host():
        host.label(key, value)


def listen() -> None:
    """Lets `vmscope attach`, `connect` and `record` reach this process and its later forks."""
    _host()
    call("listen")


def publish(*formats: str) -> None:
    """Describes generated code to perf, as ``"jitdump"``, ``"perfmap"`` or both. None ends it."""
    _host()
    call("publish", ",".join(formats))


class Spied(Protocol[Function]):
    """A function that is profiled whenever it is called."""

    __call__: Function
    profile: Profile | None  #: of the latest call that has ended


class Spy:
    """What `spy` returns: a context manager, and a decorator."""

    def __init__(self, report: Callable[[Profile], object] | None,
                 options: dict[str, Value]) -> None:
        self._report, self._options = report, options
        self._blocks: list[tuple[object, int, int, Profile]] = []  # frame, thread, spy, result

    def __enter__(self) -> Profile:
        with unsampled():
            result = Profile()
            spy = _begin("spy_begin", self._options)
            self._blocks.append((sys._getframe(1), get_ident(), spy, result))
        return result

    def __exit__(self, *exception: object) -> None:
        with unsampled():
            # The latest block of this frame, or failing that of this thread.
            frame = sys._getframe(1)
            _, _, spy, result = block = max(
                self._blocks[::-1], key=lambda block: (block[0] is frame, block[1] == get_ident()))
            self._blocks.remove(block)
            result._handle = Profile(_switch("spy_end", spy))._handle
            if self._report:
                self._report(result)

    def __call__(self, function: Function) -> Spied[Function]:
        import inspect
        if not callable(function):
            raise TypeError(f"spy decorates a function, not {function!r}; options are keywords")
        # The latest call in this thread or task. It is emptied when that call ends.
        latest: contextvars.ContextVar[set[int]] = contextvars.ContextVar("vmscope", default=set())

        def keep(result: Profile) -> None:
            spied.profile = result
            if self._report:
                self._report(result)

        @contextlib.contextmanager
        def block() -> Iterator[None]:
            if get_ident() in latest.get():  # a call inside another is part of that one's profile
                yield
                return
            latest.set(running := {get_ident()})
            try:
                with Spy(keep, self._options):
                    yield
            finally:
                running.clear()

        def plain(*args: Any, **kwargs: Any) -> Any:
            with block():
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with block():
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with block():
                return await function(*args, **kwargs)

        if inspect.isasyncgenfunction(function):
            raise TypeError("spy cannot decorate an asynchronous generator; use 'with' inside it")
        wrapper = (coroutine if inspect.iscoroutinefunction(function)
                   else generator if inspect.isgeneratorfunction(function) else plain)
        spied = cast("Spied[Function]", functools.wraps(function)(wrapper))
        spied.profile = None
        return spied


@overload
def spy(function: Function, /) -> Spied[Function]: ...


@overload
def spy(*, report: Callable[[Profile], object] | None = None, **options: Value) -> Spy: ...


def spy(function: Function | None = None, /, *,
        report: Callable[[Profile], object] | None = None,
        **options: Value) -> Spy | Spied[Function]:
    """Profiles a block, or every call of a function. The options are those of `start`.

    ::

        with vmscope.spy() as profile:
            work()

        @vmscope.spy(report=print)
        def work(): ...

    `report` is called with each profile. A decorated function keeps the latest as ``work.profile``.
    Spies may nest and overlap, and leave any other recording as it was.
    """
    return Spy(report, options) if function is None else Spy(report, options)(function)
