"""Publishing, as perf and an iJIT collector read it. Shares are checked to within 10 points."""

import os
import re
import struct
from pathlib import Path

import pytest
from linux_perf import HOT_LOOPS, Perf
from native import program
from support import BUILD, LUA_ENVIRONMENT, VMSCOPE, WITH_RECORDER, expect_share, record, run

each_vm = pytest.mark.parametrize("vm, name", [("luajit", r"trace \d+ hot_loop.lua:8"),
                                               ("pypy", r"loop .*hot_loop.py")])
COLLECTOR = BUILD / "lib" / "vmscope" / "ijit.so"


def publisher(*arguments):
    return (program("publisher.c", *WITH_RECORDER), *arguments)


def only_publishing(formats, *command):
    return (VMSCOPE, "run", "--paused", "--publish", formats, "--", *command)


def play(folder, formats, *arguments, **options):
    return run(*only_publishing(formats, *publisher(*arguments)), cwd=folder,
               env={"JITDUMPDIR": str(folder)}, **options)


def take_map(pid):
    """The names in a perf map, which is removed."""
    path = Path(f"/tmp/perf-{pid}.map")
    text, mode = path.read_text(), path.stat().st_mode
    path.unlink()
    assert mode & 0o077 == 0
    return [re.fullmatch(r"[0-9a-f]+ [0-9a-f]+ (.*)", line)[1] for line in text.splitlines()]


def loads(folder, pid):
    """The names in a jitdump, which must be whole."""
    data = (folder / f"jit-{pid}.dump").read_bytes()
    magic, _, at, _, _, writer = struct.unpack_from("6I", data)
    assert (magic, writer) == (0x4A695444, int(pid))
    names = []
    while at < len(data):
        kind, size = struct.unpack_from("2I", data, at)
        if kind == 0:
            names.append(data[at + 56:data.index(0, at + 56)].decode())
        at += size
    assert at == len(data)
    return names


def inlined_line(script):
    lines = script.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "the inlined line" in line)


@each_vm
def test_perf_shows_names_and_lines_with_our_sampler_off(tmp_path, vm, name):
    perf = Perf(tmp_path, *only_publishing("jitdump", *HOT_LOOPS[vm], 0.8))
    [((symbol, _), _)] = perf.samples().most_common(1)
    assert re.search(name, symbol)
    listing, script = perf.annotate(), HOT_LOOPS[vm][1]
    assert any("sqrtsd" in row.text for row in listing)
    assert f"{script.name}:{inlined_line(script)}" in {row.place for row in listing}
    assert not (tmp_path / "profile.vmscope").exists()


@each_vm
def test_perf_reads_the_map(tmp_path, vm, name):
    perf = Perf(tmp_path, *only_publishing("perfmap", *HOT_LOOPS[vm], 0.6), inject=False)
    [((symbol, file), _)] = perf.samples().most_common(1)
    assert symbol in take_map(re.fullmatch(r"/tmp/perf-(\d+).map", file)[1])
    assert re.search(name, symbol)


@pytest.mark.parametrize("vm, code, name", [
    ("luajit", 'require "vmscope".publish "jitdump" arg = {0.5} dofile "%s"', "hot_loop.lua:8"),
    ("pypy", "import runpy, sys, vmscope; vmscope.publish('jitdump'); sys.argv[1:] = [0.8];"
     "runpy.run_path('%s')", "hot_loop.py")], ids=["luajit", "pypy"])
def test_a_guest_publishes_without_the_command(tmp_path, vm, code, name):
    command, script = HOT_LOOPS[vm]
    perf = Perf(tmp_path, command, "-e" if vm == "luajit" else "-c", code % script, env={
        **LUA_ENVIRONMENT, "PYTHONPATH": f"{BUILD}/share/vmscope/python"})
    assert name in next(iter(perf.shares()))


def test_publishing_leaves_our_own_profile_as_it_is(tmp_path):
    profile = record(tmp_path, *HOT_LOOPS["luajit"], 0.5, flags=("--publish", "jitdump"),
                     env={"JITDUMPDIR": str(tmp_path)})
    assert profile.share("function", "step") > 15, "it has the host's inlined functions"
    [dump] = tmp_path.glob("jit-*.dump")
    names = loads(tmp_path, dump.stem[4:])
    assert profile.report("code")[0]["name"] in names and len(names) == len(set(names))


def test_perf_follows_reuse_moves_forks_and_exec(tmp_path):
    shares = Perf(tmp_path, *publisher("life")).shares()
    expected = dict.fromkeys(["earlier", "moved", "inherited", "forked", "after exec"], 20)
    expect_share({name: shares[name] for name in expected}, expected, within=10)


def test_a_worker_that_compiles_nothing_gets_a_map_of_its_own(tmp_path):
    parent, child = play(tmp_path, "perfmap", "inherits").stdout.split()
    assert (take_map(parent), take_map(child)) == (["inherited"], ["inherited"])


