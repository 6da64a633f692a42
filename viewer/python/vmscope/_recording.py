"""Recording another process, by way of the `vmscope` command.

The command records for as long as our end of a socket is open, so sampling ends however this
process does. It sends ``recording PID``, and later ``finished`` or ``failed MESSAGE``.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import weakref
from typing import Any, Iterator, Sequence

from . import _profile
from ._native import Error, Path, Value, installed, library
from ._profile import Profile
from ._samples import Sample

_PATIENCE = 30  # seconds that an exiting script waits for its profile to be written
_DUPLICATE = 1030  # F_DUPFD_CLOEXEC, which PyPy has no name for
_LOADING = 10  # seconds in which a new program must have loaded the recorder
_OPTIONS = ("rate", "mode", "trigger", "budget", "last", "exact_lines", "source_path")
_controls: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _drop_controls() -> None:
    """A forked child that held a socket would keep sampling alive after its parent's death."""
    for control in list(_controls):
        control.close()


os.register_at_fork(after_in_child=_drop_controls)


class _Session:
    """One run of the command. A thread awaits its end, and holds no `Recording` alive."""

    def __init__(self, verb: str, words: list[Path], path: Path | None,
                 popen: dict[str, Any]) -> None:
        self.owner = os.getpid()
        self.ended = threading.Event()
        self.outcome: Profile | Error = Error("the recording could not be read")
        with contextlib.ExitStack() as resources:
            if path is None:
                folder = tempfile.mkdtemp(prefix="vmscope-")
                resources.callback(_remove, folder, self.owner)
                path = os.path.join(folder, "recording.vmscope")
            self.path = os.path.abspath(path)
            self.control, theirs = socket.socketpair()
            resources.enter_context(self.control)
            _controls.add(self.control)
            with theirs:  # out of the way of the standard streams, in case those are closed
                passed = fcntl.fcntl(theirs, _DUPLICATE, 3)
            try:
                command = [installed("bin/vmscope"), verb, f"--control={passed}",
                           "--output", self.path, *words]
                self.process = subprocess.Popen(command, pass_fds=[passed], **popen)
            finally:
                os.close(passed)
            self.pid = self._await_start(_LOADING if verb == "run" else None)
            self.thread = threading.Thread(
                target=self._await_end, args=(resources.pop_all(), verb == "attach"),
                name="vmscope", daemon=True)
            self.thread.start()

    def _expect(self, wanted: str) -> str:
        line = b""
        with contextlib.suppress(ConnectionError):
            while (byte := self.control.recv(1)) not in (b"\n", b""):
                line += byte
        word, _, rest = os.fsdecode(line).partition(" ")
        if word == wanted:
            return rest
        raise Error(rest if word == "failed" else "the vmscope command was ended early")

    def _await_start(self, patience: float | None) -> int:
        try:
            self.control.settimeout(patience)
            try:
                self.control.recv(1, socket.MSG_PEEK)
            except socket.timeout:
                self.control.shutdown(socket.SHUT_WR)  # now the command says what is wrong
            except ConnectionError:
                pass
            self.control.settimeout(None)
            return int(self._expect("recording"))
        except BaseException:  # the caller gets nothing to end the program with
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=1)
            raise

    def _await_end(self, resources: contextlib.ExitStack, reap: bool) -> None:
        try:
            with resources:
                self._expect("finished")
                self.outcome = _profile.open(self.path)
            if reap:
                self.process.wait()
        except Error as error:
            self.outcome = error
        finally:
            self.ended.set()

    def end(self, patience: float | None) -> None:
        if os.getpid() != self.owner:
            return
        with contextlib.suppress(OSError):  # it has ended by itself
            self.control.shutdown(socket.SHUT_WR)
        if threading.current_thread() is not self.thread:
            self.ended.wait(patience)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Recording:
    """Another process being sampled. `record` makes one.

    As a context manager it stops at the end of the block. Ctrl-C in the block or in `wait` ends
    the recording instead of the script, and sets `interrupted`.
    """

    __module__ = "vmscope"

    def __init__(self, session: _Session, process: subprocess.Popen[Any] | None) -> None:
        self._session = session
        self.pid = session.pid  #: of the program that is sampled
        self.process = process  #: with `argv`: has the program's pipes and status, passes signals
        self.interrupted = False
        weakref.finalize(self, session.end, _PATIENCE)

    @property
    def running(self) -> bool:
        """False once it was stopped, or the program has ended."""
        return not self._session.ended.is_set()

    @property
    def profile(self) -> Profile:
        """What was recorded, once the recording has ended."""
        if self.running:
            raise Error("the recording is still going on; call stop() or wait() first")
        if isinstance(self._session.outcome, Error):
            raise self._session.outcome
        return self._session.outcome

    def samples(self, **filters: Value) -> Iterator[Sample]:
        """Every sample of `profile`, in order of time."""
        return self.profile.samples(**filters)

    def stop(self) -> Profile:
        """Ends sampling and returns the profile. The program goes on.

        It may be called again, from any thread, and from a signal handler.
        """
        self._check_owner()
        self.close()
        return self.profile

    def wait(self, seconds: float | None = None) -> Profile:
        """Records until the program ends, `seconds` have passed or Ctrl-C; then does `stop`."""
        self._check_owner()
        try:
            self._session.ended.wait(seconds)
        except KeyboardInterrupt:
            self.interrupted = True
        return self.stop()

    def close(self) -> None:
        """As `stop`, but a failed recording is reported only when `profile` is asked for."""
        self._session.end(None)

    def _check_owner(self) -> None:
        if os.getpid() != self._session.owner:
            raise Error("this recording belongs to the parent of this process")

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> bool:
        if os.getpid() != self._session.owner:
            return False
        if kind not in (None, KeyboardInterrupt):
            self.close()
            return False
        self.interrupted |= kind is KeyboardInterrupt
        self.stop()
        return True

    def __repr__(self) -> str:
        return f"<vmscope.Recording of {self.pid}, {'running' if self.running else 'ended'}>"


