"""The Python viewer, on CPython and on PyPy. The checks in tests/python run inside each."""

import ast
import shutil
import sys
from graphlib import TopologicalSorter

import pytest

from support import (BUILD, LUA_ENVIRONMENT, LUAJIT, PROGRAMS, PYPY, PYTHON_ENVIRONMENT, ROOT,
                     VMSCOPE, Profile, record, run)

on_each_python = pytest.mark.parametrize("python", [sys.executable, PYPY], ids=["cpython", "pypy"])


def check(python, checks, *names, **variables):
    env = {**PYTHON_ENVIRONMENT, **LUA_ENVIRONMENT, "LUAJIT": LUAJIT, "VMSCOPE": str(VMSCOPE),
           "LC_ALL": "C.UTF-8", **variables}
    done = run(python, ROOT / "tests/python" / checks, *names, env=env)
    assert done.stderr.endswith("\nOK\n") and "Ran 0 tests" not in done.stderr


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    code = ('require "vmscope".label("crop", "a&b=%")'
            f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (0.4)')
    return record(tmp_path_factory.mktemp("orchard"), LUAJIT, "-e", code).path


@on_each_python
def test_reading(python, orchard):
    check(python, "reading_checks.py", PROFILE=str(orchard))


@on_each_python
def test_sampling(python):
    check(python, "sampling_checks.py", "Anywhere", *["OnPyPy"] * (python == PYPY))


@on_each_python
def test_driving(python):
    check(python, "driving_checks.py", "Anywhere", *["Once"] * (python != PYPY))


def test_another_python_warns_at_the_callers_line_that_it_shows_no_functions():
    code = "import sys, vmscope; sys.implementation.name = 'other'\nwith vmscope.spy(): pass"
    done = run(sys.executable, "-c", code, env=PYTHON_ENVIRONMENT)
    assert done.stderr.startswith("<string>:2: RuntimeWarning: vmscope cannot read the functions")


SCRIPT = """
import sys, time
def crunch():
    while time.process_time() < end:
        sum(number % 7 for number in range(10000))
end = time.process_time() + 0.2
crunch()
print(__name__, sys.argv[1:], sys.flags.optimize, sys.stdin.read())
sys.exit(7)
"""


@pytest.mark.parametrize("ours, program", [
    (["-O", "-m", "vmscope"], ["script.py"]), (["-Omvmscope"], ["-m", "script"])])
def test_python_m_vmscope_runs_a_program_unedited(tmp_path, ours, program):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = run(PYPY, *ours, "-o", "mine.vmscope", "--rate=500", "--force", "--label", "a=b",
               *program, "--rate", "", "-o",
               input="fed", status=7, env=PYTHON_ENVIRONMENT, cwd=tmp_path)
    assert done.stdout == "__main__ ['--rate', '', '-o'] 1 fed\n"
    profile = Profile(tmp_path / "mine.vmscope")
    assert profile.info()["rate"] == 500
    caller, callee = (profile.share("function", name, "total_percent")
                      for name in ("crunch", "sum"))
    assert caller > 10 and caller > 0.9 * callee > 0


@pytest.mark.parametrize("words, cause", [
    ([], "name a script"), (["--rat", "5", "x.py"], "--rat"), (["--rate", "0", "x.py"], "rate")])
def test_python_m_vmscope_names_a_mistake(tmp_path, words, cause):
    done = run(sys.executable, "-m", "vmscope", *words, status=2,
               env=PYTHON_ENVIRONMENT, cwd=tmp_path)
    assert cause in done.stderr and not list(tmp_path.iterdir())


def test_a_spy_under_run_leaves_the_run_going(tmp_path):
    profile = record(tmp_path, PYPY, "-c", """if True:
        import time, vmscope
        def burn(end):
            while time.process_time() < end: pass
        def inside(): burn(time.process_time() + 0.1)
        def after(): burn(time.process_time() + 0.1)
        with vmscope.spy() as profile:
            inside()
        after()
        print(*(row.name for row in profile.callers("burn")))""")
    assert profile.done.stdout == "inside\n"
    assert profile.share("function", "after", "total") > 0


def test_a_copy_of_the_package_finds_the_recorder_or_says_how(tmp_path, orchard):
    shutil.copytree(BUILD / "share/vmscope/python/vmscope", tmp_path / "vmscope")
    code = f"import vmscope; print(vmscope.open({str(orchard)!r}))"
    assert "press" in run(sys.executable, "-c", code, cwd=tmp_path,
                          env={"PATH": str(VMSCOPE.parent)}).stdout
    other_release = "import vmscope._native as native; native._SONAME = 'libvmscope.so.999'; "
    done = run(sys.executable, "-c", other_release + code, cwd=tmp_path, status=1)
    assert "vmscope.Error: cannot load vmscope's recorder" in done.stderr


def test_the_modules_import_each_other_without_a_cycle():
    """Imports inside functions, and those only for types, count too."""
    imports = {path.stem: {module for node in ast.walk(ast.parse(path.read_text()))
                           if isinstance(node, ast.ImportFrom) and node.level
                           for module in ([node.module] if node.module
                                          else [alias.name for alias in node.names])}
               for path in (ROOT / "viewer/python/vmscope").glob("*.py")}
    assert "_recording" in imports["__init__"]  # it is inside a function
    assert set().union(*imports.values()) <= set(imports)
    TopologicalSorter(imports).prepare()  # raises CycleError
