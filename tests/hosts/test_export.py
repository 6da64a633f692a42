"""Exports, as other people's tools read them. Their totals must be ours exactly."""

import os
import pty
import re
import resource
import subprocess
from collections import Counter

import pytest
from export_support import (callgrind_top, evened, export, folded_stacks, pprof, pprof_top,
                            record_odd_name, record_orchard)
from support import ROOT, VMSCOPE, Profile, compile_c, lua, record, run

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
SUFFIXES = ".folded", ".pb.gz", ".callgrind", ".html"


@pytest.fixture(scope="module")
def orchard(tmp_path_factory):
    return record_orchard(tmp_path_factory.mktemp("orchard"), "--label", "zone=north=1")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return record_odd_name(tmp_path_factory.mktemp("odd"))


def ours(profile, column="self"):
    found = Counter()
    for row in profile.report("function"):
        found[row["name"]] += row[column]
    return +found


def by_name(theirs):
    """As `ours` sums them. Exports tell namesakes apart, as libc's and the vDSO's clock_gettime."""
    found = Counter()
    for name, count in theirs.items():
        found[re.sub(r"(?<=\w) \(\S+\)$", "", name)] += count
    return found


def test_pprof_has_our_totals_lines_addresses_and_labels(orchard):
    path = export(orchard, ".pb.gz")
    own, total = pprof_top(path)
    assert by_name(own) == ours(orchard)
    assert total["harvest"] == ours(orchard, "total")["harvest"]
    assert re.search(r" [0-9a-f]{16} press \S*viewer_orchard.lua:[678]\b",
                     pprof(path, "-top", "-addresses"))
    for row in orchard.report("category"):
        if row["self"]:
            tagged = pprof_top(path, f"-tagfocus=category=^{row['name']}$")[0]
            assert tagged.total() == row["self"]
    tags = pprof(path, "-tags")
    assert re.search(r"zone: .*\n.*100%\): north=1\n", tags) and "): luajit" in tags


def test_pprof_shows_inlining(tmp_path):
    (tmp_path / "a.c").write_text("""static volatile long sum;
        static inline void inner(long n) { for (long i = 0; i < n; i++) sum += i; }
        int main(int count, char **words) { inner(count * 100000000L); }""")
    record(tmp_path, compile_c(tmp_path / "a.c", tmp_path / "a"), flags=("--export", "pprof"))
    assert " inner (inline)" in pprof(tmp_path / "profile.pb.gz", "-top")


def test_callgrind_has_our_totals(orchard):
    assert by_name(callgrind_top(export(orchard, ".callgrind"))) == ours(orchard)


