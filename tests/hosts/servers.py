"""Processes that go on while a test looks at them, as this user or another."""

import http.client
import os
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

from support import VMSCOPE, Profile

IS_ROOT = os.getuid() == 0
AS_USER = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") if IS_ROOT else ()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


@contextmanager
def started(*command, env=None, **options):
    """A process that has said "ready", and goes on when its input is closed."""
    with subprocess.Popen([str(word) for word in command], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, env={**os.environ, **(env or {})},
                          **options) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()
            Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


@contextmanager
def attached(folder, pid, *flags, command=(VMSCOPE,)):
    """Records for the time of the block. The profile's `done` is then what the command said."""
    profile = Profile(folder / "attached.vmscope")
    words = ["timeout", 60, *command, "attach", pid, "-o", profile.path, *flags]
    with subprocess.Popen(map(str, words), text=True, stderr=subprocess.PIPE) as attach:
        try:
            said = ""
            while "recording process" not in said:
                said += (line := attach.stderr.readline())
                assert line, said
            yield profile
        finally:
            attach.terminate()
        profile.done = said + attach.stderr.read()
    assert attach.returncode == 0, profile.done


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def spare_port():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]


def get(port, path="/"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200
        return response.read()
