"""No recording is lost to a second writer, and no read-only file is replaced unasked."""

import os
import resource
import shutil
import signal
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from re import search

import pytest
from servers import AS_USER, IS_ROOT, children_of, started, wait_for
from support import LUAJIT, PROGRAMS, VMSCOPE, Profile, lua, record, run

PHASES = LUAJIT, PROGRAMS / "phases.lua"
SERVER = *PHASES, "ready", 0, "serve", 60
Process = subprocess.Popen[str]


@contextmanager
def recording(folder: Path, *flags: object, command: tuple[object, ...] = SERVER
              ) -> Iterator[Process]:
    """`vmscope run` on a busy program. What it says goes to a pipe, which no file limit affects."""
    with started(VMSCOPE, "run", *flags, "--", *command, cwd=folder, stderr=subprocess.PIPE,
                 start_new_session=True) as process:
        assert process.stderr
        os.set_blocking(process.stderr.fileno(), False)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def next_line(process: Process) -> str:
    assert process.stderr
    return str(wait_for(process.stderr.readline))


def finish(folder: Path, process: Process) -> str:
    """Ends the program, and returns the rest of what `run` said."""
    (folder / "stop").touch()
    assert process.wait(timeout=30) == 0 and process.stderr
    return process.stderr.read()


def refusal(folder: Path, *flags: object, command: tuple[object, ...] = (VMSCOPE,)) -> str:
    done = run(*command, "run", *flags, "--", "echo", "started", cwd=folder, status=None)
    assert done.returncode != 0 and done.stdout == ""
    return str(done.stderr)


def series(folder: Path) -> list[Path]:
    return sorted(folder.glob("profile.*Z.vmscope"))


def try_to_save(path: Path) -> str:
    return str(lua("""local scope = require "vmscope"
        local profile = scope.spy(os.clock)
        print(select(2, pcall(scope.save, ...)))
        print(select(2, pcall(profile.save, profile, ...)))""", path))


@pytest.fixture(scope="module")
def finished(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return Path(record(tmp_path_factory.mktemp("finished"), *PHASES, "early", 0.1).path)


# ---- Two writers ----

@pytest.mark.parametrize("flags", [(), ("--last", 60)])
def test_a_file_being_recorded_is_refused_to_every_other_writer(
        tmp_path: Path, finished: Path, flags: tuple[object, ...]) -> None:
    path = tmp_path / "profile.vmscope"
    (tmp_path / "link").symlink_to(path)
    with recording(tmp_path, *flags) as first:
        busy = f"process {first.pid} is recording to it"
        for others in (), ("--force",), ("-o", path), ("-o", "link"):
            assert busy in refusal(tmp_path, *others)
        assert busy in run(VMSCOPE, "attach", children_of(first.pid)[0], "--for", 1, cwd=tmp_path,
                           status=1).stderr
        assert busy in run(VMSCOPE, "export", finished, "--format", "folded", "-o", path,
                           status=1).stderr
        assert try_to_save(path).count(busy) == 2
        run(VMSCOPE, "run", "-o", "other.vmscope", *PHASES, cwd=tmp_path)
        finish(tmp_path, first)
    assert "serve" in Profile(path).info()["command"]
    assert set(os.listdir(tmp_path)) == {"profile.vmscope", "other.vmscope", "link", "stop"}


def test_a_series_being_recorded_is_refused(tmp_path: Path) -> None:
    with recording(tmp_path, "--rotate", 600) as first:
        busy = f"process {first.pid} is recording to it"
        assert f"profile.*Z.vmscope: {busy}" in refusal(tmp_path, "--rotate", 5)
        assert busy in refusal(tmp_path, "--rotate", 5, "-o", tmp_path / "profile")
        assert busy in refusal(tmp_path, "-o", wait_for(lambda: series(tmp_path))[0])
        finish(tmp_path, first)
    run(VMSCOPE, "run", "--rotate", 5, *PHASES, cwd=tmp_path)
    assert len(series(tmp_path)) == 2


def test_a_run_that_only_listens_leaves_the_default_name_to_attach(tmp_path: Path) -> None:
    command = LUAJIT, "-e", "require 'vmscope'.start()", *SERVER[1:]
    with recording(tmp_path, "--paused", "--listen", command=command) as process:
        run(VMSCOPE, "attach", process.pid, "--for", 0.3, cwd=tmp_path)
        finish(tmp_path, process)
    for name in "profile.vmscope", f"profile-{process.pid}.vmscope":
        assert Profile(tmp_path / name).info()["samples"] > 0


def test_of_runs_that_start_together_exactly_one_goes_ahead(tmp_path: Path) -> None:
    command = VMSCOPE, "run", "sh", "-c", "echo started; read line"
    runs = [subprocess.Popen(command, cwd=tmp_path, text=True, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(8)]
    try:
        wait_for(lambda: sum(process.poll() is None for process in runs) <= 1)
    finally:
        printed = [process.communicate("\n", timeout=30)[0] for process in runs]
    assert sorted(printed) == [""] * 7 + ["started\n"]
    assert sorted(process.returncode for process in runs) == [0] + [1] * 7


@pytest.mark.parametrize("flags", [(), ("--rotate", 600)])
def test_a_killed_run_leaves_no_claim_though_its_program_lives_on(
        tmp_path: Path, flags: tuple[object, ...]) -> None:
    with recording(tmp_path, *flags) as first:
        program = children_of(first.pid)[0]
        first.kill()
        first.wait(timeout=30)
        run(VMSCOPE, "run", *flags, *PHASES, cwd=tmp_path)
        os.kill(program, 0)


# ---- Read-only files ----

def test_a_read_only_profile_is_replaced_only_by_force(tmp_path: Path, finished: Path) -> None:
    path = Path(shutil.copy(finished, tmp_path))
    path.chmod(0o444)
    said = refusal(tmp_path)
    assert "profile.vmscope is read-only" in said and "--force" in said
    assert "is read-only" in run(VMSCOPE, "attach", os.getpid(), "--for", 1, cwd=tmp_path,
                                 status=None).stderr
    assert try_to_save(path).count("is read-only") == 2
    assert path.read_bytes() == finished.read_bytes()
    run(VMSCOPE, "run", "--force", *PHASES, "late", 0, cwd=tmp_path)
    assert "late" in Profile(path).info()["command"]


@pytest.mark.parametrize("format, name, protected", [
    ("html", "profile.html", "profile.html"),
    ("callgrind", "profile.callgrind", "profile.callgrind.elf")])
def test_a_read_only_export_is_not_replaced(tmp_path: Path, finished: Path, format: str, name: str,
                                            protected: str) -> None:
    (tmp_path / protected).write_text("precious")
    (tmp_path / protected).chmod(0o444)
    said = run(VMSCOPE, "export", finished, "-o", name, cwd=tmp_path, status=None).stderr
    assert f"{protected} is read-only" in said
    assert f"{protected} is read-only" in refusal(tmp_path, "--export", format)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {protected: "precious"}


@pytest.mark.skipif(not IS_ROOT, reason="needs two users")
def test_another_users_profile_is_not_replaced(public: Path, finished: Path) -> None:
    Path(shutil.copy(finished, public)).chmod(0o644)
    assert "is read-only" in refusal(public, command=(*AS_USER, public / "bin/vmscope"))


def test_rotation_leaves_a_file_that_was_made_read_only(tmp_path: Path) -> None:
    with recording(tmp_path, "--rotate", 1, "--keep", 2) as process:
        kept = wait_for(lambda: series(tmp_path))[0]
        kept.chmod(0o400)  # while it is still being written
        assert f"{kept.name} is read-only, so --keep does not remove it" in next_line(process)
        finish(tmp_path, process)
    assert series(tmp_path)[0] == kept and len(series(tmp_path)) == 3
    assert stat.S_IMODE(kept.stat().st_mode) == 0o400 and Profile(kept).info()["samples"] > 0


# ---- A full disk ----

def let_write(process: Process, may_write: bool) -> None:
    most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most if may_write else 0, most))