def record(*, pid: int | None = None, argv: Sequence[Path] | None = None, path: Path | None = None,
           stdin: Any = None, stdout: Any = None, stderr: Any = None, cwd: Path | None = None,
           env: dict[str, str] | None = None, **options: Value) -> Recording:
    """Samples a running process, or a new one from its first moment. Returns once sampling is on.

    :param pid: the process, as for ``vmscope attach``
    :param argv: a command to start, with `stdin`, `stdout`, `stderr`, `cwd` and `env` as for
        `subprocess.Popen`
    :param path: a file to keep the profile in
    :param options: those of `start`
    """
    popen = {"stdin": stdin, "stdout": stdout, "stderr": stderr, "cwd": cwd, "env": env}
    flags: list[Path] = [f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
                         for name, given in options.items()
                         for value in (given if isinstance(given, (list, tuple)) else [given])
                         if value is not None and value is not False]
    if (pid is None) == (argv is None):
        raise TypeError("record needs either pid or argv")
    if unknown := options.keys() - _OPTIONS:
        raise Error(f"unknown option {min(unknown)!r}; there are {', '.join(_OPTIONS)}")
    library()  # if the profile could not be read in the end, say so now
    if argv is None:
        if any(value is not None for value in popen.values()):
            raise TypeError(f"{', '.join(popen)} go with argv, not with pid")
        apart = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL,
                 "start_new_session": True}
        return Recording(_Session("attach", [*flags, "--", str(pid)], path, apart), None)
    if isinstance(argv, (str, bytes)) or not argv:
        raise TypeError("argv must be a list of words, with the program first")
    session = _Session("run", [*flags, "--", *argv], path, popen)
    return Recording(session, session.process)