def test_objdump_finds_our_instructions_at_callgrinds_addresses(orchard):
    path = export(orchard, ".callgrind", "--category", "jit", "--machinery")
    listing = run("objdump", "-d", "--insn-width=16", f"{path}.elf").stdout
    code = {int(address, 16): encoding.replace(" ", "") for address, encoding in
            re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t", listing, re.M)}
    theirs = Counter()
    for address, count in re.findall(r"^0x(\w+) \d+ \d+ (\d+)$",
                                     re.sub(r"^calls=.*\n.*\n", "", path.read_text(), flags=re.M),
                                     re.M):
        theirs[int(address, 16)] += int(count)
    expected = Counter()
    for piece in orchard.report("code", "--category", "jit"):
        if piece["self"]:
            for row in orchard.annotate(f"#{piece['id']}", "--category", "jit"):
                if not row["self"]:
                    continue
                expected[row["address"]] += row["self"]
                differences = {found for found, byte in zip(
                    bytes.fromhex(code[row["address"]]), bytes.fromhex(row["bytes"]), strict=True)
                    if found != byte}
                assert differences <= ({ord("?")} if "0x" in row["text"] else set())
    assert theirs.total() > 10 and +theirs == +expected


@pytest.fixture
def even(orchard, tmp_path):
    return evened(orchard, tmp_path)


def test_folded_stacks_have_our_totals_and_heed_filters(even):
    stacks = folded_stacks(export(even, ".folded"))
    assert sum(count for _, count in stacks) == ours(even).total()
    end = ["harvest (viewer_orchard.lua:20)", "press (viewer_orchard.lua:4)"]
    assert sum(count for names, count in stacks if names[-2:] == end) == ours(even)["press"]
    in_jit = folded_stacks(export(even, ".folded", "--category", "jit"))
    assert [sum(count for _, count in in_jit)] == [
        row["self"] for row in even.report("category") if row["name"] == "jit"]


def test_flamegraph_pl_draws_our_totals(even):
    picture = run("perl", FLAMEGRAPH, "--minwidth=0", export(even, ".folded")).stdout
    drawn = Counter()
    for name, count in re.findall(r"<title>(.*?) \(([\d,]+) samples, ", picture):
        drawn[name] += int(count.replace(",", ""))
    assert drawn["all"] == ours(even).total()
    [press] = [row for row in even.report("function") if row["name"] == "press"]
    assert drawn["press (viewer_orchard.lua:4)"] == press["total"]


def test_an_odd_name_stays_one_name(odd, tmp_path):
    spelled = "</script><b id=odd>\"a\";'b'\\nc\\xff 7"
    (_, count), = ours(odd).most_common(1)
    assert callgrind_top(export(odd, ".callgrind"))[spelled] == count
    assert pprof_top(export(odd, ".pb.gz"))[0][spelled.split("\\n")[0]] == count
    assert pprof(odd.path.with_suffix(".pb.gz"), "-raw").count("'b'\nc\ufffd 7") >= 2
    folded = spelled.replace(";", "\\x3b").replace(" 7", "_7")
    assert sum(number for names, number in folded_stacks(export(evened(odd, tmp_path), ".folded"))
               if names[-1] == folded) == count


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_export_leaves_what_was_there(orchard, tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    path.write_text("earlier")
    done = run(VMSCOPE, "export", orchard.path, "-o", path, status=1,
               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    assert "File too large" in done.stderr
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_a_profile_is_never_replaced_by_an_export(orchard):
    before = orchard.path.read_bytes()
    done = run(VMSCOPE, "export", orchard.path, "--format", "folded", "-o", orchard.path,
               status=None)
    assert done.returncode and "profile" in done.stderr and orchard.path.read_bytes() == before


def test_a_terminal_sees_progress(orchard, tmp_path):
    screen, terminal = pty.openpty()
    subprocess.run([VMSCOPE, "export", orchard.path, "-o", tmp_path / "a.html"], stderr=terminal,
                   timeout=60, check=True)
    shown = r"\rvmscope: reading\.\.\..*\rvmscope: reading stacks\.\.\..*\r +\rvmscope: wrote "
    assert re.search(shown, os.read(screen, 1 << 16).decode(), re.S)


def test_a_guest_exports(orchard, tmp_path):
    lua('require "vmscope".open(arg[1]):export("pprof", arg[2])', orchard.path, tmp_path / "a")
    assert by_name(pprof_top(tmp_path / "a")[0]) == ours(orchard)


def test_rotation_writes_pprof_and_keeps_as_many_as_profiles(tmp_path):
    record_orchard(tmp_path, "--rotate", 1, "--keep", 2, "--export", "pprof", "--label", "app=shop",
                   seconds=2.6)
    profiles = sorted(tmp_path.glob("*.vmscope"))
    assert len(profiles) == 2 and len(list(tmp_path.iterdir())) == 4
    for path in profiles:
        own, _ = pprof_top(path.with_suffix(".pb.gz"), "-tagfocus=app=shop")
        assert by_name(own) == ours(Profile(path))


@pytest.mark.parametrize("words, cause", [
    (("--label", "app"), "KEY=VALUE"), (("--label", "=x"), "KEY=VALUE"),
    (("--export", "xml"), "the formats are"), (("-o", "a.pb.gz"), "--export pprof")])
def test_a_wrong_option_starts_nothing(tmp_path, words, cause):
    assert cause in run(VMSCOPE, "run", *words, "--", "touch", "ran", status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def assert_is_charged(rows):
    """The samples of the instruction on which most landed went to the one above it."""
    above, most = max(zip(rows, rows[1:]),
                      key=lambda pair: pair[1]["landed"] - pair[1]["uncertain"])
    assert above["self"] >= most["landed"] > 0


def test_a_profile_of_format_version_1_opens_whole(tmp_path):
    """Never record this file again. It is a run of viewer_orchard.lua, from which the machine
    code of other people's libraries was deleted."""
    stored = Profile(tmp_path / "copy.vmscope")
    stored.path.write_bytes((ROOT / "tests" / "profiles" / "version-1.vmscope").read_bytes())
    assert ours(stored).total() == 116 and ours(stored)["press"] == 14
    assert [row["name"] for row in stored.report("label")] == ["zone=north"]
    assert any("math.sin(apple)" in row["text"] for row in stored.annotate("--source", "press"))
    assert any(row["text"].startswith("divsd") for row in stored.annotate())
    assert_is_charged(stored.annotate())
    for suffix in SUFFIXES:
        assert export(stored, suffix).stat().st_size
    assert pprof_top(stored.path.with_suffix(".pb.gz"))[0] == ours(stored)


def test_a_profile_of_format_version_2_opens_whole(tmp_path):
    """Never record this file again. It is a run of renamed_thread.c, from which the machine code of
    other people's libraries was deleted."""
    stored = Profile(tmp_path / "copy.vmscope")
    stored.path.write_bytes((ROOT / "tests" / "profiles" / "version-2.vmscope").read_bytes())
    info = stored.info()
    assert (info["trigger"], info["threads"], info["samples"]) == ("perf, timer", 1, 599)
    assert [row["name"] for row in stored.report("thread")][:2] == ["parse", "render"]
    assert any("volatile" in row["text"] for row in stored.annotate("--source", "work_as"))
    assert_is_charged(stored.annotate("work_as"))
    for suffix in SUFFIXES:
        assert export(stored, suffix).stat().st_size


def test_a_profile_of_format_version_3_opens_whole(tmp_path):
    """Never record this file again. It is a run of slow_lines.c, from which the machine code of
    other people's libraries was deleted."""
    stored = Profile(tmp_path / "copy.vmscope")
    stored.path.write_bytes((ROOT / "tests" / "profiles" / "version-3.vmscope").read_bytes())
    assert stored.info()["samples"] == 414
    assert [(row["offset"], row["line"], row["self"], row["landed"]) for row in stored.annotate()
            if row["self"] or row["landed"]] == [(23, 24, 406, 0), (26, 23, 0, 406)]
    for suffix in SUFFIXES:
        assert export(stored, suffix).stat().st_size


def test_a_profile_of_format_version_4_opens_whole(tmp_path):
    """Never record this file again. It is a run of `luajit lib/work.lua`, from which the machine
    code of libraries was deleted."""
    stored = Profile(tmp_path / "copy.vmscope")
    stored.path.write_bytes((ROOT / "tests" / "profiles" / "version-4.vmscope").read_bytes())
    assert stored.info()["samples"] == 377
    assert stored.report("line")[0]["name"] == "work.lua:1"
    assert " /opt/sample/lib/work.lua\n" in export(stored, ".callgrind").read_text()
    for suffix in SUFFIXES:
        assert export(stored, suffix).stat().st_size
