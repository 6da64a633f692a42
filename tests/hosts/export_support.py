"""Profiles to export, some with names and source that look like syntax, and readers of exports."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from native import program
from support import LUAJIT, PROGRAMS, ROOT, VMSCOPE, Profile, record, run

PPROF, = Path("/usr/lib/go/pkg/tool").glob("*/pprof")
ODD_NAME = "</script><b id=odd>\"a\";'b'\nc\udcff 7"
ODD_SOURCE = "--</script><script>document.title = 'taken'</script><!--"


def record_orchard(folder, *flags, seconds=0.6):
    return record(folder, LUAJIT, "-e", f'dofile [[{PROGRAMS / "viewer_orchard.lua"}]] ({seconds})',
                  flags=flags)


def record_odd_name(folder):
    return record(folder, program("announcer.c", f"-I{ROOT}"), f"dump,0,{ODD_NAME}", "run,0,200",
                  flags=("--label", f"odd={ODD_NAME}"), cwd=folder)


def record_odd_source(folder):
    (folder / "odd.lua").write_text(
        f"local function spin()\n  for _ = 1, 4e8 do end {ODD_SOURCE}\nend\nspin()\n")
    return record(folder, LUAJIT, folder / "odd.lua")


def export(profile, suffix, *options):
    path = profile.path.with_suffix(suffix)
    run(VMSCOPE, "export", profile.path, "-o", path, *options)
    return path


def pprof(path, *options):
    return run(PPROF, "-symbolize=none", "-sample_index=samples", "-nodefraction=0", *options,
               path).stdout


def pprof_top(path, *options):
    """Self and total samples, by name."""
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*?)(?: \((?:partial-)?inline\))?$",
                      pprof(path, "-top", *options), re.M)
    return (+Counter({name: int(own) for own, _, name in rows}),
            {name: int(total) for _, total, name in rows})


def callgrind_top(path):
    found = Counter()
    text = run("callgrind_annotate", "--auto=no", "--threshold=100", "--show=Samples",
               "--show-percs=no", path, cwd=path.parent).stdout
    for count, name in re.findall(r"^ *([\d,]+)  [^:\n]*:(.*?)(?: \[\S*\])?$", text, re.M):
        found[re.sub(r" #\d+$", "", name)] += int(count.replace(",", ""))  # namesakes get an id
    return +found


def folded_stacks(path):
    return [(stack.split(";"), int(count)) for stack, count in
            (line.rsplit(" ", 1) for line in path.read_text().split("\n")[:-1])]


def evened(profile, folder):
    """A copy whose samples all stand for the same time, so that folded stacks just count them."""
    copy = Profile(folder / "even.vmscope")
    copy.path.write_bytes(profile.path.read_bytes())
    with closing(sqlite3.connect(copy.path)) as database, database:
        database.execute("UPDATE tally SET weight = samples * 1000000")
    return copy
