"""`vmscope run`: the command is left as it was, and the profile is whole however the run ends."""

import contextlib
import os
import pty
import re
import resource
import select
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import (BUILD, LUAJIT, PROGRAMS, ROOT, VMSCOPE, Profile, compile_c, expect_share,
                     record, run)

PHASES = [LUAJIT, PROGRAMS / "phases.lua"]
SERVER = [*PHASES, "ready", 0, "serve", 60]
PATIENCE = 30  # seconds; only a failing test waits this long

# Says how often it got the signal in its first argument.
COUNT_SIGNALS = """
import signal, sys
wanted = [int(sys.argv[1])]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
count = 0
while signal.sigtimedwait(wanted, 0.3 if count else 30):
    count += 1
print("count", count)
"""


def shell(*words):
    return shlex.join(str(word) for word in words)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def read_line(pipe):
    assert select.select([pipe], [], [], PATIENCE)[0], "waited in vain for a line"
    return pipe.readline().decode()


@contextlib.contextmanager
def running(directory, *command, flags=(), **options):
    """`vmscope run` in a process group of its own, once the command has printed "ready"."""
    words = [VMSCOPE, "run", *flags, "--", *command]
    process = subprocess.Popen(
        [str(word) for word in words], cwd=directory, start_new_session=True, bufsize=0,
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, **{"stdin": subprocess.DEVNULL, **options})
    try:
        assert read_line(process.stdout) == "ready\n"
        yield process
    finally:
        (directory / "stop").touch()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def outputs(process):
    return [text.decode() for text in process.communicate(timeout=PATIENCE)]


def command_pid(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0])


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def let_work(pid, seconds):
    goal = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) >= goal)


def profile_in(directory):
    return Profile(directory / "profile.vmscope")


def copy_alone(directory):
    (directory / "elsewhere").mkdir()
    return Profile(shutil.copy(directory / "profile.vmscope", directory / "elsewhere"))


def share_of(profile, function):
    return sum(row["total_percent"] for row in profile.report("function")
               if row["name"].endswith(function))


def assert_names_and_code_resolve(profile):
    assert share_of(profile, "early") > 80
    assert sum(row["self"] for row in profile.annotate()) > 0


# ---- The command is left as it was ----

def test_keeps_input_output_and_status(tmp_path):
    done = record(tmp_path, "sh", "-c", "cat; echo oops >&2; exit 7", input="in", status=7).done
    assert done.stdout == "in"
    assert done.stderr.startswith("oops\nvmscope: ")


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL, signal.SIGPIPE])
def test_dies_of_the_signal_that_killed_the_command(tmp_path, number):
    record(tmp_path, "sh", "-c", f"ulimit -c 0; kill -{number:d} $$", status=-number)


