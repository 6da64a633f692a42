"""Debian's LÖVE, Neovim, nginx and Tarantool, unedited, from tests/unpack_hosts.sh."""

import os
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from luajit_support import HOSTS, LIBRARIES, record_tarantool
from servers import IS_ROOT, get, spare_port, wait_for
from stacks import guest_frames, line_of, names, notes, percent, tallies, under
from support import (LUA_ENVIRONMENT, PROGRAMS, VMSCOPE, Profile, as_shares, expect_share,
                     expect_unharmed, record, run)

LUA_PATH = ";".join(f"{folder}/?.lua" for folder in [*HOSTS.glob("usr/share/luajit-*"),
                                                     HOSTS / "usr/share/lua/5.1"])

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
    assert hottest["self_percent"] > least and ":find" in hottest["text"]
    assert "LuaJIT" not in notes(profile)


def test_finds_the_hot_line_in_neovim(tmp_path):
    (tmp_path / "work.lua").write_text(WORK)
    profile = record(
        tmp_path, HOSTS / "usr/bin/nvim", "--headless", "-u", "NONE", "-i", "NONE", "-n",
        "-c", "lua local work = dofile 'work.lua' for _ = 1, 150 do work.search() end",
        "-c", "lua for _ = 1, 400 do vim.split(('a,'):rep(2000), ',') end",
        "-c", "lua io.write(vim.fn.system 'echo shell')", "-c", "quit", cwd=tmp_path,
        env={**LIBRARIES, "VIMRUNTIME": f"{HOSTS}/usr/share/nvim/runtime", "HOME": str(tmp_path),
             "LUA_PATH": LUA_PATH})
    expect_unharmed(profile.done.stdout, "shell\n")
    assert_hot_line_is_found(profile, 50)
    assert profile.info()["whole_stacks_percent"] >= 99
    built_in = [row for row in profile.report("line") if row["file"] == "vim/shared.lua"
                and row["line"] and row["line"] == row["last_line"]]
    lines = (HOSTS / "usr/share/nvim/runtime/lua/vim/shared.lua").read_text().split("\n")
    assert built_in and all(row["text"] == lines[row["line"] - 1].strip() for row in built_in)


GAME = {
    "conf.lua": """function love.conf(settings)
          for name in pairs(settings.modules) do settings.modules[name] = name == "event" end
        end""",
    "lib/work.lua": WORK,
    "main.lua": """local work = require "lib.work"
        local scope = os.getenv "PROFILE" and require "vmscope"
        function love.update()
          if scope then scope.start() end
          for _ = 1, 40 do work.search() end
          if scope then scope.save(os.getenv "PROFILE") end
          love.event.quit()
        end"""}


@pytest.mark.parametrize("game, is_run", [("game", 1), ("game.love", 1), ("game.love", 0)],
                         ids=["folder", "archive", "archive-loaded-before-us"])
def test_a_game_has_its_source_in_love(tmp_path, game, is_run):
    with zipfile.ZipFile(tmp_path / "game.love", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in GAME.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path / "game")
    (tmp_path / "main.lua").write_text(GAME["main.lua"].replace("do work", "do --[[not it]] work"))
    love, = HOSTS.glob("usr/bin/love-*")
    env = {**LIBRARIES, "HOME": str(tmp_path),
           "LUA_PATH": f"{LUA_PATH};{LUA_ENVIRONMENT['LUA_PATH']}"}
    if is_run:
        profile = record(tmp_path, love, game, cwd=tmp_path, env=env)
    else:
        profile = Profile(tmp_path / "own.vmscope")
        run(love, game, cwd=tmp_path, env={**env, "PROFILE": str(profile.path)})
    assert_hot_line_is_found(profile, 50)
    assert "for _ = 1, 40 do work.search() end" in [row["text"] for row in profile.report("line")]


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


def test_shares_of_tarantools_fibers_are_those_of_their_own_clocks(tmp_path):
    profile = record_tarantool(tmp_path, PROGRAMS / "luajit_shares.lua", 1.2)
    spent = {name: float(seconds) for name, seconds in
             map(str.split, profile.done.stdout.splitlines())}
    found = tallies(profile)
    assert percent(under(found, "traced"), lambda tally: [
        frame.function for frame in guest_frames(tally)] == ["measure", "traced"]) > 95
    assert percent(under(found, "allocating"), lambda tally: names(tally)[-1] == "allocating"
                   or tally.category == "system") > 90
    assert percent(under(found, "foreign"), lambda tally: tally.category == "native") > 50
    assert profile.info()["whole_stacks_percent"] >= 99 and "Lua" not in notes(profile)
    total = {row["name"]: row["total_percent"] for row in profile.report("function")}
    expect_share(as_shares({name: total[name] for name in spent}), as_shares(spent), within=1.5)


def test_dkjson_has_its_lines_in_tarantool(tmp_path):
    (tmp_path / "main.lua").write_text("""local json, value = require "dkjson", {}
        for i = 1, 200 do value[i] = { name = "item " .. i, price = i / 7, sold = i % 2 == 0 } end
        require "luajit_clock".spend(0.5, function() json.decode(json.encode(value)) end)""")
    profile = record_tarantool(tmp_path, tmp_path / "main.lua",
                               env={"LUA_PATH": f"{PROGRAMS}/?.lua;/usr/share/lua/5.1/?.lua"})
    assert profile.share("category", "unknown") <= 1 and "Lua" not in notes(profile)
    assert profile.info()["whole_stacks_percent"] >= 99
    assert not any(frame.function == "redirect_opener"
                   for tally in tallies(profile) for frame in tally.frames)
    assert any(" dkjson.lua:" in row["name"] for row in profile.report("code"))
    compiled = [tally for tally in under(tallies(profile), "clock.spend")
                if tally.category == "jit" and "dkjson" in str(tally.frames[-1].file)]
    assert percent(compiled, lambda tally: tally.frames[-1].last_line == tally.frames[-1].line) > 95