@pytest.mark.parametrize("period", [1, 600])
def test_rotation_goes_on_after_a_full_disk_and_says_what_was_lost(tmp_path: Path,
                                                                   period: int) -> None:
    (tmp_path / "script.lua").write_text("""
        local function wait_for(name, work) repeat work() until io.open(name) end
        local function before() local x = 1 for i = 1, 1e6 do x = x * 31 % 1009 end end
        local function meanwhile() local x = 1 for i = 1, 1e6 do x = math.sqrt(x + i) end end
        print "ready" io.stdout:flush()
        wait_for("full", before)
        wait_for("stop", meanwhile)""")
    with recording(tmp_path, "--rotate", period, "--keep", 50,
                   command=(LUAJIT, "script.lua")) as process:
        wait_for(lambda: series(tmp_path))
        let_write(process, False)
        while "Recording goes on in a new file as soon as" not in (said := next_line(process)):
            assert "Recording stays in" in said
        assert "File too large" in said
        (tmp_path / "full").touch()
        earlier = series(tmp_path)
        time.sleep(2)
        let_write(process, True)
        said = next_line(process)
        told = search(r"goes on in (\S+)\. (([\d,]+) samples, of ([\d.]+) s from .* lost .*)", said)
        assert told and int(told[3].replace(",", "")) > 100 and 1.5 < float(told[4]) < 30, said
        resumed = Profile(tmp_path / told[1])
        wait_for(lambda: resumed.info()["samples"] > 50)
        assert "Recording" not in finish(tmp_path, process)
    assert series(tmp_path)[:len(earlier) + 1] == [*earlier, resumed.path]
    assert set(os.listdir(tmp_path)) - {path.name for path in series(tmp_path)} == {
        "script.lua", "full", "stop"}
    # Its code was compiled while nothing could be written.
    assert any(row["self"] and row["line"] == 4 for row in resumed.annotate())
    info = resumed.info()
    assert info["samples"] + info["lost"] == info["taken"]
    assert run(VMSCOPE, "report", *series(tmp_path)).stdout.count(told[2]) == 1


def test_a_disk_that_stays_full_costs_no_earlier_file(tmp_path: Path) -> None:
    with recording(tmp_path, "--rotate", 1, "--keep", 2) as process:
        wait_for(lambda: len(series(tmp_path)) == 2)
        let_write(process, False)
        assert "File too large" in next_line(process)
        earlier = series(tmp_path)
        time.sleep(2.2)  # for two tries at a new file
        assert search(r"the last [\d,]+ samples, of [\d.]+ s .* were lost \(.*File too large\)",
                      finish(tmp_path, process))
    assert series(tmp_path) == earlier
    assert Profile(earlier[0]).info()["samples"] > 0
