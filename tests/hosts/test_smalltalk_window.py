"""The Morphic window under Xvfb, with real clicks. SCREENSHOT=PATH keeps a picture, in XWD."""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest
from smalltalk_support import SCRIPTS, command
from support import LUAJIT, PROGRAMS, record, run

LINE_HEIGHT = 14


class Window:
    def __init__(self, folder, display):
        self.folder, self.display = folder, display

    def widgets(self):
        """Each one's bounds and text, as tests/smalltalk/window.st has last written them."""
        try:
            state = (self.folder / "out.state").read_text(encoding="mac_roman")
        except FileNotFoundError:
            return {}
        parts = [part.split("\n", 2) for part in state.split("@@")[1:]]
        return {name: ([int(edge) for edge in edges.split()], text) for name, edges, text in parts}

    def expect(self, name, pattern=""):
        deadline = time.monotonic() + 30
        while not (widget := self.widgets().get(name)) or not re.search(pattern, widget[1]):
            if time.monotonic() > deadline:
                picture = self.keep_picture(self.folder / "last.xwd")
                raise AssertionError(f"{name} is {widget}; see {picture}")
            time.sleep(0.05)
        return widget

    def keep_picture(self, path):
        return shutil.copy(self.folder / "Xvfb_screen0", path)

    def act(self, *words):
        """Morphic polls the mouse, so each step lasts a moment."""
        run("xdotool", *words, env={"DISPLAY": self.display})
        time.sleep(0.15)

    def drag(self, start, end):
        for step in (("mousemove", *start), ("mousedown", 1), ("mousemove", *end), ("mouseup", 1)):
            self.act(*step)

    def click(self, name):
        left, top, right, bottom = self.expect(name)[0]
        self.drag(*[((left + right) // 2, (top + bottom) // 2)] * 2)

    def choose(self, name, row):
        left, top, *_ = self.expect(name)[0]
        self.drag(*[(left + 150, top + int((row + 2.5) * LINE_HEIGHT))] * 2)

    def enter(self, button, text):
        """The question opens under the mouse, with its answer selected."""
        self.click(button)
        self.expect("question")
        self.act("type", "--delay", 15, text)
        self.act("key", "Return")


@pytest.fixture
def window(tmp_path):
    with ExitStack() as stack:
        def start(*words, **options):
            process = stack.enter_context(subprocess.Popen(
                ["timeout", "150", *map(str, words)], cwd=tmp_path, **options))
            stack.callback(process.terminate)
            return process
        server = start("Xvfb", "-displayfd", 1, "-screen", 0, "1040x760x24", "-nolisten", "tcp",
                       "-fbdir", tmp_path, stdout=subprocess.PIPE, text=True)
        display = ":" + server.stdout.readline().strip()
        start(*command(tmp_path, SCRIPTS / "window.st", display="X11"),
              env={**os.environ, "DISPLAY": display})
        yield Window(tmp_path, display)


def test_from_an_expression_down_to_a_prolog_and_into_another_vms_profile(tmp_path, window):
    window.expect("status", "profile an expression")
    window.enter("profile it", "Work untilSampled: 700 do: [Work light; allocate]")
    window.expect("status", r"interpreter [\d.]+%.* gc [\d.]+%")
    window.click("methods")
    window.expect("listPane", "Work class>>light")

    window.click("code")
    window.expect("listPane", "sweepPhase")
    if "SCREENSHOT" in os.environ:
        window.keep_picture(os.environ["SCREENSHOT"])
    window.enter("find", "sweepP*")
    window.expect("listPane", r"\A(?!(.*\n)*.*interpret)(.*\n)*.*sweepPhase")
    window.choose("listPane", 0)
    window.expect("regionPane", r"sweepPhase(.*\n)*.*prolog")
    window.expect("listingPane", r"prolog\n(.*\n){0,2}.* push ")

    (left, top, right, bottom), whole = window.expect("histogramPane", "sweepPhase")
    window.drag((left + 12, (top + bottom) // 2), ((left + right) // 2, (top + bottom) // 2))
    zoomed = window.expect("histogramPane", rf"\A(?!{re.escape(whole)})")[1]
    window.click("back")
    window.expect("histogramPane", re.escape(whole))
    window.click("forward")
    window.expect("histogramPane", re.escape(zoomed))

    lua = record(tmp_path, LUAJIT, "-e", f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] (0.3)')
    window.enter("open", str(lua.path))
    window.expect("status", " jit ")
