"""A child that cannot be profiled behaves as it does alone, and the run says that it was missed."""

import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from native import FOLDER, program
from stacks import notes
from support import BUILD, VMSCOPE, Profile, compile_c, expect_unharmed, run

WAYS = ["execve", "execv", "execvp", "execvpe", "execl", "execlp", "execle", "fexecve", "execveat",
        "posix_spawn", "posix_spawnp", "system", "popen"]
each_way = pytest.mark.parametrize("way", WAYS)
as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can change its user or mounts")
INSIDE_ONLY = ("--trigger", "timer")
GREETER = '#include <stdio.h>\nint main(void) { puts("hello"); return 7; }\n'


def as_alone(folder: Path, *command: object, vmscope: Path = VMSCOPE,
             flags: tuple[str, ...] = (), **options: object) -> str:
    """Checks output and status, and returns the notes on programs that were not profiled."""
    alone = run(*command, status=None, **options)
    path = folder / "profile.vmscope"
    done = run(vmscope, "run", "-o", path, *flags, "--", *command, status=alone.returncode,
               **options)
    expect_unharmed((done.stdout, re.sub(r"(?m)^vmscope: .*\n", "", done.stderr)),
                    (alone.stdout, alone.stderr))
    said = re.findall(r"(?m)^vmscope: (.* not profiled: .*)", done.stderr)
    assert all(note in notes(Profile(path)) for note in said)
    return "\n".join(said)


def launched(way: str, name: str) -> str:
    return "sh" if way in ("system", "popen") else name