def test_keeps_mask_dispositions_descriptors_and_limits(tmp_path):
    def set_up():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        for number in signal.SIGCHLD, signal.SIGHUP, signal.SIGINT:
            signal.signal(number, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, 900))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 28, resource.RLIM_INFINITY))
        os.dup2(1, 9)
        os.close(0)

    options = {"preexec_fn": set_up, "close_fds": False}
    for probe in (["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
                  ["cat", "/proc/self/limits"], ["ls", "/proc/self/fd"]):
        profiled = record(tmp_path, *probe, flags=["--paused"], **options)
        assert profiled.done.stdout == run(*probe, **options).stdout


def test_keeps_the_users_environment(tmp_path):
    env = {"LD_PRELOAD": "libm.so.6", "LUA_INIT": "greeting = 'hello'", "LUA_PATH": "mine/?.lua"}
    code = "print(greeting, package.path, os.getenv('LD_PRELOAD'))"
    output = record(tmp_path, LUAJIT, "-e", code, env=env).done.stdout
    assert output.startswith("hello\tmine/?.lua\tlibm.so.6:")


def test_a_pipe_closes_when_the_command_closes_it(tmp_path):
    script = "echo ready; exec >&-; read line"
    with running(tmp_path, "sh", "-c", script, stdin=subprocess.PIPE) as process:
        assert read_line(process.stdout) == ""
        assert process.poll() is None


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command_once(tmp_path, send, number):
    with running(tmp_path, sys.executable, "-c", COUNT_SIGNALS, int(number)) as process:
        send(process.pid, number)
        assert outputs(process)[0] == "count 1\n"
        assert process.returncode == 0


def test_control_c_reaches_the_command_once(tmp_path):
    keyboard, terminal = pty.openpty()
    name = os.ttyname(terminal)
    with running(tmp_path, sys.executable, "-c", COUNT_SIGNALS, int(signal.SIGINT),
                 preexec_fn=lambda: os.open(name, os.O_RDWR)) as process:
        os.write(keyboard, b"\x03")
        assert outputs(process)[0] == "count 1\n"
    os.close(keyboard)
    os.close(terminal)


# ---- Starting and ending ----

def test_ends_with_a_summary_and_a_command_that_works(tmp_path):
    name = "-it's a prøfile.vmscope"
    done = run(VMSCOPE, "run", "-o", name, *PHASES, "early", 0.2, cwd=tmp_path)
    assert re.search(rf"\d+ samples in {name}: \d+% jit", done.stderr)
    hint = done.stderr.splitlines()[-1].partition("try: ")[2]
    assert "early" in run("sh", "-c", hint, cwd=tmp_path).stdout
    assert os.listdir(tmp_path) == [name]
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("flags, complaint", [
    ("--rate 0", "from 1 to 10000"), ("--rate 10001", "from 1 to 10000"), ("--rate 1k", "'1k'"),
    ("--mode idle", "cpu or wall"), ("--trigger x", "timer, perf or thread"),
    ("--budget nan", "--budget"), ("--last -1", "--last"), ("--rotate 0", "--rotate"),
    ("--keep 2", "needs --rotate"), ("--rotate 1 --last 1", "not both"),
    ("--buffer 100K", "power of two"), ("--fast", "unknown option '--fast'"),
    ("--paused=1", "takes no value"), ("-o missing/file", "missing/file"), ("-o .", "directory")])
def test_bad_options_start_nothing(tmp_path, flags, complaint):
    done = run(VMSCOPE, "run", *flags.split(), "touch", "ran", cwd=tmp_path, status=None)
    assert done.returncode in (1, 2)
    assert complaint in done.stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("flags, status, complaint", [
    ("--keep 2", 2, "--keep needs --rotate"), ("--rate 0", 2, "--rate must be"),
    ("-o missing/file", 1, "missing/file")])
def test_a_driver_hears_of_a_failure_in_place_of_the_user(tmp_path, flags, status, complaint):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        done = run(VMSCOPE, "run", "--control", theirs.fileno(), *flags.split(), "true",
                   cwd=tmp_path, status=status, pass_fds=[theirs.fileno()])
        line = ours.recv(4096, socket.MSG_DONTWAIT).decode()
    assert line.startswith("failed ") and complaint in line
    assert done.stderr == ""


def test_an_earlier_profile_survives_a_run_that_records_nothing(tmp_path):
    earlier = record(tmp_path, "true").path
    before = earlier.read_bytes()
    (tmp_path / "main.c").write_text("int main(void) { return 3; }")
    static = compile_c(tmp_path / "main.c", tmp_path / "static", "-static")
    for command, status, complaint in [("no-such-command", 127, "command not found"),
                                       (tmp_path / "main.c", 126, "Permission denied"),
                                       (static, 3, "statically linked")]:
        said = record(tmp_path, command, flags=("--mode", "wall"), status=status).done.stderr
        assert complaint in said
        assert earlier.read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["main.c", "profile.vmscope", "static"]


def test_says_when_a_wrapper_ran_something_that_never_reported(tmp_path):
    work = shell(*PHASES, "early", 0.4)
    assert "not profiled" in record(tmp_path, "sh", "-c", f"env -i {work}").done.stderr
    assert "not profiled" not in record(tmp_path, "sh", "-c", f"env {work}").done.stderr


def test_overwrites_another_kind_of_file_only_when_forced(tmp_path):
    path = tmp_path / "profile.vmscope"
    path.write_text("my thesis")
    assert "--force" in record(tmp_path, "true", status=2).done.stderr
    assert path.read_text() == "my thesis"
    assert record(tmp_path, "true", flags=["--force"]).info()["command"] == "true"


def test_the_profile_can_be_thrown_away():
    assert run(VMSCOPE, "run", "-o", "/dev/null", "true").stderr == ""


def test_passes_options_on(tmp_path):
    flags = ["--rate", 200, "--mode", "wall", "--trigger", "thread"]
    info = record(tmp_path, *PHASES, "early", 0.2, flags=flags).info()
    assert (info["rate"], info["mode"], info["trigger"]) == (200, "wall", "thread")
    assert info["samples"] > 0


def test_paused_leaves_starting_to_the_program(tmp_path):
    assert record(tmp_path, *PHASES, "early", 0.1, flags=["--paused"]).info()["samples"] == 0
    profile = record(tmp_path, LUAJIT, "-e", "require('vmscope').start()", *PHASES[1:],
                     "early", 0.2, flags=["--paused"])
    assert share_of(profile, "early") > 80


@pytest.mark.parametrize("folder", ["with space", "with:colon"])
def test_works_from_an_awkward_folder(tmp_path, folder):
    for part in "bin", "lib", "share":
        shutil.copytree(BUILD / part, tmp_path / folder / part, symlinks=True)
    code = "require 'vmscope' print(os.getenv('LD_PRELOAD'))"
    done = run(tmp_path / folder / "bin" / "vmscope", "run", LUAJIT, "-e", code, *PHASES[1:],
               "early", 0.2, cwd=tmp_path)
    assert share_of(profile_in(tmp_path), "early") > 80
    assert not os.path.lexists(Path(done.stdout.split(":")[0]).parents[2])


def test_an_inner_run_takes_its_command_from_the_outer(tmp_path):
    inner = Profile(tmp_path / "inner.vmscope")
    outer = record(tmp_path, VMSCOPE, "run", "-o", inner.path, *PHASES, "early", 0.2)
    assert share_of(inner, "early") > 80
    assert share_of(outer, "early") == 0


# ---- Trees of processes ----

def test_follows_wrappers_and_their_children(tmp_path):
    script = f"{shell(*PHASES, 'early', 0.3)} & exec env {shell(*PHASES, 'late', 0.3)}"
    profile = record(tmp_path, "sh", "-c", script)
    first, second = (row["self_percent"] for row in profile.report("process")[:2])
    found = {"first process": first, "second process": second, "early": share_of(profile, "early")}
    expect_share(found, dict.fromkeys(found, 50), within=12)


def test_slots_serve_more_processes_than_there_are_slots(tmp_path):
    script = f"for i in $(seq 1100); do /bin/true; done; {shell(*PHASES, 'early', 0.1)}"
    profile = record(tmp_path, "sh", "-c", script)
    assert "not profiled" not in profile.done.stderr
    assert share_of(profile, "early") > 0


def test_says_when_processes_found_no_slot(tmp_path):
    def leave_two_slots():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9 << 20, 9 << 20))

    script = "for i in 1 2 3 4; do sleep 0.5 & done; wait"
    done = record(tmp_path, "sh", "-c", script, preexec_fn=leave_two_slots).done
    assert "processes were not profiled" in done.stderr


