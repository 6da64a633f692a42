"""Debian's Neovim and nginx, unedited. tests/unpack_hosts.sh puts them under the build folder."""

import os
import signal
import subprocess
from pathlib import Path

from servers import IS_ROOT, get, spare_port, wait_for
from stacks import line_of, notes, percent, tallies, under
from support import BUILD, VMSCOPE, Profile, expect_unharmed, record

HOSTS = BUILD / "real-hosts"
LIBRARIES = {"LD_LIBRARY_PATH": f"{HOSTS}/usr/lib/x86_64-linux-gnu:{HOSTS}/lib/x86_64-linux-gnu"}
LUA_PATH = f"{HOSTS}/usr/share/luajit-2.1.0-beta3/?.lua;{HOSTS}/usr/share/lua/5.1/?.lua"

WORK = """local work = {}
function work.search()
  local text, found = ("a"):rep(500), 0
  for _ = 1, 3 do
    local at = text:find ".-b"
    found = found + (at or 1)
  end
  return found
end
return work
"""


def assert_hot_line_is_found(profile, least):
    hottest = profile.report("line")[0]
    assert Path(hottest["file"]).name == "work.lua" and hottest["line"] == line_of(WORK, ":find")
    assert hottest["self_percent"] > least
    assert "LuaJIT" not in notes(profile)


def test_finds_the_hot_line_in_neovim(tmp_path):
    (tmp_path / "work.lua").write_text(WORK)
    profile = record(
        tmp_path, HOSTS / "usr/bin/nvim", "--headless", "-u", "NONE", "-i", "NONE", "-n",
        "-c", "lua local work = dofile 'work.lua' for _ = 1, 150 do work.search() end",
        "-c", "lua io.write(vim.fn.system 'echo shell')", "-c", "quit", cwd=tmp_path,
        env={**LIBRARIES, "VIMRUNTIME": f"{HOSTS}/usr/share/nvim/runtime", "HOME": str(tmp_path),
             "LUA_PATH": LUA_PATH})
    expect_unharmed(profile.done.stdout, "shell\n")
    assert_hot_line_is_found(profile, 50)
    assert profile.info()["whole_stacks_percent"] >= 99


NGINX_CONFIGURATION = """
load_module {hosts}/usr/lib/nginx/modules/ndk_http_module.so;
load_module {hosts}/usr/lib/nginx/modules/ngx_http_lua_module.so;
{user}
worker_processes 2;
pid nginx.pid;
error_log error.log;
events {{}}
http {{
  access_log off;
  client_body_temp_path temporary;
  proxy_temp_path temporary;
  fastcgi_temp_path temporary;
  uwsgi_temp_path temporary;
  scgi_temp_path temporary;
  lua_package_path "{folder}/?.lua;{lua_path}";
  server {{
    listen 127.0.0.1:{port};
    location / {{
      content_by_lua_block {{
        ngx.say(require("work").search(), " ", ngx.worker.pid())
      }}
    }}
  }}
}}
"""


def ask(port):
    """Returns the pid of the worker that answered."""
    answer, pid = get(port).split()
    expect_unharmed(answer, b"3")
    return int(pid)


def user_of(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("Uid:")[1].split()[0])


def test_nginx_fails_no_request_through_a_reload_and_its_hot_line_is_found(public):
    port = spare_port()
    (public / "work.lua").write_text(WORK)
    (public / "work.lua").chmod(0o644)
    (public / "nginx.conf").write_text(NGINX_CONFIGURATION.format(
        hosts=HOSTS, folder=public, lua_path=LUA_PATH, port=port,
        user="user nobody nogroup;" if IS_ROOT else ""))
    profile, pid_file = Profile(public / "nginx.vmscope"), public / "nginx.pid"
    running = subprocess.Popen(
        [VMSCOPE, "run", "-o", profile.path, "--rate", "5000", "--", HOSTS / "usr/sbin/nginx",
         "-p", public, "-c", "nginx.conf", "-e", "error.log"], stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE, text=True, env={**os.environ, **LIBRARIES, "LUA_PATH": LUA_PATH})
    try:
        wait_for(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
        master = int(pid_file.read_text())
        before = {ask(port) for _ in range(100)}
        assert all((user_of(pid) != os.getuid()) == IS_ROOT for pid in before)
        os.kill(master, signal.SIGHUP)
        answers = []
        while len(answers) < 2000 and (len(answers) < 100 or before & set(answers[-100:])):
            answers.append(ask(port))
    finally:
        if pid_file.exists():
            os.kill(int(pid_file.read_text()), signal.SIGTERM)
        try:
            said = running.communicate(timeout=30)[1]
        finally:
            running.kill()

    assert running.returncode == 0 and "still recording" in said
    assert "[alert]" not in (public / "error.log").read_text()
    assert_hot_line_is_found(profile, 50)
    for workers in before, set(answers) - before:
        assert max(row["total"] for pid in workers
                   for row in profile.report("function", "--process", pid)
                   if row["name"] == "work.search") > 100
    assert percent(under(tallies(profile), "work.search"), lambda tally: not any(
        frame.cut for frame in tally.frames)) >= 99
