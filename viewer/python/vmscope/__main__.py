"""``python -m vmscope [OPTION]... SCRIPT [ARGUMENT]...`` is ``vmscope run`` with this Python."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys

from . import _installation

_OPTIONS = {
    "--output": ("FILE", "where to write the profile; profile.vmscope by default"),
    "--rate": ("HZ", "samples a second, from 1 to 10000; 1000 by default"),
    "--mode": ("cpu|wall", "wall also samples threads that wait"),
    "--budget": ("PERCENT", "lower the rate as needed to cost at most this much"),
    "--last": ("SECONDS", "keep only the recent past"),
}
_SWITCHES = {
    "--paused": "only load the profiler; the program calls start and stop",
    "--listen": "let 'vmscope attach' reach the program",
    "--force": "replace FILE even if it is read-only or not a profile",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{os.path.basename(sys.executable)} -m vmscope", allow_abbrev=False,
        usage="%(prog)s [OPTION]... (SCRIPT | -m MODULE | -c CODE) [ARGUMENT]...",
        description="Profiles a Python program, unedited, from its first moment.",
        epilog="'vmscope run' has further options, and 'vmscope report FILE' shows the profile.")
    for flag, (value, text) in _OPTIONS.items():
        parser.add_argument(*["-o"] * (flag == "--output"), flag, metavar=value, help=text)
    for flag, text in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", help=text)
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Our options, and the program with its own."""
    at = 0
    while at < len(words) and re.match("-[^mc]", words[at]):
        if words[at] == "--":
            return words[:at], words[at:]
        at += 2 if words[at] in ("-o", *_OPTIONS) else 1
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
    parser = _parser()
    options, program = _split(sys.argv[1:])
    parser.parse_args(options)
    if program in ([], ["--"]):
        parser.error("name a script, a module or some code to profile")
    if sys.implementation.name != "pypy":
        print("vmscope: only PyPy's Python functions can be seen; this profile will show native "
              "code alone", file=sys.stderr, flush=True)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    command = _installation.find("bin/vmscope")
    try:
        os.execvp(command, [command, "run", *options, "--", *_interpreter(), *program])
    except OSError as error:
        sys.exit(f"vmscope: cannot run the command {command}: {error.strerror}")


if __name__ == "__main__":
    main()
