"""Walks a profile at a prompt. The primitive `browse_step` decides what a line does."""

from __future__ import annotations

import cmd
import os
import shutil
from typing import Any

from ._native import Handle, call, encode, format_for, unsampled


class Browser(cmd.Cmd):
    """`cmd` brings line editing, history and completion."""

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self.handle = handle

    @unsampled()
    def run(self, filters: str, query: str) -> None:
        self.ask("browse", filters, query)
        while True:
            try:
                return self.cmdloop()
            except KeyboardInterrupt:
                print(file=self.stdout)

    def ask(self, primitive: str, *arguments: str) -> None:
        screen = format_for(self.stdout)
        colour = screen["width"] and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
        options = encode({**screen, "colour": bool(colour),
                          "height": shutil.get_terminal_size().lines})
        self.answer = call(primitive, self.handle.number, *arguments, options).row(0)
        self.stdout.write(self.answer["text"])
        self.prompt = self.answer["prompt"]

    def onecmd(self, line: str) -> bool:
        if line == "EOF":
            print(file=self.stdout)
            return True
        self.ask("browse_step", self.answer["state"], line)
        return self.answer["prompt"] is None

    def completenames(self, text: str, *ignored: Any) -> list[str]:
        return [word for word in self.answer["words"].split() if word.startswith(text)]