@pytest.mark.parametrize("ending", ["by itself", "by our signal"])
def test_goes_on_recording_a_daemon(tmp_path, ending):
    (tmp_path / "away").mkdir()
    daemon = f"echo $$ >pid; cd away; exec {shell(*SERVER)}"
    script = f"(setsid sh -c {shell(daemon)} 2>&1 &); exit 5"
    try:
        with running(tmp_path, "sh", "-c", script) as process:
            assert re.search(rf"still recording.* kill {process.pid}$", read_line(process.stderr))
            pid = int((tmp_path / "pid").read_text())
            let_work(pid, 0.3)
            if ending == "by our signal":
                process.terminate()
                process.wait(PATIENCE)
                let_work(pid, 0.1)
            (tmp_path / "away" / "stop").touch()
            assert outputs(process)[0] == "served\n"
            assert process.returncode == 5
    finally:
        (tmp_path / "away" / "stop").touch()
    assert_names_and_code_resolve(profile_in(tmp_path))


def test_does_not_wait_for_children_that_are_not_the_commands(tmp_path):
    script = f"exec 2> >(cat); exec {shell(VMSCOPE)} run true"
    assert "still recording" not in run("bash", "-c", script, cwd=tmp_path, timeout=PATIENCE).stdout


def test_follows_a_worker_that_changes_user_and_clears_its_environment(tmp_path):
    worker = """
        local ffi = require "ffi"
        ffi.cdef "int fork(), clearenv(), setuid(int), getuid(), chdir(const char *);"
        if ffi.C.fork() > 0 then os.exit(0) end
        ffi.C.clearenv()
        ffi.C.chdir("/")
        assert(ffi.C.getuid() ~= 0 or ffi.C.setuid(65534) == 0)
        local function early() while os.clock() < 0.5 do for _ = 1, 1e6 do end end end
        early()"""
    (tmp_path / "worker.lua").write_text(worker)
    profile = record(tmp_path, LUAJIT, tmp_path / "worker.lua")
    assert profile.info()["samples"] > 250
    assert_names_and_code_resolve(profile)
    assert profile.annotate()[0]["file"].endswith("worker.lua")


# ---- When things go wrong ----