@pytest.fixture(scope="module")
def private(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A copy of the build that no other user can read."""
    folder = tmp_path_factory.mktemp("private")
    folder.chmod(0o700)
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, folder / part, symlinks=True)
    return folder


@pytest.fixture(scope="module")
def greeters() -> Path:
    source = FOLDER / "greeter.c"
    source.write_text(GREETER)
    run("musl-gcc", source, "-o", FOLDER / "musl")
    for name, flags in ("plain", []), ("static", ["-static"]), ("static-pie", ["-static-pie"]):
        compile_c(source, FOLDER / name, *flags)
    loader = Path("/lib64/ld-linux-x86-64.so.2").read_bytes()
    (FOLDER / "old-loader").write_bytes(re.sub(rb"(?<=release version 2\.)\d\d", b"33", loader))
    (FOLDER / "old-loader").chmod(0o755)
    compile_c(source, FOLDER / "old", f"-Wl,--dynamic-linker={FOLDER}/old-loader")
    (FOLDER / "script").write_text(f"#! {FOLDER}/musl word\n")
    (FOLDER / "script").chmod(0o755)
    return FOLDER


@each_way
def test_an_ordinary_child_is_profiled_without_a_word(tmp_path: Path, way: str) -> None:
    assert as_alone(tmp_path, program("launcher.c"), way, "none", "/usr/bin/seq", 3) == ""
    with closing(sqlite3.connect(tmp_path / "profile.vmscope")) as database:
        assert ("seq",) in database.execute("SELECT name FROM vmscope_processes").fetchall()


@each_way
def test_a_child_with_another_environment_keeps_it(tmp_path: Path, way: str) -> None:
    said = as_alone(tmp_path, program("launcher.c"), way, "environment", "/usr/bin/env", "--")
    assert said.startswith(f"{launched(way, 'env')} was not profiled: it was started without our")


@pytest.mark.parametrize("command", [
    ["env", "-i", "env"], ["env", "-i", "cat", "/proc/self/environ"],
    ["env", "-u", "VMSCOPE_ARENA", "true"], ["sh", "-c", "LD_PRELOAD=libm.so.6 /bin/true"],
    [sys.executable, "-c", "import subprocess; subprocess.run('env', env={}, timeout=60)"]],
    ids=["env", "environ", "arena", "preload", "python"])
def test_usual_ways_to_lose_our_variables(tmp_path: Path, command: list[str]) -> None:
    assert re.fullmatch(r"\w+ was not profiled: it was started without .*",
                        as_alone(tmp_path, *command))


@pytest.mark.parametrize("way", [way for way in WAYS if launched(way, "") == ""])
def test_a_start_that_fails_keeps_its_error_and_is_not_counted(tmp_path: Path, way: str) -> None:
    (tmp_path / "not-a-program").touch()
    for path in tmp_path / "no-such-program", tmp_path / "not-a-program":
        assert as_alone(tmp_path, program("launcher.c"), way, "environment", path, "--") == ""


def test_many_are_counted(tmp_path: Path) -> None:
    for number in range(10):
        (tmp_path / f"p{number}").symlink_to("/bin/true")
    said = as_alone(tmp_path, "sh", "-c", "for p in p0 p0 p?; do env -i ./$p; done", cwd=tmp_path)
    assert said.startswith("p0 (3 times), p1, p2, p3, p4, p5, p6, p7, 2 more were not profiled")


@as_root
@each_way
def test_a_worker_that_changes_user(tmp_path: Path, private: Path, way: str) -> None:
    said = as_alone(tmp_path, program("launcher.c"), way, "user", "/usr/bin/id", "-u",
                    vmscope=private / "bin/vmscope", env={"PATH": "/usr/bin"})
    assert said.startswith(f"{launched(way, 'id')} was not profiled: it runs as another user")


@as_root
def test_a_worker_that_keeps_its_rights_until_exec(tmp_path: Path, private: Path) -> None:
    said = as_alone(tmp_path, "setpriv", "--reuid", 65534, "printenv", "LD_PRELOAD",
                    vmscope=private / "bin/vmscope", env={"LD_PRELOAD": "libm.so.6"})
    assert said.startswith("printenv was not profiled: it runs as another user")


@as_root
@pytest.mark.parametrize("script", [
    'mount -t tmpfs none "$0/lib" && exec id -u', "mount --rbind /usr usr && exec chroot . id -u"],
    ids=["mount", "chroot"])
def test_a_child_with_other_mounts(tmp_path: Path, private: Path, script: str) -> None:
    (tmp_path / "usr").mkdir()
    for name in "bin", "lib", "lib64":
        (tmp_path / name).symlink_to(f"usr/{name}")
    said = as_alone(tmp_path, "unshare", "--mount", "sh", "-c", f"echo begun; {script}", private,
                    vmscope=private / "bin/vmscope", cwd=tmp_path)
    assert said.startswith("id was not profiled: it cannot read the libraries")


def test_a_child_in_a_sandbox(tmp_path: Path, private: Path) -> None:
    said = as_alone(tmp_path, program("launcher.c"), "execve", "landlock", "/usr/bin/id", "-u",
                    vmscope=private / "bin/vmscope")
    assert said.startswith("id was not profiled")


@pytest.mark.parametrize("library", ["libvmscope.so.0", "vmscope/hosts/luajit.so"])
def test_a_library_that_is_removed_meanwhile(tmp_path: Path, private: Path, library: str) -> None:
    copy = Path(shutil.copytree(private, tmp_path / "copy", symlinks=True))
    script = 'test -z "$VMSCOPE_ARENA" || rm "$0"; id -u'
    said = as_alone(tmp_path, "sh", "-c", script, copy / "lib" / library,
                    vmscope=copy / "bin/vmscope")
    assert said.startswith("id was not profiled: it cannot read the libraries")


KINDS = [("musl", "another C library"), ("script", "another C library"), ("old", "older glibc"),
         ("/lib/ld-musl-x86_64.so.1", "another C library"), ("/lib32/libc.so.6", "32 bits"),
         ("static", "statically linked"), ("static-pie", "statically linked")]


@pytest.mark.parametrize("name, cause", KINDS)
def test_a_program_of_another_kind(tmp_path: Path, greeters: Path, name: str, cause: str) -> None:
    path = greeters / name
    said = as_alone(tmp_path, "sh", "-c", '"$0"; "$0"', path, flags=INSIDE_ONLY)
    culprit = "musl" if name == "script" else path.name  # the script's interpreter
    assert said.startswith(f"{culprit} (2 times) was not profiled") and cause in said
    as_alone(tmp_path, path)
    assert cause in run(VMSCOPE, "run", *INSIDE_ONLY, path, status=None, cwd=tmp_path).stderr
    if cause != "32 bits":
        assert "cannot do --trigger timer" in said
        assert as_alone(tmp_path, "sh", "-c", '"$0"; "$0"', path) == ""


@each_way
def test_each_way_finds_the_file(tmp_path: Path, greeters: Path, way: str) -> None:
    said = as_alone(tmp_path, program("launcher.c"), way, "none", greeters / "musl", "--",
                    flags=INSIDE_ONLY, env={"PATH": f"/nowhere:{greeters}:/usr/bin"})
    assert said.startswith("musl was not profiled")


def test_a_program_that_is_replaced_is_looked_at_again(tmp_path: Path, greeters: Path) -> None:
    script = 'for kind in plain musl; do cp "$0/$kind" child; ./child; done'
    said = as_alone(tmp_path, "sh", "-c", script, greeters, flags=INSIDE_ONLY, cwd=tmp_path)
    assert said.startswith("child was not profiled")


def test_the_loader_as_a_command_is_profiled(tmp_path: Path, greeters: Path) -> None:
    assert as_alone(tmp_path, "env", "/lib64/ld-linux-x86-64.so.2", greeters / "plain") == ""
    assert Profile(tmp_path / "profile.vmscope").info()["processes"] == 2


@as_root
def test_a_setuid_child(tmp_path: Path) -> None:
    child = Path(shutil.copy("/usr/bin/id", tmp_path))
    os.chown(child, 65534, 0)
    child.chmod(0o4755)
    assert as_alone(tmp_path, "env", child, "-u").startswith("id was not profiled: it is setuid")
    assert as_alone(tmp_path, "setpriv", "--no-new-privs", child, "-u") == ""


def test_a_program_is_read_once_in_a_run(tmp_path: Path) -> None:
    trace = tmp_path / "trace"
    run("strace", "-f", "-e", "trace=openat", "-o", trace, VMSCOPE, "run", "sh", "-c",
        "/bin/true; /bin/true; /bin/true", cwd=tmp_path)
    assert trace.read_text().count('"/bin/true"') == 1


def test_a_script_that_locks_itself_keeps_the_lock_when_it_starts_itself(tmp_path):
    script = tmp_path / "once"
    script.write_text(f"""#!{sys.executable}
import fcntl, os, sys
itself = open(__file__, "r")
if len(sys.argv) == 1:
    fcntl.lockf(itself, fcntl.LOCK_SH)
    os.waitpid(os.posix_spawn(__file__, [__file__, "again"], os.environ), 0)
    print(open("/proc/locks").read().count(f" {{os.getpid()}} "))
""")
    script.chmod(0o755)
    assert run(script).stdout == "1\n"
    assert as_alone(tmp_path, script) == ""
