"""The Python viewer, installed by pip from a git URL and by make, away from the checkout."""

import os
import shutil
import sys

import pytest

from support import BUILD, LUAJIT, ROOT, run

PYPY = os.environ.get("PYPY", "pypy3")
WORK = """
import sys, time, vmscope

def scramble(count):
    x = 1
    for i in range(count):
        x = (x * 31 + i) % 1000003

def work():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        scramble(100_000)

if sys.argv[1:] == ["spy"]:
    with vmscope.spy() as profile:
        work()
    print(profile.functions()[0].instructions())
elif sys.argv[1:]:
    print(vmscope.record(argv=sys.argv[1:]).wait())
else:
    work()
"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A repository of the working tree, which may be ahead of the checkout's last commit."""
    folder = tmp_path_factory.mktemp("pip") / "repository"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", "build"))
    for words in (["init"], ["add", "."], ["commit", "-m", "A release"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words, cwd=folder)
    return f"git+file://{folder}"


def pip(python, *words):
    run(sys.executable, "-m", "pip", "--python", python, "--no-cache-dir",
        "--disable-pip-version-check", *words, env={"CFLAGS": "-O0"}, timeout=600)


def environment(folder, python):
    run(python, "-m", "venv", "--without-pip", folder / "an environment")
    (folder / "work.py").write_text(WORK)
    return folder / "an environment/bin/python"


def test_pip_builds_all_of_it_for_pypy_and_takes_it_away_again(url, tmp_path):
    python = environment(tmp_path, PYPY)
    pip(python, "install", "--no-index", url)
    assert "x = (x * 31 + i)" in run(python, "work.py", "spy", cwd=tmp_path).stdout
    run(python, "-m", "vmscope", "work.py", cwd=tmp_path)
    report = run(python.with_name("vmscope"), "report", "profile.vmscope", cwd=tmp_path)
    assert " scramble " in report.stdout
    assert list(tmp_path.glob("*/lib/*/site-packages/vmscope/py.typed"))
    pip(python, "uninstall", "--yes", "vmscope")
    assert [path for path in python.parents[1].rglob("*vmscope*") if path.is_file()] == []


def test_pip_packs_a_finished_build_for_cpython(url, tmp_path):
    python = environment(tmp_path, sys.executable)
    pip(python, "install", "--no-index", f"--config-settings=build={BUILD}", url)
    lua = "local function churn() for _ = 1, 3e8 do end end require 'vmscope'.spy(churn)"
    assert " churn " in run(python, "work.py", LUAJIT, "-e", lua, cwd=tmp_path).stdout
    loaded = run(python, "-c", "import vmscope; vmscope.status(); print(*open('/proc/self/maps'))")
    assert f"{python.parents[1]}/lib/libvmscope.so" in loaded.stdout


def test_make_install_puts_it_where_each_python_looks(tmp_path):
    home = {"HOME": str(tmp_path), "PYTHONUSERBASE": str(tmp_path / ".local")}
    run("make", "-C", ROOT, f"BUILD={BUILD}", "install", f"PREFIX={tmp_path}/.local", env=home)
    code = "import vmscope; print(vmscope.__file__, vmscope.status().running)"
    for python in (sys.executable, PYPY):
        found, running = run(python, "-c", code, env=home, cwd=tmp_path).stdout.split()
        assert found.startswith(f"{tmp_path}/.local/lib/") and running == "0"
