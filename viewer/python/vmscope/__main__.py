"""``python -m vmscope [OPTION]... SCRIPT [ARGUMENT]...`` is ``vmscope run`` with this Python."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
from typing import NoReturn

from ._native import installed

_USAGE = (f"Usage: {os.path.basename(sys.executable)} -m vmscope [OPTION]... "
          "(SCRIPT | -m MODULE | -c CODE) [ARGUMENT]...")


def _reject(mistake: str) -> NoReturn:
    print(f"vmscope: {mistake}\n{_USAGE}", file=sys.stderr)
    sys.exit(2)


def _split(words: list[str], run_help: str) -> tuple[list[str], list[str]]:
    """Our options, and the program with its own. `run_help` says which options take a value."""
    takes_value = {"-o": " F", **dict(re.findall(r"(?m)^ +(?:-., )?(--\S+)( \S)?", run_help))}
    at = 0
    while at < len(words) and re.match("-[^mc]", words[at]) and words[at] != "--":
        if words[at] in ("-h", "--help"):
            print(_USAGE, run_help.partition("\n")[2], sep="\n", end="")
            sys.exit()
        if words[at].partition("=")[0] not in takes_value and not words[at].startswith("-o"):
            _reject(f"unknown option {words[at]}; --help lists them")
        at += 2 if takes_value.get(words[at]) else 1
    return words[:at], words[at:]


def _interpreter() -> list[str]:
    """This Python with the options that it was given, such as -O or --jit."""
    with open("/proc/self/cmdline", "rb") as file:
        words = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    *options, last = words[1:len(words) - len(sys.argv) + 1] or [""]
    joined = options.pop() if last == "vmscope" and options else last  # -m, -um or -mvmscope
    flags = re.fullmatch(r"(-\w*?)m(vmscope)?", joined)
    if not flags:
        return [sys.executable]
    return [sys.executable, *options, *[flags[1]] * (flags[1] != "-")]


def main() -> None:
    command = installed("bin/vmscope")
    try:
        run_help = subprocess.check_output([command, "run", "--help"], text=True)
    except OSError as error:
        sys.exit(f"vmscope: cannot run the command {command}: {error.strerror}")
    options, program = _split(sys.argv[1:], run_help)
    if program in ([], ["--"]):
        _reject("name a script, a module or some code to profile")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command, [command, "run", *options, "--", *_interpreter(), *program])


if __name__ == "__main__":
    main()