def test_it_can_be_turned_off():
    assert take_map(run(*publisher("on_and_off")).stdout.strip()) == ["while on"]


def test_a_name_stays_on_its_line(tmp_path):
    pid = play(tmp_path, "perfmap,jitdump", "named", "", "one\n0 ffff two\x1b é").stdout.strip()
    assert take_map(pid) == loads(tmp_path, pid) == ["one?0 ffff two? é"]


def test_a_process_without_code_leaves_no_file(tmp_path):
    pid = play(tmp_path, "jitdump", "named", "").stdout.strip()
    assert pid and os.listdir(tmp_path) == []


def test_the_programs_descriptors_are_its_own(tmp_path):
    pid = play(tmp_path, "jitdump", "closes_descriptors", tmp_path / "own").stdout.strip()
    assert loads(tmp_path, pid) == ["before", "after"]
    assert (tmp_path / "own").read_bytes() == b""


def test_our_thread_steps_aside(tmp_path):
    pid = play(tmp_path, "jitdump", "needs_one_thread").stdout.strip()
    assert loads(tmp_path, pid) == ["before", "after"]


def test_threads_publish_at_once_and_the_last_one_ends_the_process(tmp_path):
    pid = play(tmp_path, "jitdump", "threads", timeout=30).stdout.strip()
    assert 2000 <= len(loads(tmp_path, pid)) < 2100  # while it begins, some may come twice


def test_a_full_file_stays_whole_and_the_program_goes_on(tmp_path):
    done = play(tmp_path, "jitdump", "limits_files")
    assert 0 < len(loads(tmp_path, done.stdout.strip())) < 100
    assert done.stderr.count("ulimit -f") == 1


def after_shell(folder, preparation):
    """Publishes in a process that first ran `preparation` on the path of its jitdump."""
    done = run("sh", "-c", f'dump=jit-$$.dump; {preparation}; exec "$@"', "sh",
               *publisher("named", "jitdump", "new"), cwd=folder, env={"JITDUMPDIR": str(folder)})
    return done.stdout.split("\n")[:2]


@pytest.mark.parametrize("preparation, cause", [
    ("ln -s precious $dump", "it is a link"), ("ln precious $dump", "it is a link"),
    ("mkfifo $dump", "not a regular file"), ("cp precious $dump", "the program writes it itself"),
    *[("cp precious $dump; chown 65534 $dump", "another user")] * (os.getuid() == 0)])
def test_what_is_not_ours_is_left_alone(tmp_path, preparation, cause):
    (tmp_path / "precious").write_text("precious")
    pid, message = after_shell(tmp_path, preparation)
    assert cause in message and f"jit-{pid}.dump" in message
    assert {path.read_text() for path in tmp_path.iterdir() if path.is_file()} == {"precious"}


def test_a_file_of_an_earlier_process_is_replaced(tmp_path):
    pid, message = after_shell(tmp_path, "echo old >$dump; touch -d yesterday $dump")
    assert (message, loads(tmp_path, pid)) == ("", ["new"])


def test_a_missing_folder_is_named(tmp_path):
    done = run(*only_publishing("jitdump", *publisher("named", "", "code")), cwd=tmp_path,
               env={"JITDUMPDIR": str(tmp_path / "nowhere")})
    assert "nowhere: No such file or directory" in done.stderr


@pytest.mark.parametrize("formats, cause", [("jitdump,gdb", "'gdb': the formats are"),
                                            ("vtune", "INTEL_JIT_PROFILER64 is not set")])
def test_a_wrong_format_is_refused_before_anything_runs(tmp_path, formats, cause):
    done = play(tmp_path, formats, "named", "", status=2)
    assert cause in done.stderr and not done.stdout
    assert cause in run(*publisher("named", formats)).stdout


def test_vtunes_way_carries_names_and_lines_to_our_own_collector(tmp_path):
    """The collector's copy replaces the host's, and knows lines but no inlined functions."""
    command, script = HOT_LOOPS["luajit"]
    profile = record(tmp_path, command, script, 0.5, flags=("--publish", "vtune"),
                     env={"INTEL_JIT_PROFILER64": str(COLLECTOR)})
    assert profile.share("function", "step") == 0
    rows = profile.annotate()
    assert re.fullmatch(r"trace \d+ hot_loop.lua:8", rows[0]["code"])
    last_root = [row for row in rows if row["text"].startswith("sqrtsd")][-1]
    assert (last_root["file"], last_root["line"]) == (str(script), inlined_line(script))


@pytest.mark.parametrize("library, cause", [("/no/such.so", "cannot load VTune's collector"),
                                            ("libm.so.6", "is not a collector")])
def test_a_wrong_collector_is_named(library, cause):
    assert cause in run(*publisher("named", "vtune"), env={"INTEL_JIT_PROFILER64": library}).stdout
