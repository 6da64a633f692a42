import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import BUILD

MOST_MISSES = 25
ATTEMPTS = 3
failures = {}  # by test, whether noise could explain it


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    report.may_be_noise = bool(call.excinfo and call.excinfo.errisinstance(AssertionError))


def pytest_runtest_logreport(report):
    if report.failed:
        is_noise = getattr(report, "may_be_noise", False)
        failures[report.nodeid] = failures.get(report.nodeid, True) and is_noise


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    """A busy neighbour or a paused virtual CPU can push a share out of its tolerance. So a test
    that failed an assertion is measured again with the machine to itself, where a bias fails it
    every time. A crash, a timeout or support.Harm is final."""
    yield
    attempt = int(os.environ.get("TEST_ATTEMPT", 1))
    if (hasattr(session.config, "workerinput") or attempt >= ATTEMPTS or
            session.exitstatus != pytest.ExitCode.TESTS_FAILED or
            not 0 < len(failures) <= MOST_MISSES or not all(failures.values())):
        return
    print(f"Measuring again, alone: attempt {attempt + 1} of {ATTEMPTS}", flush=True)
    session.exitstatus = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *failures],
        cwd=session.config.rootpath, env={**os.environ, "TEST_ATTEMPT": str(attempt + 1)},
        timeout=600).returncode


@pytest.fixture(scope="module")
def public():
    """A folder that an ordinary user can use, with a copy of the build in it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        for part in "bin", "lib", "share":
            shutil.copytree(BUILD / part, Path(folder) / part, symlinks=True)
        yield Path(folder)
