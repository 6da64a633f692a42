"""Attaching to a process that listens: by the command, from Lua, and through the socket itself."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from servers import AS_USER, IS_ROOT, attached, children_of, started, wait_for
from support import LUA_ENVIRONMENT, LUAJIT, PROGRAMS, VMSCOPE, Profile, ShareMissed, lua, run

SERVANT = (LUAJIT, PROGRAMS / "servant.lua")
SAMPLING = 'return require "vmscope".status().attached or require "vmscope".status().running'


@pytest.fixture
def servant():
    with started(*SERVANT, "listen", env=LUA_ENVIRONMENT) as process:
        yield process


def obey(process, line):
    process.stdin.write(line + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def work(process, seconds=0.3):
    obey(process, f"local t = os.clock() + {seconds} while os.clock() < t do (...)() end")


def socket_of(pid, user=os.getuid()):
    return Path(f"/tmp/vmscope-{user}/{pid}.sock")


class Client:
    def __init__(self, pid):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(str(socket_of(pid)))
        self.lines = self.socket.makefile("rb")

    def say(self, line):
        self.socket.sendall(line + b"\n")
        return json.loads(self.lines.readline())

    def call(self, method, *parameters):
        request = {"jsonrpc": "2.0", "id": 7, "method": method, "params": parameters}
        answer = self.say(json.dumps(request).encode())
        assert answer["id"] == 7
        return answer

    def close(self):
        self.lines.close()
        self.socket.close()


def test_attach_records_code_from_before_and_lets_go(tmp_path, servant):
    work(servant, 0.05)
    for _ in range(2):
        with attached(tmp_path, servant.pid, "--rate", 2000) as profile:
            work(servant)
        assert profile.share("function", "crunch") > 80
        assert profile.annotate()[0]["code"].startswith("trace")
        assert profile.info()["rate"] == 2000
        assert obey(servant, SAMPLING) == "false"
    assert len(os.listdir(f"/proc/{servant.pid}/task")) == 2
    assert sorted(os.listdir(f"/proc/{servant.pid}/fd")) == ["0", "1", "2"]


def test_an_unedited_program_listens_under_run(tmp_path):
    with started(VMSCOPE, "run", "--paused", "--listen", "--", *SERVANT, cwd=tmp_path) as runner:
        pid = int(obey(runner, 'return io.open "/proc/self/stat":read "*n"'))
        wait_for(socket_of(pid).exists)
        run(VMSCOPE, "attach", pid, "--for", 0.4, cwd=tmp_path)
        runner.stdin.close()
        assert runner.wait(20) == 0
    assert Profile(tmp_path / "profile.vmscope").share("function", "crunch") > 80
    assert not socket_of(pid).exists()


def test_workers_present_and_future_are_recorded(tmp_path, servant):
    fork = ("local crunch, C = ... "
            "if C.fork() == 0 then for _ = 1, 3e4 do crunch() end os.exit() end")
    try:
        obey(servant, fork)
        wait_for(socket_of(children_of(servant.pid)[0]).exists)
        with attached(tmp_path, servant.pid) as profile:
            obey(servant, fork)
            work(servant, 0.5)
    finally:
        workers = children_of(servant.pid)
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
    assert {row["pid"] for row in profile.report("process", "--name", "crunch")
            if row["self"] > 50} == {servant.pid, *workers}


def test_a_worker_that_is_about_to_listen_is_recorded_when_it_does(tmp_path, servant):
    obey(servant, f"local crunch, C = ... if C.fork() == 0 then C.raise({signal.SIGSTOP:d}) "
         "for _ = 1, 3e4 do crunch() end os.exit() end")
    [worker] = children_of(servant.pid)
    try:
        wait_for(lambda: ") T " in Path(f"/proc/{worker}/stat").read_text())
        with attached(tmp_path, servant.pid) as profile:
            os.kill(worker, signal.SIGCONT)
            time.sleep(0.18)  # less than there is between two routine searches for processes
    finally:
        os.kill(worker, signal.SIGKILL)
    if worker not in {row["pid"] for row in profile.report("process", "--name", "crunch")}:
        raise ShareMissed("the worker has no sample")


def test_the_programs_own_sampling_and_a_clients_leave_each_other_alone(tmp_path, servant):
    obey(servant, 'require "vmscope".start { rate = 500 }')
    with attached(tmp_path, servant.pid) as profile:
        work(servant)
        obey(servant, 'require "vmscope".clear()')
    assert profile.info()["samples"] > 100
    assert obey(servant, 'return require "vmscope".status().running') == "true"


def test_sampling_stops_when_the_client_is_killed(tmp_path, servant):
    with subprocess.Popen([VMSCOPE, "attach", str(servant.pid)], cwd=tmp_path) as attach:
        wait_for(lambda: obey(servant, SAMPLING) == "true")
        attach.kill()
    wait_for(lambda: obey(servant, SAMPLING) == "false")
    with closing(Client(servant.pid)) as client:
        assert client.call("start", "rate=100")["result"] is None
        assert obey(servant, SAMPLING) == "true"
    wait_for(lambda: obey(servant, SAMPLING) == "false")


def test_a_stopped_client_does_not_stall_the_program(tmp_path, servant):
    command = [VMSCOPE, "attach", str(servant.pid), "--rate=10000", "--buffer=64K"]
    with subprocess.Popen(command, cwd=tmp_path) as attach:
        wait_for(lambda: obey(servant, SAMPLING) == "true")
        attach.send_signal(signal.SIGSTOP)
        try:
            work(servant, 0.5)
        finally:
            attach.send_signal(signal.SIGCONT)
            attach.terminate()
    info = Profile(tmp_path / "profile.vmscope").info()
    assert info["lost"] > 1000 and info["samples"] + info["lost"] == info["taken"]


def test_lua_connects_and_analyses_on_its_own_side(servant):
    assert lua("""
        local server = require "vmscope".connect(tonumber((...)))
        server:start { rate = 2000 }
        while server:status().taken < 300 do os.execute "sleep 0.05" end
        print(server:profile():functions()[1].name, server:status().running)
        server:close()""", servant.pid) == "crunch\ttrue\n"
    wait_for(lambda: obey(servant, SAMPLING) == "false")
    assert "analysis.so" not in Path(f"/proc/{servant.pid}/maps").read_text()


def test_the_manuals_example_works_from_socat(servant):
    script = """{ echo '{"jsonrpc":"2.0","method":"start","params":["rate=500"]}'; sleep 0.3
        echo '{"jsonrpc":"2.0","id":1,"method":"samples"}'; } | socat -t 10 - UNIX-CONNECT:"$1" """
    answer = run("sh", "-c", script, "sh", socket_of(servant.pid)).stdout
    rows = json.loads(answer)["result"]["rows"]
    assert len(rows) > 10 and {row["thread"] for row in rows} == {servant.pid}


def test_nothing_that_takes_an_address_or_a_path_is_offered(servant):
    with closing(Client(servant.pid)) as client:
        table = client.call("primitives")["result"]["rows"]
        offered = {row["name"] for row in table if row["from_outside"]}
        assert offered == {"start", "stop", "clear", "status", "samples", "code", "libraries",
                           "primitives"}
        for row in table:
            if row["name"] not in offered:
                assert client.call(row["name"])["error"]["code"] == -32601


@pytest.mark.parametrize("line, code, cause", [
    (b"\xff\x00{", -32700, "not JSON"), (b"[" * 60000, -32700, "not JSON"),
    (b"[]", -32600, "object"), (b'{"id":1,"method":"status"}', -32600, "jsonrpc"),
    (b'"' + b"x" * (1 << 20) + b'"', -32600, "at most 65536 bytes"),
    (b'{"jsonrpc":"2.0","id":1,"method":"nap"}', -32601, "nap"),
    (b'{"jsonrpc":"2.0","id":1,"method":"start","params":{}}', -32602, "options"),
    (b'{"jsonrpc":"2.0","id":1,"method":"start","params":["rate=0"]}', -32602, "rate"),
    (b'{"jsonrpc":"2.0","id":1,"method":"attach"}', -32602, "call start")],
    ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_message_gets_its_cause_and_the_next_one_an_answer(servant, line, code, cause):
    with closing(Client(servant.pid)) as client:
        error = client.say(line)["error"]
        assert error["code"] == code and cause in error["message"]
        assert client.call("status")["result"]["rows"][0]["running"] == 0


def test_a_client_that_never_reads_holds_up_nobody(servant):
    with closing(Client(servant.pid)) as deaf, closing(Client(servant.pid)) as other:
        deaf.socket.settimeout(0.3)
        with pytest.raises(TimeoutError):
            deaf.socket.sendall(b'{"jsonrpc":"2.0","id":1,"method":"primitives"}\n' * 100000)
        assert "result" in other.call("status")
        assert obey(servant, SAMPLING) == "false"


def test_only_the_same_user_or_root_gets_in(tmp_path, public, servant):
    path = socket_of(servant.pid)
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    if not IS_ROOT:
        return
    refused = run(*AS_USER, public / "bin/vmscope", "attach", servant.pid, cwd=public, status=1)
    assert "only that user, or root" in refused.stderr

    theirs = {"LUA_PATH": f"{public}/share/lua/5.1/?.lua", "VMSCOPE_TMPDIR": str(public)}
    (public / "servant.lua").write_text(SERVANT[1].read_text())
    with started(*AS_USER, LUAJIT, "servant.lua", "listen", env=theirs, cwd=public) as process:
        run(VMSCOPE, "attach", process.pid, "--for", 0.3, cwd=tmp_path, env=theirs)
        assert Profile(tmp_path / "profile.vmscope").share("function", "crunch") > 80
        path = public / f"vmscope-65534/{process.pid}.sock"
        path.parent.chmod(0o755)
        path.chmod(0o666)
        stranger = run("setpriv", "--reuid=65533", "socat", "-u", f"UNIX-CONNECT:{path}", "-")
        assert "only the user of this process" in json.loads(stranger.stdout)["error"]["message"]


def test_a_folder_that_others_can_enter_is_not_used(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")  # a socket's path must be short
    (folder / f"vmscope-{os.getuid()}").mkdir(0o755)
    printed = lua('print(pcall(require "vmscope".listen))', env={"VMSCOPE_TMPDIR": str(folder)})
    assert "not a folder that only its user can enter" in printed


def test_a_process_that_does_not_listen_is_told_how_to():
    with started(*SERVANT) as process:
        printed = lua('print(pcall(require "vmscope".connect, tonumber((...))))', process.pid)
    assert "vmscope run --paused --listen" in printed
