"""Linux's perf, as an independent reader of what we publish and a second opinion on our shares."""

import re
import shutil
from collections import Counter, namedtuple

from support import LUAJIT, PROGRAMS, PYPY, VMSCOPE, Profile, run

Instruction = namedtuple("Instruction", "offset percent text place")

HOT_LOOPS = {"luajit": (LUAJIT, PROGRAMS / "hot_loop.lua"),
             "pypy": (PYPY, PROGRAMS / "hot_loop.py"),
             "node": ("node", PROGRAMS / "hot_loop.js")}


class Perf:
    """Runs a command under `perf record`, with everything that perf writes kept in `folder`."""

    def __init__(self, folder, *command, rate=2000, inject=True, env=None):
        assert shutil.which("perf"), "the tests need perf"
        self.options = {"cwd": folder,
                        "env": {"HOME": str(folder), "JITDUMPDIR": str(folder), **(env or {})}}
        self.done = self.perf("record", "-q", "-N", "-k1", "-e", "cpu-clock:u", "-F", rate,
                              "-o", "perf.data", "--", *command)
        self.data = "jit.data" if inject else "perf.data"
        if inject:
            self.perf("inject", "--jit", "-i", "perf.data", "-o", self.data)

    def perf(self, *arguments):
        return run("perf", *arguments, **self.options)

    def samples(self):
        """How many samples each (symbol, file) has."""
        text = self.perf("script", "-i", self.data, "-F", "ip,sym,dso").stdout
        return Counter(re.findall(r"^ *[0-9a-f]+ (.*) \((.*)\)$", text, re.MULTILINE))

    def shares(self):
        """The percentage of each symbol, hottest first."""
        samples, found = self.samples(), Counter()
        for (symbol, _), count in samples.items():
            found[symbol] += 100 * count / samples.total()
        return dict(found.most_common())

    def annotate(self):
        """The instructions of the hottest symbol. Debian 13's `perf annotate` crashes on any
        program, so this does what it does: it lays perf's samples on a listing of perf's file."""
        [((symbol, file), total)] = self.samples().most_common(1)
        script = self.perf("script", "-i", self.data, "-F", "ip,sym,symoff,dso").stdout
        counts = Counter(int(offset, 16) for offset in re.findall(
            rf" {re.escape(symbol)}\+0x(\w+) \({re.escape(file)}\)", script))
        assert counts.total() == total
        rows, start, place = [], None, None
        for line in run("objdump", "-dl", "--no-show-raw-insn", file).stdout.splitlines():
            if instruction := re.fullmatch(r" *([0-9a-f]+):\t(.*)", line):
                start = int(instruction[1], 16) if start is None else start
                offset = int(instruction[1], 16) - start
                percent = 100 * counts[offset] / total
                rows.append(Instruction(offset, percent, instruction[2], place))
            elif source := re.search(r"[^/]+:\d+$", line):
                place = source[0]
        return rows


def both_opinions(folder, vm, seconds):
    """Where in the hot loop the samples landed, as {offset: percent} from vmscope and from perf, in
    one run, with the number that each took there. perf reads Node's code from Node's own jitdump.
    """
    program, script = HOT_LOOPS[vm]
    flags, switches = ((), ["--perf-prof"]) if vm == "node" else (("--publish", "jitdump"), [])
    path = folder / "profile.vmscope"
    perf = Perf(folder, VMSCOPE, "run", "-o", path, "--rate", 5000, "--trigger", "thread", *flags,
                "--", program, *switches, script, seconds, rate=4999)
    rows = Profile(path).annotate()
    total = sum(row["landed"] for row in rows)
    ours = {row["offset"]: 100 * row["landed"] / total for row in rows}
    theirs = {row.offset: row.percent for row in perf.annotate()}
    return ours, theirs, total, max(perf.samples().values())


def largest_difference(ours, theirs):
    return max(abs(ours.get(offset, 0) - theirs.get(offset, 0)) for offset in {*ours, *theirs})
