"""Sampling a process that listens, and looking at it while it runs."""

from __future__ import annotations

import os
import weakref
from typing import Any

from ._native import Error, Value, call, encode, unsampled
from ._profile import Profile
from ._rows import Row, Rows


def _disconnect(handle: int, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves its parent's connection alone
        call("disconnect", handle)


class Connection:
    """A line to another process and to its workers, present and future. `connect` makes one."""

    __module__ = "vmscope"

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._handle: int = call("connect", pid)
        self._disconnect = weakref.finalize(self, _disconnect, self._handle, os.getpid())

    def _call(self, primitive: str, *arguments: object) -> Any:
        if not self._disconnect.alive:
            raise Error(f"the connection to process {self.pid} is closed")
        return call(primitive, self._handle, *arguments)

    def start(self, **options: Value) -> None:
        """Starts sampling there, or goes on after `stop`. Takes the options of `vmscope.start`."""
        self._call("remote_start", encode(options))

    def stop(self) -> None:
        """Pauses sampling and keeps the samples."""
        self._call("remote_stop")

    def clear(self) -> None:
        """Discards the samples taken so far."""
        self._call("remote_clear")

    @unsampled()
    def status(self) -> Row:
        """As `vmscope.status`, summed over so many `processes`."""
        return Rows(self._call("remote_status"))[0]

    @unsampled()
    def profile(self) -> Profile:
        """A profile of what has been sampled so far, built in this process. Sampling goes on."""
        return Profile(self._call("remote_profile"))

    def close(self) -> None:
        """Disconnects, which stops the sampling that was started from here."""
        self._disconnect()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<vmscope.Connection to {self.pid}{'' if self._disconnect.alive else ', closed'}>"


def connect(pid: int) -> Connection:
    """Reaches a process that called `listen`, or that runs under ``vmscope run --listen``."""
    return Connection(pid)
