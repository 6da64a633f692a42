"""Debian's gunicorn on PyPy, attached under load."""

import os
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import attached, children_of, get, spare_port, wait_for
from stacks import line_of
from support import PYPY, VMSCOPE, expect_unharmed

APPLICATION = """import os
def score(word, counts):
    counts[word] = counts.get(word, 0) + 1
    vowels = word.translate(CONSONANTS)
    return len(vowels)
def handle(environment, respond):
    counts, total = {}, 0
    for i in range(4000):
        total += score(WORDS[i % 50], counts)
    respond("200 OK", [])
    return [b"%d %d" % (total, os.getpid())]
WORDS = ["the quick brown fox number %d" % i for i in range(50)]
CONSONANTS = dict.fromkeys(map(ord, "bcdfghjklmnpqrstvwxyz"))
"""
# On PyPy, eventlet takes half a minute to search the heap for locks, of which we need none.
CONFIGURATION = """
import sys
if "eventlet" in sys.argv:
    import eventlet.patcher
    eventlet.patcher._green_existing_locks = lambda *_: None
"""


def is_up(port):
    try:
        return get(port)
    except ConnectionError:
        return False


@pytest.mark.parametrize("worker", ["sync", "eventlet"])
def test_it_fails_no_request_and_the_hot_line_is_found(tmp_path, worker):
    (tmp_path / "application.py").write_text(APPLICATION)
    (tmp_path / "gunicorn.conf.py").write_text(CONFIGURATION)
    # Debian's folder also has CPython's greenlet, so it must come after PyPy's own.
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.path.append('/usr/lib/python3/dist-packages')")
    port = spare_port()
    command = [VMSCOPE, "run", "--paused", "--listen", "--", PYPY, "-B", "-m", "gunicorn",
               "--bind", f"127.0.0.1:{port}", "--workers", "2", "--worker-class", worker,
               "--pid", "pid", "--error-logfile", "log", "application:handle"]
    with subprocess.Popen(["timeout", "90", *command], cwd=tmp_path, stdin=subprocess.DEVNULL,
                          env={**os.environ, "PYTHONPATH": str(tmp_path)}) as server:
        try:
            right = wait_for(lambda: is_up(port)).split()[0]
            master = int((tmp_path / "pid").read_text())
            wait_for(lambda: len(children_of(master)) == 2)
            early, workers = children_of(master), Counter()
            with attached(tmp_path, master) as profile, ThreadPoolExecutor(3) as clients:
                os.kill(master, signal.SIGTTIN)  # one more worker
                while min([workers[pid] for pid in workers if pid not in early], default=0) < 10:
                    assert workers.total() < 3000
                    for answer, pid in map(bytes.split, clients.map(get, [port] * 30)):
                        expect_unharmed(answer, right)
                        workers[int(pid)] += 1
            expect_unharmed(get(port).split()[0], right)
        finally:
            server.terminate()
    assert "Traceback" not in (tmp_path / "log").read_text()

    hottest = profile.report("line")[0]
    assert hottest["name"] == f"application.py:{line_of(APPLICATION, 'translate')}"
    assert "word.translate" in hottest["text"]
    for pid in (pid for pid in workers if workers[pid] >= 10):
        assert profile.report("function", "--process", pid, "--name", "score"), pid
