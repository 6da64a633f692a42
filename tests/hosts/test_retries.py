"""Only a missed share gets another try. Small suites run here under our conftest.py."""

import fcntl
import os
from collections import Counter
from pathlib import Path

import pytest
from servers import started
from support import ROOT, ShareMissed, expect_share

pytest_plugins = ["pytester"]

HOSTS = ROOT / "tests" / "hosts"
PRELUDE = """
import os, pytest
from support import expect_share, expect_unharmed, run

def count_try(name):
    with open("tries", "a+") as file:
        print(name, file=file)
        file.seek(0)
        return file.read().split().count(name)
"""
NOISY = """
def test_noisy(): expect_share(60 if count_try("noisy") == 1 else 50, 50, within=2)
"""

each_runner = pytest.mark.parametrize("options", [(), ("-n", "1")], ids=["plain", "xdist"])


@pytest.fixture
def suite(pytester, monkeypatch):
    """Runs tests. Returns the exit status, the output and the tries that `count_try` counted."""
    monkeypatch.setenv("PYTHONPATH", str(HOSTS), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("TEST_TRY", raising=False)
    pytester.makeconftest((HOSTS / "conftest.py").read_text())

    def run_suite(code, *options):
        pytester.makepyfile(test_it=PRELUDE + code)
        done = pytester.runpytest_subprocess("-q", "-p", "xdist.plugin", *options, timeout=120)
        return done.ret, done.outlines, Counter((pytester.path / "tries").read_text().split())
    return run_suite


def test_a_run_without_a_miss_says_so(suite):
    status, said, tries = suite('def test_it(): count_try("it"), expect_share(51, 50, within=2)')
    assert (status, tries) == (0, {"it": 1})
    assert "Tests that asked for another try: 0" in said


@each_runner
def test_a_miss_is_measured_again_and_named(suite, options):
    status, said, tries = suite(NOISY + 'def test_calm(): count_try("calm")', *options)
    assert (status, tries) == (0, {"noisy": 2, "calm": 1})
    assert said[said.index("Tests that asked for another try: 1") + 1] == (
        "  test_it.py::test_noisy: the share is 60.00%, not within 2 points of 50.00%")
    assert said[-1] == "The run passed. Failed at once: 0. Asked for another try: 1."


@pytest.mark.parametrize("is_locked", [True, False], ids=["current", "left behind"])
def test_the_background_is_stopped_for_another_try(suite, pytester, is_locked):
    with started("sh", "-c", "echo ready; read line", process_group=0) as background, \
            open(pytester.mkdir("build") / "background-group", "w") as file:
        print(background.pid, file=file, flush=True)
        if is_locked:
            fcntl.flock(file, fcntl.LOCK_EX)
        state = Path(f"/proc/{background.pid}/status")
        status, _, tries = suite(NOISY + f"""
@pytest.fixture(autouse=True)
def look(): count_try("stopped" if "(stopped)" in open("{state}").read() else "running")""")
        assert (status, tries["stopped"], tries["running"]) == (0, is_locked, 2 - is_locked)
        assert "(stopped)" not in state.read_text()


def test_another_try_waits_for_a_run_beside_it_and_keeps_out_the_next(suite, pytester, monkeypatch):
    monkeypatch.setenv("TEST_TURNS", str(turns := pytester.path / "turns"))
    waiter = f"-> FLOCK .* WRITE .*:$(stat -c %i {turns}) "
    script = f'echo ready; until grep -qe "{waiter}" /proc/locks; do sleep 0.05; done; touch ended'
    with started("flock", "--shared", turns, "timeout", 60, "sh", "-c", script, cwd=pytester.path):
        status, _, tries = suite(NOISY + f"""
@pytest.fixture(autouse=True)
def look():
    is_alone = run("flock", "--shared", "--nonblock", "{turns}", "true", status=None).returncode
    count_try(f"{{os.path.exists('ended')}},{{is_alone}}")""")
    assert (status, tries) == (0, {"noisy": 2, "False,0": 1, "True,1": 1})


def test_a_bias_fails_after_three_tries_with_new_fixtures(suite):
    status, said, tries = suite("""
@pytest.fixture(scope="module")
def share(): return 60 + count_try("fixture")
def test_biased(share): expect_share(share, 50, within=2)""")
    assert (status, tries) == (1, {"fixture": 3})
    assert said[-1] == "The run failed. Failed at once: 0. Asked for another try: 1."


@each_runner
def test_other_failures_are_final_and_a_good_second_try_does_not_hide_them(suite, options):
    status, said, tries = suite(NOISY + """
def test_assertion(): assert count_try("assertion") > 1
def test_approx(): assert count_try("approx") == pytest.approx(2)
def test_harm(): expect_unharmed(count_try("harm"), 2)
def test_timeout(): count_try("timeout"), run("sleep", 10, timeout=0.01)
@pytest.fixture
def untidy():
    yield
    assert count_try("teardown") > 1
def test_miss_and_teardown(untidy): expect_share(60, 50, within=2)""", *options)
    assert (status, tries) == (
        1, {"noisy": 2, "assertion": 1, "approx": 1, "harm": 1, "timeout": 1, "teardown": 1})
    assert said[-1] == "The run failed. Failed at once: 5. Asked for another try: 2."


def test_another_failure_in_the_second_try_is_final(suite):
    status, _, tries = suite("""
def test_it():
    number = count_try("it")
    assert number != 2
    expect_share(60 if number == 1 else 50, 50, within=2)""")
    assert (status, tries) == (1, {"it": 2})


@pytest.mark.parametrize("options", [("--continue-on-collection-errors",), ("-n", "1")], ids=str)
def test_a_good_second_try_does_not_hide_a_file_that_cannot_be_loaded(suite, pytester, options):
    pytester.makepyfile(test_broken="import no_such_module")
    status, _, tries = suite(NOISY, *options)
    assert (status, tries) == (1, {"noisy": 2})


@each_runner
def test_a_run_that_stopped_at_a_miss_does_not_pass(suite, options):
    status, _, tries = suite(NOISY + "def test_later(): pass", "-x", *options)
    assert status != 0 and tries == {"noisy": 1}


def test_many_misses_are_not_noise(suite):
    status, _, tries = suite("""
@pytest.mark.parametrize("number", range(26))
def test_it(number): count_try("it"), expect_share(60, 50, within=2)""")
    assert (status, tries) == (1, {"it": 26})


@pytest.mark.parametrize("measured, expected, failure", [
    (52.1, 50, ShareMissed), (47.9, 50, ShareMissed),
    ({"a": 50, "b": 45}, {"a": 50, "b": 50}, ShareMissed),
    (0, 50, AssertionError), (float("nan"), 50, AssertionError), ({}, {}, AssertionError),
    ({"a": 99, "b": 0}, {"a": 50, "b": 50}, AssertionError),
    ({"a": 50}, {"a": 50, "b": 1}, AssertionError), ({"a": 50, "b": 1}, {"a": 50}, AssertionError)],
    ids=str)
def test_only_a_share_that_was_measured_can_miss(measured, expected, failure):
    with pytest.raises(failure):
        expect_share(measured, expected, within=2)


@each_runner
@pytest.mark.parametrize("is_needed", ["", "1"])
def test_a_missing_vm_is_named_and_fails_in_ci(suite, monkeypatch, options, is_needed):
    monkeypatch.setenv("NEED_EVERY_VM", is_needed)
    status, said, _ = suite("""
from support import not_run
def test_it(): count_try("it"), not_run("no VM")""", *options)
    assert (status, "Not run: test_it.py::test_it: no VM" in said) == (
        (1, False) if is_needed else (0, True))
