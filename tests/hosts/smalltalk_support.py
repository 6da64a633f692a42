"""Runs Smalltalk on Debian's interpreter, in an image with the viewer and Work.st; and builds the
stand-in for Cog."""

import glob
import os
from pathlib import Path

from support import BUILD, PROGRAMS, ROOT, compile_c, not_run, run

SQUEAK = Path(os.environ.get("SQUEAK") or
              max(glob.glob("/usr/lib/squeak/*/squeakvm"), default="squeakvm"))
IMAGE = BUILD / "smalltalk/working.image"
SCRIPTS = ROOT / "tests/smalltalk"
PLUGINS = BUILD / "lib/vmscope/squeak"


def command(folder, script, *file_ins, display="null", plugins=PLUGINS):
    if not (SQUEAK.exists() and IMAGE.exists()):
        not_run("it needs the packages squeak-vm and scratch")
    return (SQUEAK, "-plugins", f"{plugins}:{folder}:{SQUEAK.parent}", f"-vm-display-{display}",
            "-vm-sound-null", IMAGE, SCRIPTS / "harness.st",
            BUILD / "share/vmscope/smalltalk/VMScope.st", folder / "out", SCRIPTS / "Work.st",
            *file_ins, script)


def smalltalk(folder, code, *file_ins, under=(), **options):
    """Returns what the code wrote to Out."""
    (folder / "script.st").write_text(code.replace("FOLDER", str(folder)))
    (folder / "out").unlink(missing_ok=True)
    run(*under, *command(folder, folder / "script.st", *file_ins, **options), cwd=folder)
    printed = (folder / "out").read_text(encoding="mac_roman")
    assert "FAILED:" not in printed, printed
    return printed


def facts(printed):
    """What `Work say:is:` said."""
    return dict(line.split("=", 1) for line in printed.splitlines() if "=" in line)


def stand_in(folder, release, *flags):
    """tests/programs/cog/cog.h says what it is."""
    first, *rest = sorted((PROGRAMS / "cog").glob("*.c"))
    return compile_c(first, folder / "cog", *rest, "-rdynamic", f"-DRELEASE={release}", *flags)
