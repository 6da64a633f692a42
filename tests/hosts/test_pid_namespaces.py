"""`run` and `attach` follow a program into pid namespaces, whatever else these hide from it."""

import os
import select
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from native import TOP_RATE, assert_shares, program
from servers import AS_USER, attached, children_of, started, wait_for
from stacks import notes, tallies, under
from support import (BUILD, LUA_ENVIRONMENT, LUAJIT, PROGRAMS, VMSCOPE, Profile, as_shares,
                     expect_share, expect_unharmed, record, run)

OUTER_PROC = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child")
OWN_PROC = (*OUTER_PROC, "--mount-proc")
BUBBLEWRAP = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev")


def sealed(*visible: Path) -> tuple[object, ...]:
    """A sandbox that shares no pids, /proc, network or /tmp with vmscope."""
    binds = [word for path in visible for word in ("--ro-bind", path, path)]
    return (*BUBBLEWRAP, "--proc", "/proc", "--tmpfs", "/tmp", *binds, "--chdir", "/tmp")


def processes(profile: Profile, name: str) -> list[tuple[int, int, int, int]]:
    """The pid, the parent's pid, the start and the end of each."""
    with closing(sqlite3.connect(profile.path)) as database:
        return database.execute("SELECT pid, parent_pid, started, ended FROM process "
                                "WHERE name = ? ORDER BY started", [name]).fetchall()


def seconds_in(profile: Profile, function: str) -> float:
    return sum(tally.seconds for tally in under(tallies(profile), function))


@pytest.mark.parametrize("container", [
    OUTER_PROC, (*OWN_PROC, *OWN_PROC), (*BUBBLEWRAP, "--tmpfs", "/proc")],
    ids=["outer proc", "nested", "no proc"])
def test_threads_have_their_shares(tmp_path: Path, container: tuple[str, ...]) -> None:
    profile = record(tmp_path, *container, program("shares.c"), "threads", 3, 0.08, flags=TOP_RATE)
    assert "not profiled" not in notes(profile) and "cannot start" not in notes(profile)
    rows = [row for row in profile.report("thread") if row["name"].startswith(("worker", "shares"))]
    [(pid, *_)] = processes(profile, "shares")
    assert {row["pid"] for row in rows} == {pid} and len({row["tid"] for row in rows}) == 4
    assert [row["name"] for row in rows if row["tid"] == pid] == ["shares"]
    assert_shares(profile, "thread", 4)


def test_waits_are_found_in_an_outer_proc(tmp_path: Path) -> None:
    profile = record(tmp_path, *OUTER_PROC, program("shares.c"), "waits", flags=("--mode", "wall"))
    truth = {name: float(time) for name, time in map(str.split, profile.done.stdout.splitlines())}
    assert "reader" in {row["name"] for row in profile.report("thread")}
    expect_share({name: 100 * seconds_in(profile, name) / truth[name] for name in truth},
                 dict.fromkeys(truth, 100), within=10)


@pytest.mark.parametrize("way", ["unshared", "cloned"])
def test_a_program_that_makes_a_namespace_itself(tmp_path: Path, way: str) -> None:
    profile = record(tmp_path, program("namespaces.c"), way, flags=("--trigger", "timer"))
    parent, child = processes(profile, "namespaces")
    assert child[:2] == (int(profile.done.stdout), parent[0])
    assert ("no sampler thread" in notes(profile)) == (way == "unshared")
    expect_share(as_shares({name: seconds_in(profile, name) for name in ("as_parent", "as_child")}),
                 {"as_parent": 50, "as_child": 50}, within=8)


def test_without_a_sampler_thread_a_programs_handler_gets_no_signal_of_ours(tmp_path: Path) -> None:
    record(tmp_path, program("namespaces.c"), "takes_our_signal")


