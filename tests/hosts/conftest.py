"""Another try for tests that ask for one, and the fixtures that test files share.

A busy neighbour or a paused virtual CPU can push a share out of its tolerance. So the tests whose
only failure is support.ShareMissed run again at the end, with the machine to themselves and with
new fixtures. A bias fails them every time. Any other failure is final.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from support import BUILD, ShareMissed

MOST_MISSES = 25  # more than these are not noise
TRIES = 3
# They test vmscope's own logic, and no release of the C library, a VM or a compiler.
FILES_RUN_ONCE = {"browser", "code_maps", "command", "diff", "export", "export_paths", "fallback",
                  "outputs", "parca", "recent_past", "retries", "skid", "source_path", "spies",
                  "unknown_code", "views", "web_page"}
THIS_TRY = int(os.environ.get("TEST_TRY", 1))
misses = {}  # what each test that asked for another try had measured
failed = set()  # tests that have failed for good


def pytest_configure(config):
    config.addinivalue_line("markers", "thread_shares: run by `make test-thread-shares`")
    config.addinivalue_line("markers", "run_once: not run again in Debian 13")
    # Runs that go on side by side share a lock, which another try takes for itself.
    path = os.environ.pop("TEST_TURNS", None)
    config.turns = path and os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    if path:
        fcntl.flock(config.turns, fcntl.LOCK_SH)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest files go first, so that no job is left with one of them at the end."""
    for item in items:
        if item.path.stem.removeprefix("test_") in FILES_RUN_ONCE:
            item.add_marker("run_once")
    longest = {"test_weights", "test_shares", "test_harmless", "test_spies", "test_sbcl",
               "test_switches", "test_triggers"}
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(ShareMissed) and THIS_TRY < TRIES:
        report.miss = str(call.excinfo.value)  # a report carries this from an xdist worker


def asks_for_a_try(report):
    return report.failed and hasattr(report, "miss")


def pytest_report_teststatus(report):
    return ("missed", "m", "MISSED") if asks_for_a_try(report) else None


def pytest_runtest_logreport(report):
    if asks_for_a_try(report):
        misses[report.nodeid] = report.miss
    elif report.failed:
        failed.add(report.nodeid)


def pytest_collectreport(report):
    if report.failed:
        failed.add(report.nodeid)


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        terminalreporter.write_line(f"Not run: {report.nodeid}: {reason}")
    if misses or THIS_TRY == 1:
        terminalreporter.write_line(f"Tests that asked for another try: {len(misses)}")
    for test, miss in misses.items():
        terminalreporter.write_line(f"  {test}: {miss}")


def signal_background(root, number):
    """`.ci/run` names the process group that it runs beside the tests, in a file that it keeps
    locked for as long. Even at idle priority that group changes when the kernel runs a thread."""
    with suppress(FileNotFoundError, ProcessLookupError), \
            open(root / "build" / "background-group") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            os.killpg(int(file.read()), number)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    yield
    tests = [test for test in misses if test not in failed]
    if not tests or hasattr(session.config, "workerinput"):
        return
    if session.shouldfail or session.exitstatus != pytest.ExitCode.TESTS_FAILED:
        print("No other try, since the run was stopped early")
        return
    if len(tests) > MOST_MISSES:
        print(f"No other try, since more than {MOST_MISSES} tests asked")
        return
    if session.config.turns:
        fcntl.flock(session.config.turns, fcntl.LOCK_EX)
    print(f"Measuring again, alone: try {THIS_TRY + 1} of {TRIES}", flush=True)
    signal_background(session.config.rootpath, signal.SIGSTOP)
    try:
        status = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
            cwd=session.config.rootpath, env={**os.environ, "TEST_TRY": str(THIS_TRY + 1)},
            timeout=600).returncode
    finally:
        signal_background(session.config.rootpath, signal.SIGCONT)
    if status == 0 and not failed:
        session.exitstatus = pytest.ExitCode.OK
    if THIS_TRY == 1:
        print(f"The run {'failed' if session.exitstatus else 'passed'}. "
              f"Failed at once: {len(failed)}. Asked for another try: {len(misses)}.")


@pytest.fixture(scope="module")
def public():
    """A folder that an ordinary user can use, with a copy of the build in it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for part in "bin", "lib", "share":
            shutil.copytree(BUILD / part, Path(folder) / part, symlinks=True)
        yield Path(folder)
