"""Profiles to export, some with names and source that look like syntax, and readers of exports."""

import base64
import gzip
import io
import json
import re
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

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


def page_parts(profile: Profile, *options: str) -> list[bytes]:
    page = export(profile, ".html", *options).read_bytes()
    parts = re.findall(rb'type="application/gzip">([^<]*)<', page)
    return [gzip.decompress(base64.b64decode(part)) for part in parts]


def page_data(profile: Profile, *options: str) -> dict[str, Any]:
    return {key: value for part in page_parts(profile, *options)
            for key, value in json.loads(part).items()}


def evened(profile, folder):
    """A copy whose samples all stand for the same time, so that folded stacks just count them."""
    copy = Profile(folder / "even.vmscope")
    copy.path.write_bytes(profile.path.read_bytes())
    with closing(sqlite3.connect(copy.path)) as database, database:
        database.execute("UPDATE tally SET weight = samples * 1000000")
    return copy


def take_number(stream):
    number = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7f) << shift, shift + 7
    return number | byte << shift


def packed_numbers(data):
    stream = io.BytesIO(data)
    return [take_number(stream) for _ in iter(lambda: stream.tell() < len(data), False)]


def message(data):
    """The values of a protocol buffer's fields, by number. pprof's own output renumbers tables."""
    stream, fields = io.BytesIO(data), defaultdict(list)
    while stream.tell() < len(data):
        key, value = take_number(stream), take_number(stream)
        assert key & 7 in (0, 2)
        fields[key >> 3].append(stream.read(value) if key & 7 else value)
    return fields


def pprof_message(path):
    return message(gzip.decompress(path.read_bytes()))


def number(fields, field):
    return (fields[field] or [0])[-1]