def test_a_child_with_its_parents_pid_leaves_the_recorder_alone(tmp_path: Path) -> None:
    profile = record(tmp_path, *OWN_PROC, program("namespaces.c"), "namesake")
    expect_share(100 * profile.info()["cpu_seconds"] / 0.3, 105, within=25)
    assert profile.info()["elapsed_seconds"] < 2  # it would wait so long for threads that it lacks


def test_a_child_of_a_raw_clone_can_fork(tmp_path: Path) -> None:
    record(tmp_path, program("namespaces.c"), "raw_clones_that_fork",
           flags=("--mode", "wall", *TOP_RATE))


def test_programs_are_followed_and_inherit_nothing(tmp_path: Path) -> None:
    lister = tmp_path / "list"
    lister.write_text("#!/bin/sh\nexec ls /proc/self/fd\n")
    lister.chmod(0o755)
    launcher, spawner = program("launcher.c"), program("namespaces.c")
    ways = ["execve", "posix_spawn", "system", "popen"]
    script = "; ".join([*(f"{launcher} {way} nothing /bin/ls /proc/self/fd" for way in ways),
                        f"{spawner} spawn_closing {lister}"])
    command = (*sealed(BUILD, launcher.parent, tmp_path), "sh", "-c", script)
    profile = record(tmp_path, *command)
    expect_unharmed(profile.done.stdout, run(*command).stdout)
    assert len(processes(profile, "ls")) == len(ways) + 1 and "not profiled" not in notes(profile)


def test_namesakes_are_kept_apart_with_their_code(tmp_path: Path) -> None:
    """Two Nodes are pid 1 at once, with one /tmp and one working directory."""
    for name in "left", "right":
        (tmp_path / f"{name}.js").write_text(
            f"function {name}() {{ let x = 1; for (let i = 0; i < 1e6; i++) x = x * 31 % 1009; }}\n"
            f"for (const end = Date.now() + 400; Date.now() < end;) {name}();\n")
    script = '"$@" node left.js & "$@" node right.js; wait; sleep 0.3'
    profile = record(tmp_path, "sh", "-c", script, "sh", *OWN_PROC, cwd=tmp_path)
    nodes, found = processes(profile, "node"), set()
    assert len({pid for pid, *_ in nodes} - {1}) == 2
    for pid, *_ in nodes:
        rows = [row for row in profile.report("line", "--process", pid)
                if row["file"] and row["file"].endswith(("left.js", "right.js"))]
        assert len({row["file"] for row in rows}) == 1 and rows[0]["line"] == 1
        found.add(rows[0]["file"])
    assert "was not read" not in notes(profile)
    assert len(found) == 2 and not list(tmp_path.glob("jit-*"))
    [(*_, last_end)] = processes(profile, "sleep")
    assert all(ended < last_end for *_, ended in nodes)


def test_the_files_of_a_killed_vm_are_removed(tmp_path: Path) -> None:
    code = ("console.log(fs.readFileSync('/proc/self/maps', 'utf8').match(/\\S*jit-\\S*/)[0]);"
            "process.kill(process.pid, 9)")
    profile = record(tmp_path, *OWN_PROC, "sh", "-c", 'node -e "$0"; true', code, cwd=tmp_path)
    dump = Path(profile.done.stdout.strip())
    assert dump.suffix == ".dump" and not dump.exists()


def test_an_ordinary_user_gets_lua_frames(public: Path) -> None:
    path = public / "sealed.vmscope"
    script = public / "hot_loop.lua"
    script.write_text((PROGRAMS / script.name).read_text())
    run(*AS_USER, public / "bin/vmscope", "run", "-o", path, "--", *sealed(public), LUAJIT, script,
        0.3, cwd=public)
    assert notes(Profile(path)).count("not profiled") == 0
    assert Profile(path).report("function")[0]["file"].endswith("hot_loop.lua")


