"""The full-screen browser, driven through tmux from an interactive shell."""

import os
import re
import shlex
import signal
import time
from pathlib import Path

import pytest
from servers import started
from support import LUA_ENVIRONMENT, LUAJIT, PROGRAMS, VMSCOPE, Profile, lua, run

PRELUDE = f"""scope = require "vmscope"
harvest = dofile "{PROGRAMS}/viewer_orchard.lua"
"""
DEADLINE = 30


def eventually(check, describe):
    """Polls until `check` gives something true, and returns that."""
    deadline = time.monotonic() + DEADLINE
    while not (seen := check()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)
    return seen


class Terminal:
    """An 80x24 terminal with a shell in it, on a tmux server of its own."""

    def __init__(self, directory):
        self.directory = directory
        self.socket = f"vmscope-test-{os.getpid()}-{directory.name}"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "-c", directory, "env", "-u", "NO_COLOR",
                  "PS1=shell$ ", "HISTFILE=", "LC_ALL=C.UTF-8", "bash", "--norc", "--noediting")
        self.expect(r"shell\$")
        self.modes = self.stty()

    def tmux(self, *words):
        return run("tmux", "-u", "-L", self.socket, "-f", "/dev/null", *words,
                   env=LUA_ENVIRONMENT).stdout

    def ask(self, variable):
        return self.tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def stty(self):
        return run("stty", "-g", "-F", self.ask("pane_tty")).stdout

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def expect(self, pattern):
        return eventually(lambda: re.search(pattern, self.screen(), re.M),
                          lambda: f"no {pattern!r} in\n{self.screen()}")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.tmux("send-keys", "-l", "--", line)
        self.press("Enter")

    def choose(self, text):
        self.type("/" + text)
        self.expect(f"^▸.*{re.escape(text)}")

    def view(self, path, setting=""):
        self.type(f"{setting} {VMSCOPE} view {shlex.quote(str(path))}")
        self.expect(r"q quit")

    def program(self, code, line="{}"):
        (self.directory / "program.lua").write_text(PRELUDE + code)
        self.type(line.format(f"{LUAJIT} program.lua"))

    def child(self):
        shell = self.ask("pane_pid")
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def expect_restored(self):
        eventually(lambda: (self.ask("alternate_on"), self.ask("cursor_flag"),
                            self.ask("wrap_flag"), self.stty()) == ("0", "1", "1", self.modes),
                   lambda: f"not restored:\n{self.screen()}")


@pytest.fixture
def terminal(tmp_path):
    made = Terminal(tmp_path)
    yield made
    socket = Path(made.ask("socket_path"))
    made.tmux("kill-server")
    socket.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "orchard.vmscope"
    lua(PRELUDE + "scope.spy(harvest, 0.8):save(...)", path)
    return path


def test_from_category_to_instruction_and_back(terminal, saved):
    terminal.view(saved)
    terminal.choose("jit")
    terminal.press("Enter")
    terminal.expect(r"^▸.*trace")
    terminal.press("End")
    terminal.expect(r"^ +[\d.]+%.*\n▸ *[\d.]+%\D+[1-9][\d,]* +[\d.]+%")
    terminal.press("Home", "Enter")
    terminal.expect(r"h hottest")
    terminal.press("h")
    terminal.expect(r"Hot row \d of")
    terminal.expect(r"^▸ *[\d.]+%")
    terminal.press("BSpace", "BSpace")
    terminal.expect(r"^▸.* jit$")
    terminal.press("q")
    terminal.expect_restored()


def test_from_a_call_into_its_target_and_back(terminal, saved):
    caller, target = lua(PRELUDE + """
      for _, code in ipairs(scope.open(...):code { category = "jit" }) do
        for _, row in ipairs(code:instructions()) do
          local target = row.key and row.text:match "^call (%S+)$"
          if target then return print(code.name .. "\\n" .. target) end
        end
      end
    """, saved).splitlines()
    terminal.view(saved)
    terminal.type(f":profile:instructions '{caller}'")
    terminal.choose(f"call {target}")
    terminal.press("Enter")
    terminal.expect(f"› {re.escape(target)}")
    terminal.press("BSpace")
    terminal.expect(r"^▸.*call")


def test_source_callers_callees_and_side_by_side(terminal, saved):
    terminal.view(saved)
    terminal.press("2")
    terminal.choose("press")
    terminal.press("c")
    terminal.choose("harvest")
    terminal.press("C")
    terminal.expect(r" label ")
    terminal.choose("press")
    terminal.press("s")
    terminal.expect(r"juice = juice")
    terminal.press("m")
    terminal.expect(r"FORL|ADDV|KSHORT|SLOAD|xmm")
    assert "│" not in terminal.screen()
    terminal.tmux("resize-window", "-x", 170, "-y", 50)
    terminal.expect(r"source +│ bytecode +│ IR +│ machine code")
    terminal.expect(r"juice.*│ .*math\.sin.*│ .*CONV.*│ .*xmm")
    terminal.expect(r"│ .*ADDVN.*│ .*ADD .*=0\.5.*│ .*addsd")