@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_the_profile_survives_the_commands_death(tmp_path, number):
    with running(tmp_path, *SERVER, flags=["--rate", 10000]) as process:
        let_work(command_pid(process), 0.3)
        os.kill(command_pid(process), number)
        assert process.wait(PATIENCE) == -number
    profile = copy_alone(tmp_path)
    assert_names_and_code_resolve(profile)
    info = profile.info()
    assert info["samples"] + info["lost"] == info["taken"]


def test_the_command_and_the_profile_survive_our_death(tmp_path):
    with running(tmp_path, *SERVER) as process:
        pid = command_pid(process)
        let_work(pid, 2)
        worked = cpu_seconds(pid)
        process.kill()
        let_work(pid, 0.3)
        (tmp_path / "stop").touch()
        assert outputs(process)[0] == "served\n"
    profile = copy_alone(tmp_path)
    assert_names_and_code_resolve(profile)
    assert profile.info()["samples"] > (worked - 1) * 1000 * 0.8  # a busy machine delivers fewer


def test_a_full_disk_is_told_once_and_the_command_goes_on(tmp_path):
    with running(tmp_path, *SERVER) as process:
        wait_until(profile_in(tmp_path).path.exists)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        assert "the program goes on" in read_line(process.stderr)
        let_work(command_pid(process), 0.5)
        (tmp_path / "stop").touch()
        assert outputs(process) == ["served\n", ""]
        assert process.returncode == 0
    assert profile_in(tmp_path).info()["rate"] == 1000


def test_a_stalled_collector_counts_what_it_lost(tmp_path):
    with running(tmp_path, *SERVER, flags=["--rate", 10000, "--buffer", "64K"]) as process:
        let_work(command_pid(process), 0.2)
        process.send_signal(signal.SIGSTOP)
        let_work(command_pid(process), 0.4)
        process.send_signal(signal.SIGCONT)
        (tmp_path / "stop").touch()
        assert "lost" in outputs(process)[1]
    profile = profile_in(tmp_path)
    info = profile.info()
    assert info["lost"] > 0 and info["samples"] + info["lost"] == info["taken"]
    for command in "info", "report", "annotate":
        assert "were lost" in run(VMSCOPE, command, profile.path).stdout
        assert "were lost" in run(VMSCOPE, command, profile.path, "--json").stderr


def test_a_process_that_overwrites_its_ring_harms_no_other(tmp_path):
    vandal = compile_c("ring_vandal.c", tmp_path / "vandal", f"-I{ROOT}")
    profile = record(tmp_path, "sh", "-ec", f"{shell(vandal)}; {shell(*PHASES, 'early', 0.2)}")
    assert "overwrote its buffer" in profile.done.stderr
    assert share_of(profile, "early") > 10
    info = profile.info()
    assert info["samples"] + info["lost"] == info["taken"]


# ---- Always on ----

def test_rotation_keeps_the_last_files_and_removes_only_its_own(tmp_path):
    def series():
        return set(tmp_path.glob("app.*Z.vmscope")) - {earlier}

    earlier = tmp_path / "app.20200101T000000Z.vmscope"
    earlier.write_text("from another run")
    flags = ["-o", "app.vmscope", "--rotate", 1, "--keep", 2]
    with running(tmp_path, *SERVER, flags=flags) as process:
        wait_until(lambda: len(series()) == 2)
        replaced, second = sorted(series())[-2:]
        replaced.unlink()
        replaced.write_text("no longer ours")
        wait_until(lambda: not second.exists())
        let_work(command_pid(process), 0.2)
        (tmp_path / "stop").touch()
        assert "report app.*Z.vmscope" in outputs(process)[1]
    assert (earlier.read_text(), replaced.read_text()) == ("from another run", "no longer ours")
    kept = [Profile(path) for path in sorted(series() - {replaced})]
    assert len(kept) == 2
    assert_names_and_code_resolve(kept[0])
    assert kept[0].json("info", kept[1].path)["samples"] == sum(
        profile.info()["samples"] for profile in kept)


def test_last_keeps_only_the_recent_past(tmp_path):
    script = f"{shell(*PHASES, 'early', 0.1)}; exec {shell(*PHASES, 'early', 0.3, 'late', 0.7)}"
    profile = record(tmp_path, "sh", "-c", script, flags=["--last", 0.5])
    assert share_of(profile, "early") == 0
    assert share_of(profile, "late") > 90
    info = profile.info()
    assert info["processes"] == 1
    assert info["samples"] + info["lost"] + info["discarded"] == info["taken"]