def test_a_sandbox_without_our_libraries_has_one_explanation(tmp_path: Path) -> None:
    profile = record(tmp_path, *BUBBLEWRAP, "--proc", "/proc", "--tmpfs", BUILD / "lib",
                     "ls", "/proc/self/fd")
    expect_unharmed(profile.done.stdout.split(), ["0", "1", "2", "3"])
    assert notes(profile).startswith("ls was not profiled: it cannot read the libraries")
    assert notes(profile).count(" not ") == 1


def test_vmscope_in_a_namespace_with_an_outer_proc(tmp_path: Path) -> None:
    profile = Profile(tmp_path / "profile.vmscope")
    done = run(*OUTER_PROC, VMSCOPE, "run", "-o", profile.path, "--", program("namespaces.c"),
               "unshared_in_turn")
    parent, child = processes(profile, "namespaces")
    assert (parent[1], child[:2]) == (1, (int(done.stdout), parent[0]))
    assert "no sampler thread" not in notes(profile)
    assert seconds_in(profile, "as_child") > 0 and seconds_in(profile, "as_parent") > 0


def test_sampling_ends_when_vmscope_is_killed(tmp_path: Path) -> None:
    code = "import os, sys; print('ready', flush=True); input(); print(os.system('true'))"
    with started(VMSCOPE, "run", "--", *OWN_PROC, sys.executable, "-c", code,
                 cwd=tmp_path) as runner:
        [inner] = children_of(children_of(runner.pid)[0])
        timers = Path(f"/proc/{inner}/timers")
        assert timers.read_text()
        runner.kill()
        wait_for(lambda: not timers.read_text())
        expect_unharmed(runner.communicate("\n", timeout=30)[0], "0\n")


def test_programs_start_while_vmscope_is_stopped(tmp_path: Path) -> None:
    """If each of the 50 waited for it, this would time out."""
    script = "echo ready; read _; for _ in $(seq 50); do /bin/true; done; echo done; read _"
    with started(VMSCOPE, "run", "--", *OWN_PROC, "sh", "-c", script, cwd=tmp_path) as runner:
        runner.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: all(") T " in stat.read_text()
                                 for stat in Path(f"/proc/{runner.pid}/task").glob("*/stat")))
            print(file=runner.stdin, flush=True)
            assert select.select([runner.stdout], [], [], 30)[0]
        finally:
            runner.send_signal(signal.SIGCONT)
        expect_unharmed(runner.communicate("\n", timeout=30)[0], "done\n")
    said = notes(Profile(tmp_path / "profile.vmscope"))
    assert "true (50 times)" in said and "while vmscope was stopped" in said
    assert "another user" not in said


def test_attach_from_outside(tmp_path: Path) -> None:
    with started(*OWN_PROC, LUAJIT, PROGRAMS / "servant.lua", "listen",
                 env={**LUA_ENVIRONMENT, "VMSCOPE_TMPDIR": str(tmp_path)}) as process:
        [inner] = children_of(process.pid)
        command = "env", f"VMSCOPE_TMPDIR={tmp_path}", VMSCOPE
        with attached(tmp_path, inner, command=command) as profile:
            process.stdin.write("local t = os.clock() + 0.2 while os.clock() < t do (...)() end\n")
            process.stdin.flush()
            process.stdout.readline()
    assert "from outside" not in profile.done
    assert [row["pid"] for row in profile.report("process")] == [inner]
    assert profile.report("function")[0]["name"] == "crunch"


def test_attach_refuses_a_proc_of_other_pids(tmp_path: Path) -> None:
    done = run(*OUTER_PROC, VMSCOPE, "attach", os.getpid(), status=1, cwd=tmp_path)
    assert "/proc is not that of this pid namespace" in done.stderr


def test_vmscope_that_can_start_no_thread_says_so(tmp_path: Path) -> None:
    done = run("unshare", "--map-root-user", "--pid", VMSCOPE, "run", "--", "true", cwd=tmp_path)
    [said] = done.stderr.splitlines()
    assert "true ran in another pid namespace" in said