def test_search_sort_filter_help_and_save(terminal, saved, tmp_path):
    terminal.view(saved)
    terminal.press("2")
    terminal.type("/no such thing")
    terminal.expect("No row matches 'no such thing'")
    terminal.press("O")
    terminal.expect(r"by self ↑\n.*\n▸ *0\.0%")
    terminal.type("fname=label")
    terminal.expect(r"name=label$")
    terminal.press("1")
    terminal.expect(r"Categories.* name=label$")
    terminal.type("flimit=1")
    terminal.expect(r" 1/1\+ ")
    terminal.type("fcolour=red")
    terminal.expect("unknown option 'colour'")
    terminal.press("?")
    terminal.expect("Go back")
    terminal.press("End")
    terminal.expect("Quit")
    terminal.type("wcopy é.vmscope")
    terminal.expect("Saved copy é.vmscope")
    assert Profile(tmp_path / "copy é.vmscope").report("code") == Profile(saved).report("code")


def test_charts_zoom(terminal, saved):
    terminal.view(saved)
    terminal.press("6")
    terminal.expect(r"█{20}")
    whole = float(terminal.expect(r"^ +0\.\d+ s +([\d.]+) s$")[1])
    terminal.press("Right", "Right")
    terminal.expect(r"^ {8}[^▲ ]{2}▲")
    terminal.press("+")
    half = float(terminal.expect(r"from=\S+ to=([\d.]+)")[1])
    assert 0.4 * whole < half < 0.65 * whole
    terminal.press("-")
    terminal.expect(r"^ Timeline[^=]*$")
    terminal.press("4")
    terminal.choose("trace")
    terminal.press("a")
    before = terminal.expect(r"^ +0x(\w+) +0x(\w+)$")
    terminal.press("h", "+")
    terminal.expect(r"› histogram › ")
    after = terminal.expect(r"^ +0x(\w+) +0x(\w+)$")
    assert int(after[2], 16) - int(after[1], 16) < int(before[2], 16) - int(before[1], 16)


def test_the_menu_opens_a_view(terminal, saved):
    terminal.view(saved)
    terminal.press("v")
    terminal.choose("info")
    terminal.press("Enter")
    terminal.expect(r"^ rate +1,?000$")


def test_the_listing_of_the_hottest_code_leads_to_its_other_views(terminal, saved):
    terminal.view(saved)
    terminal.type(":profile:instructions()")
    name = terminal.expect(r"› (trace \d+) ")[1]
    terminal.press("a")
    terminal.expect(rf"› {name} .* from 0x")


def test_a_shortened_row_is_spelled_out(terminal, saved):
    terminal.view(saved)
    terminal.type(":function scope.views.long() "
                  "return {{ name = ('n'):rep(70), where = 'a/long/way/to/orchard.lua:12' }} end")
    terminal.expect(r"^▸n+… .*orchard.lua:12$")
    terminal.expect(r"^ … n{70}")
    terminal.press("Space")
    terminal.expect(r"^ where +a/long/way/to/orchard.lua:12$")


def test_it_follows_a_resize_down_to_nothing_and_back(terminal, saved):
    terminal.view(saved)
    for key in "26":
        terminal.press(key)
        for columns, rows in (120, 40), (9, 3), (1, 1), (80, 24):
            terminal.tmux("resize-window", "-x", columns, "-y", rows)
            terminal.expect(rf"\A(.*\n){{{rows - 2}}}─.{{{columns - 2}}}─\n" if rows > 3
                            else r"\A( 1 Categ…|…)")


def test_colour_only_when_wanted_and_ascii_in_other_locales(terminal, saved):
    colour = re.compile(r"\x1b\[(\d+;)*(3[0-7]|9\d)m")
    terminal.view(saved)
    assert colour.search(terminal.screen("-e"))
    terminal.press("q")
    terminal.expect_restored()
    terminal.view(saved, "NO_COLOR=1 LC_ALL=C")
    terminal.press("6")
    terminal.expect(r"# jit")
    assert not colour.search(terminal.screen("-e")) and terminal.screen().isascii()


def test_inside_a_program(terminal):
    terminal.program("assert(scope.browse()); print('running', scope.status().running)")
    terminal.expect(r" 0 samples")
    terminal.type("eharvest(0.2)")
    terminal.expect(r" press ")
    terminal.type("eerror 'sour' or 0")
    terminal.expect(r"prompt:1: sour")
    terminal.press("e", "Up", "Up", "Enter")
    terminal.expect(r"harvest\(0.2\) › ")
    terminal.press("X")
    terminal.expect(r" 0 samples")
    terminal.press("S")
    terminal.expect("● sampling")
    terminal.press("S")
    terminal.expect("Sampling is stopped")
    terminal.press("S")
    terminal.type("eerror 'bitter' or 0")
    terminal.expect(r"● sampling.*\n prompt:1: bitter")
    terminal.press("q")
    terminal.expect(r"^running\s+true")
    terminal.expect_restored()


def test_a_view_from_the_prompt_that_is_long_and_has_hostile_names(terminal, saved):
    terminal.view(saved)
    terminal.type(":function scope.views.many() local rows = {} for i = 1, 100000 do "
                  r"rows[i] = { name = '\27[2J林' .. i, self = i } end return rows end")
    terminal.expect(r"^▸ +1 +\\x1b\[2J林1$")
    terminal.press("End")
    terminal.expect(r"^▸ *100,000 .*林100000$")
    began = time.monotonic()
    for row in range(99999, 99979, -1):
        terminal.press("Up")
        terminal.expect(f"^▸.*林{row}$")
    assert time.monotonic() - began < 5
    terminal.type(":scope.views.broken = function() error 'rotten' end")
    terminal.expect("rotten")
    terminal.press("v")
    terminal.expect(r"many +Your own view")


def test_ctrl_c_interrupts_an_expression_and_then_leaves(terminal):
    terminal.program("scope.browse(); print 'went on'")
    terminal.expect("q quit")
    terminal.type("eprint('busy' .. 1) or harvest(600)")
    terminal.expect("^busy1")
    terminal.press("C-c")
    terminal.expect("interrupted!")
    terminal.press("C-c")
    terminal.expect("went on")
    terminal.expect_restored()


def test_ctrl_z_and_fg(terminal, saved):
    terminal.view(saved)
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.expect_restored()
    terminal.type("fg")
    terminal.expect("q quit")
    terminal.press("2")
    terminal.expect(" press ")


def test_an_error_in_the_browser_restores_the_terminal(terminal):
    terminal.program("scope.browse()")
    terminal.expect("q quit")
    terminal.type(":require('vmscope.screen').draw = function() error 'torn' end")
    terminal.expect("luajit: prompt:1: torn")
    terminal.expect_restored()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_arrives_after_the_terminal_is_restored(terminal, number):
    terminal.program("scope.browse(); print 'survived'")
    terminal.expect("q quit")
    os.kill(terminal.child(), number)
    terminal.expect("Terminated|Hangup|stack traceback")
    terminal.expect_restored()
    assert "survived" not in terminal.screen()


def test_no_signal_is_caught_and_the_mask_is_put_back(terminal):
    terminal.program("""
      local function signals()
        return io.open "/proc/self/status":read "*a":match "SigBlk.*SigCgt:%s*%x+"
      end
      local profile = scope.profile()
      local before = signals()
      function caught() return signals():match "%x+$" == before:match "%x+$" and "same" end
      profile:browse()
      print("afterwards", signals() == before)
    """)
    terminal.expect("q quit")
    terminal.type(":caught()")
    terminal.expect("^ same")
    terminal.press("q")
    terminal.expect(r"^afterwards\s+true")


def test_a_program_that_ignores_hang_ups_goes_on_without_its_terminal(terminal, tmp_path):
    terminal.program("scope.browse(); io.open('went on', 'w'):close()", "(trap '' HUP; {})")
    terminal.expect("q quit")
    terminal.tmux("new-window", "-k", "-t", ":0", "cat")
    eventually((tmp_path / "went on").exists, lambda: "the browser did not return")


@pytest.mark.parametrize("line, before, cause", [
    ("{} | cat", "", "standard output is not a terminal"),
    ("{} < /dev/null", "", "standard input is not a terminal"),
    ("TERM=dumb {}", "", "TERM is 'dumb'"),
    ("{} &", "", "in the background"),
    ("stty raw; {}; stty -raw", "", "raw mode"),
    ("{}", "vim = {}", "an editor"),
    ("{}", "ngx = {}", "a server"),
])
def test_a_terminal_that_is_not_ours_is_left_alone(terminal, tmp_path, line, before, cause):
    terminal.program(before + """
      local browsed, why_not = scope.browse()
      assert(not browsed and #scope.profile():render(80) > 0)
      local file = io.open("partial", "w")
      assert(file:write(why_not) and file:close() and os.rename("partial", "answer"))
    """, line)
    eventually((tmp_path / "answer").exists, terminal.screen)
    answer = (tmp_path / "answer").read_text()
    assert cause in answer and "vmscope view" in answer
    assert terminal.ask("alternate_on") == "0"
    if cause in ("in the background", "raw mode"):
        assert "cannot browse" not in terminal.screen()
    else:
        terminal.expect("cannot browse here")


def test_another_process_is_browsed_live(terminal):
    with started(LUAJIT, PROGRAMS / "servant.lua", "listen", env=LUA_ENVIRONMENT) as process:
        terminal.view(process.pid)
        terminal.expect(f"process {process.pid}")
        eventually(lambda: terminal.press("r") or " jit" in terminal.screen(), terminal.screen)
        terminal.press("q")
        terminal.expect_restored()
        assert process.poll() is None
